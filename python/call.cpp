// Calls a generated library's function on Python arrays. It knows nothing of the compiler.
#include <nanobind/nanobind.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <array>
#include <memory>
#include <numeric>

#include "runtime/tables.h"

namespace stride0 {
namespace {

namespace nb = nanobind;

/// The capsule of DLPack 1.0, which is newer than the header that we build with.
struct VersionedTensor {
  uint32_t version[2];
  void* context;
  void (*deleter)(VersionedTensor*);
  uint64_t flags;
  DLTensor tensor;
};
constexpr uint64_t read_only_flag = 1;
constexpr uint64_t padded_flag = 4;  // elements of under 8 bits have a byte each

/// The start of DLPack 1.3's table of functions, by which a framework lends a tensor's description.
struct ExchangeApi {
  uint32_t version[2];
  void* unused[4];
  int (*describe)(void* array, DLTensor* tensor);
};

/// `lender` holds that table, then hooks. One gives True for an array that DLPack would describe
/// wrongly.
bool borrow_tensor(PyObject* lender, PyObject* array, DLTensor& tensor) {
  for (Py_ssize_t i = 1; i < PyTuple_GET_SIZE(lender); ++i) {
    const nb::object answer = nb::steal(PyObject_CallOneArg(PyTuple_GET_ITEM(lender, i), array));
    if (!answer.is_valid() || answer.is(Py_True)) return false;
  }
  const auto* const api = static_cast<const ExchangeApi*>(
      PyCapsule_GetPointer(PyTuple_GET_ITEM(lender, 0), "dlpack_exchange_api"));
  return api != nullptr && api->version[0] == 1 && api->describe != nullptr &&
         api->describe(array, &tensor) == 0;
}

/// Null if it is to be written and is read-only.
DLTensor* tensor_in(PyObject* capsule, bool writes) {
  if (PyCapsule_IsValid(capsule, "dltensor") != 0)
    return static_cast<DLTensor*>(PyCapsule_GetPointer(capsule, "dltensor"));
  auto* const versioned =
      static_cast<VersionedTensor*>(PyCapsule_GetPointer(capsule, "dltensor_versioned"));
  if (versioned == nullptr) nb::raise_python_error();
  return writes && (versioned->flags & read_only_flag) != 0 ? nullptr : &versioned->tensor;
}

/// Whether several elements share a byte.
bool is_packed(nb::handle capsule) {
  if (tensor_in(capsule.ptr(), false)->dtype.bits >= 8) return false;
  if (PyCapsule_IsValid(capsule.ptr(), "dltensor") != 0) return true;
  const void* const versioned = PyCapsule_GetPointer(capsule.ptr(), "dltensor_versioned");
  return (static_cast<const VersionedTensor*>(versioned)->flags & padded_flag) == 0;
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

/// One of a library's entries that take arrays, by its address. For a library that has none, a
/// Python function stands in, which gets the two pointers as integers.
template <typename First, typename Second>
class Entry {
 public:
  explicit Entry(nb::handle entry) {
    if (nb::isinstance<nb::int_>(entry)) {
      code_ = function_at<Code>(entry);
    } else {
      stand_in_ = nb::borrow(entry);
    }
  }

  int operator()(First first, Second second) const {
    if (code_ == nullptr)
      return nb::cast<int>(
          stand_in_(reinterpret_cast<uintptr_t>(first), reinterpret_cast<uintptr_t>(second)));
    const nb::gil_scoped_release unlocked;
    return code_(first, second);
  }

 private:
  using Code = int (*)(First, Second);
  Code code_ = nullptr;
  nb::object stand_in_;
};

class Function {
 public:
  Function(nb::handle call, nb::handle call_shapes, nb::handle last_error, size_t arguments,
           size_t results, nb::object adapter)
      : call_(call),
        call_shapes_(call_shapes),
        last_error_(function_at<const char* (*)()>(last_error)),
        arguments_(arguments),
        results_(results),
        given_(arguments),
        kept_(arguments),
        exporters_(nb::cast<nb::list>(adapter.attr("exporters"))),
        allocate_(adapter.attr("allocate")),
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

  nb::object call(const nb::args& arguments, nb::handle out, int threads, nb::handle stream) const {
    Frame frame(*this);
    frame.add_arguments(arguments);
    const nb::object results = out.is_none() ? allocate(frame, arguments) : nb::borrow(out);
    const bool several = PyTuple_Check(results.ptr()) || PyList_Check(results.ptr());
    const size_t given = several ? nb::len(results) : 1;
    if (given != results_)
      nb::raise_type_error("out must hold %zu arrays, but holds %zu", results_, given);
    for (size_t i = 0; i < results_; ++i) frame.add(several ? results[i] : results, true);

    stride0_options options{sizeof options, threads, nullptr, nullptr, nullptr};
    if (frame.on_device.is_valid()) {
      const nb::object chosen =
          stream.is_none() ? adapter_.attr("stream_of")(frame.on_device) : nb::borrow(stream);
      options.stream = PyLong_AsVoidPtr(chosen.ptr());
      if (PyErr_Occurred() != nullptr) nb::raise_python_error();
    }
    check(call_(&options, frame.tensors.data()));
    return out.is_none() && results_ == 1 ? nb::object(results[0]) : results;
  }

  std::vector<std::vector<int64_t>> shapes(const nb::args& arguments) const {
    Frame frame(*this);
    frame.add_arguments(arguments);
    return shapes_of(frame);
  }

 private:
  /// The tensors of one call. Each capsule keeps its array alive, and frees its tensor when it
  /// goes.
  struct Frame {
    explicit Frame(const Function& function)
        : function(function),
          tensors(function.tensor_count()),
          capsules(function.tensor_count()),
          borrowed(function.tensor_count()) {}
    // Apart from the constructor, so that an exception still frees the capsules.
    void add_arguments(const nb::args& arguments) {
      if (arguments.size() != function.given_)
        nb::raise_type_error("expected %zu arguments, but got %zu", function.given_,
                             arguments.size());
      for (const size_t i : function.kept_) add(arguments[i], false);
    }
    ~Frame() { std::for_each_n(capsules.data(), count, Py_DecRef); }
    Frame(const Frame&) = delete;
    Frame& operator=(const Frame&) = delete;

    void add(nb::handle array, bool writes) {
      const DLTensor* const tensor = describe(array, writes);
      if (tensor == nullptr)
        function.adapter_.attr("fail")(1, nb::bytes("an array in out is read-only"));
      if (tensor->device.device_type == kDLCUDA || tensor->device.device_type == kDLCUDAManaged)
        on_device = array;
      tensors[count - 1] = tensor;
    }

    const DLTensor* describe(nb::handle array, bool writes) {
      const size_t index = count++;
      PyObject*& capsule = capsules[index] = nullptr;
      const nb::object exporter = nb::borrow(
          PyDict_GetItem(PyList_GET_ITEM(function.exporters_.ptr(), index), array.type().ptr()));
      if (exporter.is_valid() && PyTuple_Check(exporter.ptr())) {
        if (borrow_tensor(exporter.ptr(), array.ptr(), borrowed[index])) return &borrowed[index];
      } else if (exporter.is_valid()) {
        capsule = PyObject_CallOneArg(exporter.ptr(), array.ptr());
      }
      if (capsule == nullptr) {
        PyErr_Clear();
        capsule = function.adapter_.attr("export")(array, index, writes).release().ptr();
      }
      return tensor_in(capsule, writes);
    }

    const Function& function;
    PerTensor<const DLTensor*> tensors;
    PerTensor<PyObject*> capsules;
    PerTensor<DLTensor> borrowed;
    size_t count = 0;
    nb::handle on_device;
  };

  [[nodiscard]] size_t tensor_count() const { return arguments_ + results_; }

  void check(int status) const {
    if (status != 0) adapter_.attr("fail")(status, nb::bytes(last_error_()));
  }

  [[nodiscard]] std::vector<std::vector<int64_t>> shapes_of(Frame& frame) const {
    std::vector<stride0_shape> found(results_);
    PerTensor<stride0_shape*> places(results_);
    for (size_t i = 0; i < results_; ++i) places[i] = &found[i];
    check(call_shapes_(frame.tensors.data(), places.data()));
    std::vector<std::vector<int64_t>> shapes;
    shapes.reserve(results_);
    for (const stride0_shape& shape : found)
      shapes.emplace_back(shape.shape, shape.shape + shape.ndim);
    return shapes;
  }

  [[nodiscard]] nb::object allocate(Frame& frame, const nb::args& arguments) const {
    return allocate_(shapes_of(frame), arguments,
                     frame.on_device.is_valid() ? frame.on_device : nb::none());
  }

  Entry<const stride0_options*, const DLTensor* const*> call_;
  Entry<const DLTensor* const*, stride0_shape* const*> call_shapes_;
  const char* (*last_error_)();
  size_t arguments_;
  size_t results_;
  size_t given_;
  std::vector<size_t> kept_;
  nb::list exporters_;  // by tensor and type: what gives a capsule at once, or a lender
  nb::object allocate_;
  nb::object adapter_;  // arrays.Adapter, for everything else
};

/// The type's call slot itself: going through `__call__` costs more than a small kernel does.
PyObject* call_slot(PyObject* self, PyObject* arguments, PyObject* keywords) noexcept {
  static const char* const names[] = {"out", "threads", "stream", nullptr};
  PyObject* out = Py_None;
  PyObject* stream = Py_None;
  int threads = 0;
  if (keywords != nullptr &&
      PyArg_ParseTupleAndKeywords(nb::tuple().ptr(), keywords, "|$OiO", const_cast<char**>(names),
                                  &out, &threads, &stream) == 0)
    return nullptr;
  try {
    return nb::cast<const Function&>(nb::handle(self))
        .call(nb::borrow<nb::args>(arguments), out, threads, stream)
        .release()
        .ptr();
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
  using stride0::Function;
  namespace nb = nanobind;
  static const PyType_Slot slots[] = {{Py_tp_call, reinterpret_cast<void*>(stride0::call_slot)},
                                      {}};
  nb::class_<Function>(module, "Function", nb::type_slots(slots))
      .def(nb::init<nb::handle, nb::handle, nb::handle, size_t, size_t, nb::object>())
      .def("_keeping", &Function::keeping)
      .def("shapes", &Function::shapes);
  module.def("is_packed", stride0::is_packed);
  module.def("with_type", [](nb::handle capsule, uint8_t code, uint8_t bits) {
    stride0::tensor_in(capsule.ptr(), false)->dtype = {code, bits, 1};
    return nb::borrow(capsule);
  });
}
