// Calls a generated library's function on Python arrays. It knows nothing of the compiler.
#include <dlfcn.h>
#include <nanobind/nanobind.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <array>
#include <memory>
#include <numeric>
#include <optional>
#include <span>
#include <utility>

#include "python/interrupt.h"
#include "python/openmp.h"
#include "python/parts.h"
#include "python/xla.h"
#include "runtime/error.h"
#include "runtime/machine.h"
#include "runtime/resources.h"
#include "runtime/workspace.h"

namespace stride0 {
namespace {

namespace nb = nanobind;

/// Calls on arrays of this type, which is PyTorch's, run on OpenMP's threads.
PyTypeObject* openmp_array_type = nullptr;
/// OpenMP counts threads for each caller, and PyTorch tells it a new one's count only when asked.
nb::handle prepare_openmp_thread;

/// `lender` holds a framework's DLPackExchangeAPI, what takes a tuple of arrays that are to be
/// written or else None, and then tests: functions, or names of attributes. One gives True for an
/// array that the adapter must see, as when DLPack would describe it wrongly.
bool borrow_tensor(PyObject* lender, PyObject* array, DLTensor& tensor) {
  for (Py_ssize_t i = 2; i < PyTuple_Size(lender); ++i) {
    PyObject* const test = PyTuple_GetItem(lender, i);
    const nb::object answer =
        nb::steal(PyUnicode_Check(test) ? PyObject_GetAttr(array, test)
                                        : PyObject_CallFunctionObjArgs(test, array, nullptr));
    if (!answer.is_valid() || answer.is(Py_True)) return false;
  }
  if (const nb::handle mark = PyTuple_GetItem(lender, 1); !mark.is_none())
    mark(nb::make_tuple(nb::handle(array)));
  const auto* const api = static_cast<const DLPackExchangeAPI*>(
      PyCapsule_GetPointer(PyTuple_GetItem(lender, 0), "dlpack_exchange_api"));
  return api != nullptr && api->header.version.major == DLPACK_MAJOR_VERSION &&
         api->dltensor_from_py_object_no_sync != nullptr &&
         api->dltensor_from_py_object_no_sync(array, &tensor) == 0;
}

/// Null if it is to be written, and is read-only or only a copy.
DLTensor* tensor_in(PyObject* capsule, bool writes) {
  if (PyCapsule_IsValid(capsule, "dltensor") != 0)
    return static_cast<DLTensor*>(PyCapsule_GetPointer(capsule, "dltensor"));
  auto* const versioned =
      static_cast<DLManagedTensorVersioned*>(PyCapsule_GetPointer(capsule, "dltensor_versioned"));
  if (versioned == nullptr) nb::raise_python_error();
  if (versioned->version.major != DLPACK_MAJOR_VERSION)
    nb::raise_type_error("an array came in version %u of DLPack, and stride0 knows version 1",
                         versioned->version.major);
  constexpr uint64_t unwritable = DLPACK_FLAG_BITMASK_READ_ONLY | DLPACK_FLAG_BITMASK_IS_COPIED;
  return writes && (versioned->flags & unwritable) != 0 ? nullptr : &versioned->dl_tensor;
}

/// Whether several elements share a byte.
bool is_packed(nb::handle capsule) {
  if (tensor_in(capsule.ptr(), false)->dtype.bits >= 8) return false;
  if (PyCapsule_IsValid(capsule.ptr(), "dltensor") != 0) return true;
  const void* const versioned = PyCapsule_GetPointer(capsule.ptr(), "dltensor_versioned");
  return (static_cast<const DLManagedTensorVersioned*>(versioned)->flags &
          DLPACK_FLAG_BITMASK_IS_SUBBYTE_TYPE_PADDED) == 0;
}

/// One value for each tensor of a call, uninitialised. Only many of them go on the heap.
template <typename T>
class PerTensor {
 public:
  explicit PerTensor(size_t count)
      : many_(count > few ? std::make_unique_for_overwrite<T[]>(count) : nullptr) {}

  T* data() { return many_ ? many_.get() : few_.data(); }
  T& operator[](size_t index) { return data()[index]; }

 private:
  static constexpr size_t few = 32;
  std::array<T, few> few_;
  std::unique_ptr<T[]> many_;
};

template <typename Pointer>
Pointer function_at(nb::handle address) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr): ctypes gives addresses as integers
  return reinterpret_cast<Pointer>(nb::cast<uintptr_t>(address));
}

/// The entries are taken by value, since another thread may then replace the function's.
template <typename Entry, typename... Arguments>
int without_the_gil(Entries entries, Entry entry, Arguments... arguments) {
  const nb::gil_scoped_release unlocked;
  return (entries.*entry)(arguments...);
}

std::vector<std::vector<int64_t>> as_lists(std::span<const stride0_shape> shapes) {
  std::vector<std::vector<int64_t>> lists;
  lists.reserve(shapes.size());
  for (const stride0_shape& own : shapes) lists.emplace_back(own.shape, own.shape + own.ndim);
  return lists;
}

/// What made the last call's results. Asking Python again would cost more than a small kernel.
class Makers {
 public:
  Makers() = default;
  Makers(nb::object each, std::span<const stride0_shape> shapes, const nb::args& arguments)
      : each_(std::move(each)), shapes_(as_lists(shapes)) {
    for (const nb::handle argument : arguments) types_.push_back(nb::borrow(argument.type()));
  }

  /// Null if they are for other shapes, or other kinds of arrays.
  [[nodiscard]] nb::object find(std::span<const stride0_shape> shapes,
                                const nb::args& arguments) const {
    const auto same = [](const stride0_shape& own, const std::vector<int64_t>& known) {
      return std::ranges::equal(std::span(own.shape, own.ndim), known);
    };
    if (!std::ranges::equal(shapes, shapes_, same) || types_.size() != arguments.size()) return {};
    for (size_t i = 0; i < types_.size(); ++i)
      if (!arguments[i].type().is(types_[i])) return {};
    return each_;
  }

 private:
  nb::object each_;
  std::vector<std::vector<int64_t>> shapes_;
  std::vector<nb::object> types_;  // of the arguments
};

class Function {
 public:
  Function(const Entries& entries, size_t arguments, size_t results, nb::object adapter)
      : entries_(entries),
        arguments_(arguments),
        results_(results),
        given_(arguments),
        kept_(arguments),
        exporters_(nb::cast<nb::list>(adapter.attr("exporters"))),
        adapter_(std::move(adapter)) {
    std::iota(kept_.begin(), kept_.end(), 0);
  }

  /// The same function for callers who give more arguments, of which it takes those in `kept`.
  [[nodiscard]] Function keeping(std::vector<size_t> kept, size_t given) const {
    if (kept.size() != arguments_ ||
        std::ranges::any_of(kept, [&](size_t i) { return i >= given; }))
      throw nb::value_error("the kept arguments are not the function's");
    Function function = *this;
    function.kept_ = std::move(kept);
    function.given_ = given;
    return function;
  }

  /// Takes the code of another build of the same module.
  void become(const Function& other) { entries_ = other.entries_; }

  /// Null unless the arguments are plain arrays, and as many as the function takes.
  nb::object call(const nb::args& arguments, nb::handle out, int threads, nb::handle stream) const {
    Frame frame(*this, stream);
    if (!frame.add_arguments(arguments)) return {};
    const nb::object results = out.is_none() ? allocate(frame, arguments) : nb::borrow(out);
    const bool several = PyTuple_Check(results.ptr()) || PyList_Check(results.ptr());
    const size_t given = several ? nb::len(results) : 1;
    if (given != results_)
      nb::raise_type_error("out must hold %zu arrays, but holds %zu", results_, given);
    for (size_t i = 0; i < results_; ++i) frame.add(several ? results[i] : results, true);

    stride0_options options{
        .size = sizeof options, .threads = threads, .resources = &runtime::own_resources};
    if (frame.is_for_openmp) {
      thread_local bool is_prepared = false;
      if (!std::exchange(is_prepared, true)) prepare_openmp_thread();
      use_openmp(options);
    }
    if (frame.on_device.is_valid()) {
      const nb::object chosen = stream.is_none()
                                    ? adapter_.attr("stream_of")(frame.on_device, *arguments)
                                    : nb::borrow(stream);
      options.stream = PyLong_AsVoidPtr(chosen.ptr());
      if (PyErr_Occurred() != nullptr) nb::raise_python_error();
    }
    std::optional<Interrupt> interrupt;
    if (entries_.has_loops) options.cancel = interrupt.emplace().flag();
    check(without_the_gil(entries_, &Entries::call, &options, frame.tensors.data()));
    return out.is_none() && results_ == 1 ? nb::object(results[0]) : results;
  }

  std::vector<std::vector<int64_t>> shapes(const nb::args& arguments) const {
    Frame frame(*this, nb::none());
    if (!frame.add_arguments(arguments))
      nb::raise_type_error("expected %zu arguments that are arrays, but got %zu", given_,
                           arguments.size());
    PerTensor<stride0_shape> found(results_);
    find_shapes(frame, found);
    return as_lists({found.data(), results_});
  }

  [[nodiscard]] nb::object adapter() const { return adapter_; }

 private:
  /// The tensors of one call. Each capsule keeps its array alive, and frees its tensor when it
  /// goes.
  struct Frame {
    Frame(const Function& function, nb::handle stream)
        : function(function),
          stream(stream),
          tensors(function.tensor_count()),
          capsules(function.tensor_count()),
          borrowed(function.tensor_count()) {}
    // Apart from the constructor, so that an exception still frees the capsules.
    bool add_arguments(const nb::args& given) {
      arguments = given;
      return given.size() == function.given_ &&
             std::ranges::all_of(function.kept_, [&](size_t i) { return add(given[i], false); });
    }
    ~Frame() { std::for_each_n(capsules.data(), count, Py_DecRef); }
    Frame(const Frame&) = delete;
    Frame& operator=(const Frame&) = delete;

    bool add(nb::handle array, bool writes) {
      const DLTensor* const tensor = describe(array, writes);
      if (tensor == nullptr && !writes) return false;
      if (tensor == nullptr)
        function.adapter_.attr("fail")(
            1, nb::bytes("an array in out is read-only, or gave only a copy"));
      is_for_openmp = is_for_openmp || (openmp_array_type != nullptr &&
                                        PyObject_TypeCheck(array.ptr(), openmp_array_type) != 0);
      if (tensor->device.device_type == kDLCUDA || tensor->device.device_type == kDLCUDAManaged)
        on_device = array;
      tensors[count - 1] = tensor;
      return true;
    }

    const DLTensor* describe(nb::handle array, bool writes) {
      const size_t index = count++;
      PyObject*& capsule = capsules[index] = nullptr;
      const nb::object exporter = nb::borrow(
          PyDict_GetItem(PyList_GetItem(function.exporters_.ptr(), index), array.type().ptr()));
      if (exporter.is_valid() && PyTuple_Check(exporter.ptr())) {
        if (borrow_tensor(exporter.ptr(), array.ptr(), borrowed[index])) return &borrowed[index];
      } else if (exporter.is_valid()) {
        capsule = PyObject_CallFunctionObjArgs(exporter.ptr(), array.ptr(), nullptr);
      }
      if (capsule == nullptr) {
        PyErr_Clear();
        capsule = function.adapter_.attr("export")(array, index, stream, arguments).release().ptr();
      }
      return capsule == Py_None ? nullptr : tensor_in(capsule, writes);
    }

    const Function& function;
    nb::handle stream;
    nb::handle arguments;
    PerTensor<const DLTensor*> tensors;
    PerTensor<PyObject*> capsules;
    PerTensor<DLTensor> borrowed;
    size_t count = 0;
    nb::handle on_device;
    bool is_for_openmp = false;
  };

  [[nodiscard]] size_t tensor_count() const { return arguments_ + results_; }

  void check(int status) const {
    if (status == runtime::Cancelled && PyErr_CheckSignals() != 0) nb::raise_python_error();
    if (status != 0) adapter_.attr("fail")(status, nb::bytes(entries_.last_error()));
  }

  void find_shapes(Frame& frame, PerTensor<stride0_shape>& found) const {
    PerTensor<stride0_shape*> places(results_);
    for (size_t i = 0; i < results_; ++i) places[i] = &found[i];
    check(without_the_gil(entries_, &Entries::shapes, frame.tensors.data(), places.data()));
  }

  [[nodiscard]] nb::object allocate(Frame& frame, const nb::args& arguments) const {
    PerTensor<stride0_shape> found(results_);
    find_shapes(frame, found);
    const std::span<const stride0_shape> shapes(found.data(), results_);
    const bool is_on_the_cpu = !frame.on_device.is_valid();
    nb::object makers = is_on_the_cpu ? makers_.find(shapes, arguments) : nb::object();
    if (!makers.is_valid()) {
      makers = adapter_.attr("makers")(as_lists(shapes), arguments,
                                       is_on_the_cpu ? nb::none() : frame.on_device);
      if (is_on_the_cpu) makers_ = Makers(makers, shapes, arguments);
    }
    const nb::object results = nb::steal(PyTuple_New(static_cast<Py_ssize_t>(results_)));
    if (!results.is_valid()) nb::raise_python_error();
    for (Py_ssize_t i = 0; std::cmp_less(i, results_); ++i)
      PyTuple_SetItem(results.ptr(), i, makers[i]().release().ptr());
    return results;
  }

  Entries entries_;
  size_t arguments_;
  size_t results_;
  size_t given_;
  std::vector<size_t> kept_;
  nb::list exporters_;     // by tensor and type: what gives a capsule at once, or a lender
  mutable Makers makers_;  // under the GIL
  nb::object adapter_;     // arrays.Adapter, for everything else
};

/// The type's call slot itself: going through `__call__` costs more than a small kernel does.
PyObject* call_slot(PyObject* self, PyObject* arguments, PyObject* keywords) noexcept {
  static const char* const names[] = {"out", "threads", "stream", nullptr};
  PyObject* out = Py_None;
  PyObject* stream = Py_None;
  int threads = 0;
  try {
    const auto& function = nb::cast<const Function&>(nb::handle(self));
    nb::object result;
    if (keywords == nullptr ||
        PyArg_ParseTupleAndKeywords(nb::tuple().ptr(), keywords, "|$OiO", const_cast<char**>(names),
                                    &out, &threads, &stream) != 0)
      result = function.call(nb::borrow<nb::args>(arguments), out, threads, stream);
    if (!result.is_valid()) {
      PyErr_Clear();
      result = function.adapter().attr("call_otherwise")(
          nb::handle(self), nb::handle(arguments),
          keywords != nullptr ? nb::borrow<nb::dict>(keywords) : nb::dict());
    }
    return result.release().ptr();
  } catch (nb::python_error& error) {
    error.restore();
  } catch (const nb::builtin_exception& error) {
    const bool of_type = error.type() == nb::exception_type::type_error;
    PyErr_SetString(of_type ? PyExc_TypeError : PyExc_ValueError, error.what());
  } catch (const std::exception& error) {
    PyErr_SetString(PyExc_RuntimeError, error.what());
  }
  return nullptr;
}

}  // namespace
}  // namespace stride0

NB_MODULE(_call, module) {
  using stride0::Entries;
  using stride0::Function;
  namespace nb = nanobind;
  nb::set_leak_warnings(false);  // the frameworks' caches keep functions until the very end
  static const PyType_Slot slots[] = {{Py_tp_call, reinterpret_cast<void*>(stride0::call_slot)},
                                      {}};
  nb::class_<Entries>(module, "Entries")
      .def_rw("has_loops", &Entries::has_loops)
      .def("__init__", [](Entries* own, nb::handle call, nb::handle shapes, nb::handle last_error) {
        new (own) Entries{stride0::function_at<decltype(Entries::library_call)>(call),
                          stride0::function_at<decltype(Entries::library_shapes)>(shapes),
                          stride0::function_at<decltype(Entries::last_error)>(last_error)};
      });
  stride0::bind_parts(module);
  nb::class_<Function>(module, "Function", nb::type_slots(slots), nb::is_weak_referenceable())
      .def(nb::init<const Entries&, size_t, size_t, nb::object>())
      .def("_keeping", &Function::keeping)
      .def("_become", &Function::become)
      .def_prop_ro("_adapter", &Function::adapter)
      .def("shapes", &Function::shapes);
  module.def("use_openmp_for", [](nb::type_object arrays, nb::handle library, nb::object prepare) {
    if (!stride0::find_openmp(stride0::function_at<void*>(library))) return;
    stride0::openmp_array_type = reinterpret_cast<PyTypeObject*>(arrays.release().ptr());
    stride0::prepare_openmp_thread = prepare.release();
  });
  module.def("allowed_threads", [] { return stride0::runtime::machine().threads; });
  module.def("close_library", [](nb::handle library) {
    dlclose(stride0::function_at<void*>(library));
    stride0::runtime::free_scratch();
  });
  module.def("xla_handler", [] { return nb::capsule(stride0::xla_handler()); });
  module.def("add_xla_target", [](const char* key, const Entries& entries) {
    stride0::add_xla_target(key, entries);
  });
  module.def("address_of", [](nb::handle memory) {
    Py_buffer buffer;
    if (PyObject_GetBuffer(memory.ptr(), &buffer, PyBUF_SIMPLE) != 0) nb::raise_python_error();
    const auto address = reinterpret_cast<uintptr_t>(buffer.buf);
    PyBuffer_Release(&buffer);
    return address;
  });
  module.def("is_packed", stride0::is_packed);
  module.def("with_type", [](nb::handle capsule, uint8_t code, uint8_t bits) {
    stride0::tensor_in(capsule.ptr(), false)->dtype = {code, bits, 1};
    return nb::borrow(capsule);
  });
}
