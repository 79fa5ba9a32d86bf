// Runs a plan on a GPU. cuda.cpp and opencl.cpp load their drivers, so a library links to neither.
#pragma once

#include <dlfcn.h>

#include <cstddef>

#include "runtime/plan/plan.h"

namespace stride0::runtime {

/// One call's use of a device. A failed operation sets `status`, and later ones do nothing.
struct DeviceSession {
  Status status = Done;
  int device_id = 0;
  bool takes_current_device = false;  // of this thread, if it has one, in place of `device_id`
  void* stream = nullptr;
  std::uint64_t context_id = 0;  // never the same again once the context has been reset
  bool pushed_context = false;
  char* of_a_graph = nullptr;  // the latest allocation, if a captured graph owns it
};

struct Launch;

struct DeviceCall {
  const stride0_function& function;
  const Plan& plan;
  const DLTensor* const* tensors;
  char** addresses;  // of each tensor's first element; the call changes them
  void* stream;
  const volatile int* cancel;
};
Status execute_on_device(const DeviceCall& call);

/// Finds a function of a driver, or clears `complete`.
template <typename Function>
void bind(void* library, const char* name, Function*& function, bool& complete) {
  function = reinterpret_cast<Function*>(dlsym(library, name));
  complete &= function != nullptr;
}

enum class Direction : std::uint8_t { ToDevice, ToHost, WithinDevice };

}  // namespace stride0::runtime

/// All operations are ordered on the session's stream.
struct stride0_device {  // NOLINT(readability-identifier-naming)
  using Session = stride0::runtime::DeviceSession;
  int tensor_type;  // the DLDeviceType that it takes without copying
  void (*open)(Session&);
  void (*close)(Session&);
  char* (*allocate)(Session&, size_t bytes);
  void (*release)(Session&, char* memory);
  /// When this returns, host memory at either end is free to use.
  void (*copy)(Session&, stride0::runtime::Direction, void* to, const void* from, size_t bytes);
  void (*synchronise)(Session&);
  void (*name)(Session&, char* text, int size);
  /// Writes 32-bit words, and does not wait for earlier work if they are few.
  void (*put)(Session&, char* to, const void* words, size_t count);
  /// A copy that lasts as long as the context, and that every stream can read at once.
  char* (*keep)(Session&, const void* from, size_t bytes);
  void (*launch)(Session&, const stride0::runtime::Launch&);
  /// Whether work is only being recorded, to be run later.
  bool (*is_capturing)(Session&);
};
