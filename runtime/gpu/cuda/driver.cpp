#include "runtime/gpu/cuda/driver.h"

#include <pthread.h>

namespace stride0::runtime::cuda {

Driver driver;

namespace {

pthread_once_t driver_once = PTHREAD_ONCE_INIT;
bool is_loaded;
int init_result;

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
  bind(library, "cuCtxGetDevice", driver.current_device, complete);
  bind(library, "cuCtxPushCurrent_v2", driver.push_context, complete);
  bind(library, "cuCtxPopCurrent_v2", driver.pop_context, complete);
  bind(library, "cuMemPoolCreate", driver.create_pool, complete);
  bind(library, "cuMemPoolSetAttribute", driver.set_pool_attribute, complete);
  bind(library, "cuMemAllocFromPoolAsync", driver.allocate, complete);
  bind(library, "cuMemAlloc_v2", driver.allocate_for_good, complete);
  bind(library, "cuMemFreeAsync", driver.release, complete);
  bind(library, "cuMemcpyAsync", driver.copy, complete);
  bind(library, "cuMemsetD32Async", driver.fill, complete);
  bind(library, "cuStreamCreate", driver.create_stream, complete);
  bind(library, "cuStreamDestroy_v2", driver.destroy_stream, complete);
  bind(library, "cuStreamSynchronize", driver.synchronise, complete);
  bind(library, "cuStreamIsCapturing", driver.capture_status, complete);
  bind(library, "cuThreadExchangeStreamCaptureMode", driver.exchange_capture_mode, complete);
  bind(library, "cuModuleLoadData", driver.load_module, complete);
  bind(library, "cuModuleGetFunction", driver.get_function, complete);
  bind(library, "cuLaunchKernel", driver.launch, complete);
  bind(library, "cuDeviceGetAttribute", driver.device_attribute, complete);
  bind(library, "cuFuncGetAttribute", driver.function_attribute, complete);
  bind(library, "cuFuncSetAttribute", driver.set_function_attribute, complete);
  bind(library, "cuMemFree_v2", driver.release_for_good, complete);
  is_loaded = complete;
  if (complete) init_result = driver.init(0);
  bind(library, "cuCtxGetId", driver.context_id, complete);
  bind(library, "cuStreamGetCaptureInfo_v2", driver.capture_info, complete);
  bind(library, "cuUserObjectCreate", driver.create_user_object, complete);
  bind(library, "cuGraphRetainUserObject", driver.give_to_graph, complete);
}

}  // namespace

bool start_driver(DeviceSession& session) {
  pthread_once(&driver_once, load_driver);
  if (!is_loaded)
    session.status = fail(
        DeviceFailed, "no CUDA driver: libcuda.so.1, version 11.2 or later, could not be loaded");
  return check(session, init_result, "start");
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

bool is_capturing(DeviceSession& session) {
  int status = 0;
  return check(session, driver.capture_status(session.stream, &status), "use the stream") &&
         status != 0;
}

int device_attribute(DeviceSession& session, int attribute) {
  int value = 0;
  check(session, driver.device_attribute(&value, attribute, session.device_id),
        "describe the device");
  return value;
}

}  // namespace stride0::runtime::cuda
