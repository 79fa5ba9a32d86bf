#include "python/parts.h"

#include <dlfcn.h>
#include <nanobind/stl/map.h>

#include <atomic>
#include <map>
#include <thread>
#include <vector>

#include "python/entries.h"
#include "runtime/image.h"
#include "runtime/plan/region.h"
#include "runtime/workspace.h"

namespace stride0 {
namespace {

namespace nb = nanobind;

void* this_module() {
  Dl_info own{};
  dladdr(reinterpret_cast<void*>(this_module), &own);
  static void* const handle = dlopen(own.dli_fname, RTLD_NOW | RTLD_NOLOAD);
  return handle;
}

/// Python kills a thread that takes its lock while it ends, and XLA's threads may still run then.
class Admission {
 public:
  Admission() { ++inside; }
  ~Admission() { --inside; }
  Admission(const Admission&) = delete;
  Admission& operator=(const Admission&) = delete;

  [[nodiscard]] static bool is_granted() { return !is_closed || has_closed; }
  /// To all other threads. It waits a while for those inside, which a fork may have left behind.
  static void close() {
    has_closed = is_closed = true;
    for (int ms = 0; inside > 0 && ms < 10'000; ++ms)
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }

 private:
  static inline std::atomic<int> inside = 0;
  static inline std::atomic<bool> is_closed = false;
  static inline thread_local bool has_closed = false;
};

struct Image : runtime::LoadedImage {
  explicit Image(const nb::bytes& bytes)
      : LoadedImage({bytes.c_str(), bytes.size()}, this_module()) {
    if (entry() == nullptr) throw std::runtime_error(stride0_last_error());
  }
};

class Tables : stride0_function {
 public:
  /// `provide` takes whether each variant that a call lacks needs transfers, by its number among
  /// those of all kernels. It sets their code, or gives a message.
  Tables(const nb::bytes& bytes, nb::object provide) : image_(bytes), provide_(std::move(provide)) {
    static int64_t last_serial = 0;
    static_cast<stride0_function&>(*this) = *static_cast<stride0_function*>(image_.entry());
    serial = ++last_serial;
    load_code = load_code_for;
    for (const stride0_kernel& kernel : std::span(kernels, kernel_count)) {
      firsts_.push_back(variants_.size());
      for (const stride0_variant& variant : std::span(kernel.variants, kernel.variant_count))
        variants_.push_back(const_cast<stride0_variant*>(&variant));
    }
    loaded_ = std::vector<std::atomic<Loaded>>(variants_.size());
  }
  ~Tables() { runtime::free_scratch(); }
  Tables(const Tables&) = delete;
  Tables& operator=(const Tables&) = delete;

  [[nodiscard]] Entries entries() const {
    return {.last_error = stride0_last_error, .tables = this};
  }

  /// The image must stay loaded, even if it is replaced.
  void set_code(size_t variant, const Image& image, bool has_transfers) {
    if (loaded_.at(variant) == WithTransfers) return;
    std::atomic_ref(variants_[variant]->code) =
        reinterpret_cast<decltype(stride0_variant::code)>(image.entry());
    loaded_[variant] = has_transfers ? WithTransfers : Plain;
  }

 private:
  enum Loaded : std::uint8_t { Nothing, Plain, WithTransfers };

  static int load_code_for(const stride0_function* function, const void* plan) try {
    const auto& self = static_cast<const Tables&>(*function);
    std::map<size_t, bool> lacking;
    const auto note = [&](const runtime::Step& step, bool has_transfers) {
      const size_t variant =
          self.firsts_[step.kernel_index] + (step.variant - step.kernel->variants);
      if (self.loaded_[variant] < (has_transfers ? WithTransfers : Plain))
        lacking[variant] |= has_transfers;
    };
    for_each_launched_step(*static_cast<const runtime::Plan*>(plan), note);
    if (lacking.empty()) return runtime::Done;
    const Admission admission;
    if (!Admission::is_granted()) return fail(runtime::Refused, "Python is ending");
    const nb::gil_scoped_acquire locked;
    const nb::object message = self.provide_(lacking);
    return message.is_none() ? runtime::Done
                             : fail(runtime::Refused, "%s", nb::str(message).c_str());
  } catch (const std::exception& error) {
    return fail(runtime::Refused, "%s", error.what());
  }

  Image image_;
  nb::object provide_;
  std::vector<stride0_variant*> variants_;
  std::vector<size_t> firsts_;  // of each kernel's variants
  std::vector<std::atomic<Loaded>> loaded_;
};

}  // namespace

void bind_parts(nb::module_& module) {
  nb::class_<Image>(module, "Image", nb::is_weak_referenceable()).def(nb::init<nb::bytes>());
  nb::class_<Tables>(module, "Tables")
      .def(nb::init<nb::bytes, nb::object>())
      .def("entries", &Tables::entries)
      .def("set_code", &Tables::set_code);
  module.def("stop_loading_code", &Admission::close, nb::call_guard<nb::gil_scoped_release>());
  module.def("record_calls", [](const nb::bytes& file) {
    const bool failed = stride0_record_calls(file.size() == 0 ? nullptr : file.c_str()) != 0;
    return nb::bytes(failed ? stride0_last_error() : "");
  });
}

}  // namespace stride0
