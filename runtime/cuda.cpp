// CUDA through the driver, which is loaded on first use.
#include <HalideRuntime.h>

#include "runtime/device.h"
#include "runtime/resident.h"

namespace stride0::runtime {
namespace {

constexpr int max_devices = 64;
constexpr int cuda_out_of_memory = 2;

struct Driver {
  int (*init)(unsigned);
  int (*error_string)(int, const char**);
  int (*device_get)(int*, int);
  int (*device_name)(char*, int, int);
  int (*retain_primary_context)(void**, int);
  int (*current_context)(void**);
  int (*push_context)(void*);
  int (*pop_context)(void**);
  int (*allocate)(char**, size_t, void*);
  int (*release)(char*, void*);
  int (*copy)(void*, const void*, size_t, void*);
  int (*synchronise)(void*);
  int (*load_module)(void**, const void*);
  int (*get_function)(void**, void*, const char*);
  int (*launch)(void*, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, void*,
                void**, void**);
  bool loaded;
  int init_result;
};
Driver driver;
pthread_once_t driver_once = PTHREAD_ONCE_INIT;
std::atomic<void*> primary_contexts[max_devices];
ResidentList kernels;

void load_driver() {
  void* const library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) return;
  bool complete = true;
  bind(library, "cuInit", driver.init, complete);
  bind(library, "cuGetErrorString", driver.error_string, complete);
  bind(library, "cuDeviceGet", driver.device_get, complete);
  bind(library, "cuDeviceGetName", driver.device_name, complete);
  bind(library, "cuDevicePrimaryCtxRetain", driver.retain_primary_context, complete);
  bind(library, "cuCtxGetCurrent", driver.current_context, complete);
  bind(library, "cuCtxPushCurrent_v2", driver.push_context, complete);
  bind(library, "cuCtxPopCurrent_v2", driver.pop_context, complete);
  bind(library, "cuMemAllocAsync", driver.allocate, complete);
  bind(library, "cuMemFreeAsync", driver.release, complete);
  bind(library, "cuMemcpyAsync", driver.copy, complete);
  bind(library, "cuStreamSynchronize", driver.synchronise, complete);
  bind(library, "cuModuleLoadData", driver.load_module, complete);
  bind(library, "cuModuleGetFunction", driver.get_function, complete);
  bind(library, "cuLaunchKernel", driver.launch, complete);
  driver.loaded = complete;
  if (complete) driver.init_result = driver.init(0);
}

bool check(DeviceSession& session, int result, const char* doing) {
  if (result != 0 && session.status == Done) {
    const char* text = nullptr;
    driver.error_string(result, &text);
    session.status =
        fail(result == cuda_out_of_memory ? OutOfMemory : DeviceFailed,
             "CUDA could not %s: %s (error %d)", doing, text ? text : "unknown error", result);
  }
  return session.status == Done;
}

void open(DeviceSession& session) {
  pthread_once(&driver_once, load_driver);
  if (!driver.loaded) {
    session.status = fail(
        DeviceFailed, "no CUDA driver: libcuda.so.1, version 11.2 or later, could not be loaded");
    return;
  }
  if (!check(session, driver.init_result, "start")) return;
  if (session.device_id < 0 || session.device_id >= max_devices) {
    session.status = fail(Refused, "there is no CUDA device %d", session.device_id);
    return;
  }
  session.context = primary_contexts[session.device_id];
  if (session.context == nullptr) {
    int device = 0;
    if (!check(session, driver.device_get(&device, session.device_id), "find the device") ||
        !check(session, driver.retain_primary_context(&session.context, device), "open the device"))
      return;
    primary_contexts[session.device_id] = session.context;
  }
  void* current = nullptr;
  driver.current_context(&current);
  session.pushed_context =
      current != session.context &&
      check(session, driver.push_context(session.context), "enter the device's context");
}

void close(DeviceSession& session) {
  void* popped = nullptr;
  if (session.pushed_context) driver.pop_context(&popped);
}

char* allocate(DeviceSession& session, size_t bytes) {
  char* memory = nullptr;
  if (session.status == Done)
    check(session, driver.allocate(&memory, bytes, session.stream), "allocate memory");
  return memory;
}

void release(DeviceSession& session, char* memory) {
  check(session, driver.release(memory, session.stream), "free memory");
}

void synchronise(DeviceSession& session) {
  check(session, driver.synchronise(session.stream), "finish its work");
}

void name(DeviceSession& session, char* text, int size) {
  check(session, driver.device_name(text, size, session.device_id), "name the device");
}

void copy(DeviceSession& session, Direction direction, void* to, const void* from, size_t bytes) {
  if (session.status != Done ||
      !check(session, driver.copy(to, from, bytes, session.stream), "copy"))
    return;
  // The driver has already read pageable memory; a caller with pinned memory orders its own writes.
  if (direction == Direction::ToHost) synchronise(session);
}

}  // namespace
}  // namespace stride0::runtime

using namespace stride0::runtime;

const stride0_device stride0_cuda = {kDLCUDA, open, close,       allocate,
                                     release, copy, synchronise, name};

extern "C" {

const halide_device_interface_t* halide_cuda_device_interface() { return nullptr; }

int halide_cuda_initialize_kernels(void* /*user*/, void** state, const char* ptx, int /*size*/) {
  std::atomic_ref<void*>(*state).store(const_cast<char*>(ptx));
  return 0;
}

void halide_cuda_finalize_kernels(void* /*user*/, void* /*state*/) {}

int halide_cuda_run(void* /*user*/, void* ptx, const char* entry, int blocks_x, int blocks_y,
                    int blocks_z, int threads_x, int threads_y, int threads_z, int shared_bytes,
                    const size_t* sizes, void** arguments, const int8_t* is_buffer) {
  DeviceSession& session = *current_session();
  if (session.status != Done) return 0;
  void* const function = kernels.find(session, entry, 0, [&] {
    void* loaded = nullptr;
    void* found = nullptr;
    if (check(session, driver.load_module(&loaded, ptx), "load a kernel"))
      check(session, driver.get_function(&found, loaded, entry), "find a kernel");
    return found;
  });
  if (session.status != Done) return 0;
  for (size_t i = 0; sizes[i] != 0; ++i)
    if (is_buffer[i] != 0)
      arguments[i] = static_cast<void*>(&static_cast<halide_buffer_t*>(arguments[i])->host);
  check(session,
        driver.launch(function, blocks_x, blocks_y, blocks_z, threads_x, threads_y, threads_z,
                      shared_bytes, session.stream, arguments, nullptr),
        "launch a kernel");
  return 0;
}

}  // extern "C"
