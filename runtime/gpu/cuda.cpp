// CUDA through the driver, which is loaded on first use.
#include <cstring>

#include "runtime/gpu/device.h"
#include "runtime/gpu/geometry.h"
#include "runtime/gpu/resident.h"

namespace stride0::runtime {
namespace {

constexpr int max_devices = 64;
/// What our pool keeps for later calls, when a synchronisation finds it unused.
constexpr uint64_t most_pooled_bytes = uint64_t{1} << 30;
/// Each takes a launch of its own.
constexpr size_t most_put_words = 16;

// From cuda.h.
constexpr int cuda_out_of_memory = 2;
constexpr int relaxed_capture = 2;
constexpr unsigned non_blocking_stream = 1;
constexpr int pool_release_threshold = 4;
struct PoolProperties {
  int allocation_type = 1;  // pinned
  int handle_types = 0;
  int location_type = 1;  // a device
  int device = 0;
  char unused[72] = {};
};

struct Driver {
  int (*init)(unsigned);
  int (*error_string)(int, const char**);
  int (*device_get)(int*, int);
  int (*device_name)(char*, int, int);
  int (*retain_primary_context)(void**, int);
  int (*current_context)(void**);
  int (*current_device)(int*);
  int (*context_id)(void*, uint64_t*);  // null before version 12
  int (*push_context)(void*);
  int (*pop_context)(void**);
  int (*create_pool)(void**, const PoolProperties*);
  int (*set_pool_attribute)(void*, int, const void*);
  int (*allocate)(char**, size_t, void*, void*);
  int (*allocate_for_good)(char**, size_t);
  int (*release)(char*, void*);
  int (*copy)(void*, const void*, size_t, void*);
  int (*fill)(void*, unsigned, size_t, void*);
  int (*create_stream)(void**, unsigned);
  int (*destroy_stream)(void*);
  int (*synchronise)(void*);
  int (*capture_status)(void*, int*);
  int (*exchange_capture_mode)(int*);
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
ResidentList pools;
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
  driver.loaded = complete;
  if (complete) driver.init_result = driver.init(0);
  bind(library, "cuCtxGetId", driver.context_id, complete);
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

/// For what is done once and need not be recorded, so that a capture needs no warm-up.
class OutsideCapture {
 public:
  OutsideCapture() { driver.exchange_capture_mode(&mode_); }
  ~OutsideCapture() { driver.exchange_capture_mode(&mode_); }
  OutsideCapture(const OutsideCapture&) = delete;
  OutsideCapture& operator=(const OutsideCapture&) = delete;

 private:
  int mode_ = relaxed_capture;
};

/// Fails for a context that has been reset, until it is retained again.
int identify(DeviceSession& session, void* context) {
  session.context_id = reinterpret_cast<uintptr_t>(context);
  return driver.context_id != nullptr ? driver.context_id(context, &session.context_id) : 0;
}

void open(DeviceSession& session) {
  pthread_once(&driver_once, load_driver);
  if (!driver.loaded) {
    session.status = fail(
        DeviceFailed, "no CUDA driver: libcuda.so.1, version 11.2 or later, could not be loaded");
    return;
  }
  if (!check(session, driver.init_result, "start")) return;
  void* current = nullptr;
  driver.current_context(&current);
  // A context that has been reset no longer says which its device is.
  if (session.takes_current_device && current != nullptr &&
      driver.current_device(&session.device_id) != 0)
    for (int id = 0; id < max_devices; ++id)
      if (primary_contexts[id] == current) session.device_id = id;
  if (session.device_id < 0 || session.device_id >= max_devices) {
    session.status = fail(Refused, "there is no CUDA device %d", session.device_id);
    return;
  }
  void* context = primary_contexts[session.device_id];
  if (context == nullptr || identify(session, context) != 0) {
    int device = 0;
    if (!check(session, driver.device_get(&device, session.device_id), "find the device") ||
        !check(session, driver.retain_primary_context(&context, device), "open the device") ||
        !check(session, identify(session, context), "open the device"))
      return;
    primary_contexts[session.device_id] = context;
  }
  session.pushed_context = current != context && check(session, driver.push_context(context),
                                                       "enter the device's context");
}

void close(DeviceSession& session) {
  void* popped = nullptr;
  if (session.pushed_context) driver.pop_context(&popped);
}

/// The default pool would give its memory back at each synchronisation, and is not ours to change.
void* pool_of(DeviceSession& session) {
  return pools.find(session, nullptr, 0, [&] {
    const OutsideCapture outside;
    const PoolProperties properties{.device = session.device_id};
    void* pool = nullptr;
    if (check(session, driver.create_pool(&pool, &properties), "make a memory pool"))
      check(session, driver.set_pool_attribute(pool, pool_release_threshold, &most_pooled_bytes),
            "make a memory pool");
    return pool;
  });
}

char* allocate(DeviceSession& session, size_t bytes) {
  void* const pool = pool_of(session);
  char* memory = nullptr;
  if (session.status == Done)
    check(session, driver.allocate(&memory, bytes, pool, session.stream), "allocate memory");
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
  if (session.status == Done &&
      check(session, driver.copy(to, from, bytes, session.stream), "copy") &&
      direction != Direction::WithinDevice)
    synchronise(session);
}

bool is_capturing(DeviceSession& session) {
  int status = 0;
  return check(session, driver.capture_status(session.stream, &status), "use the stream") &&
         status != 0;
}

void put(DeviceSession& session, char* to, const void* words, size_t count) {
  if (count > most_put_words && !is_capturing(session))
    return copy(session, Direction::ToDevice, to, words, 4 * count);
  for (size_t at = 0; at < 4 * count && session.status == Done; at += 4) {
    unsigned word = 0;
    std::memcpy(&word, static_cast<const char*>(words) + at, sizeof word);
    check(session, driver.fill(to + at, word, 1, session.stream), "copy");
  }
}

char* keep(DeviceSession& session, const void* from, size_t bytes) {
  const OutsideCapture outside;
  char* memory = nullptr;
  DeviceSession aside = session;
  if (check(aside, driver.allocate_for_good(&memory, bytes), "allocate memory") &&
      check(aside, driver.create_stream(&aside.stream, non_blocking_stream), "make a stream")) {
    copy(aside, Direction::ToDevice, memory, from, bytes);
    driver.destroy_stream(aside.stream);
  }
  session.status = aside.status;
  return memory;
}

void launch(DeviceSession& session, const Launch& work) {
  void* const function = kernels.find(session, work.text, 0, [&] {
    const OutsideCapture outside;
    void* loaded = nullptr;
    void* found = nullptr;
    if (check(session, driver.load_module(&loaded, work.text), "load a kernel"))
      check(session, driver.get_function(&found, loaded, grid_entry), "find a kernel");
    return found;
  });
  void* arguments[] = {const_cast<GridCall*>(&work.call)};
  if (session.status == Done)
    check(session,
          driver.launch(function, work.blocks, 1, 1, work.threads, 1, 1, 0, session.stream,
                        arguments, nullptr),
          "launch a kernel");
}

}  // namespace
}  // namespace stride0::runtime

using namespace stride0::runtime;

const stride0_device stride0_cuda = {kDLCUDA,     open, close, allocate, release, copy,
                                     synchronise, name, put,   keep,     launch,  is_capturing};
