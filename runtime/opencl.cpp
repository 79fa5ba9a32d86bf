// OpenCL through the ICD loader, which is loaded on first use. Shared virtual memory gives plain
// pointers, so views work as they do elsewhere.
#include <HalideRuntime.h>

#include <cstring>

#include "runtime/device.h"
#include "runtime/resident.h"

namespace stride0::runtime {
namespace {

constexpr uint64_t device_type_gpu = 1 << 2;
constexpr uint64_t device_type_all = 0xFFFFFFFF;
constexpr unsigned device_name = 0x102B;
constexpr unsigned device_svm_capabilities = 0x1053;
constexpr unsigned device_single_fp_config = 0x101B;
constexpr uint64_t correctly_rounded_divide_sqrt = 1 << 7;
constexpr unsigned program_build_log = 0x1183;
constexpr uint64_t memory_read_write = 1;

struct Driver {
  int (*get_platforms)(unsigned, void**, unsigned*);
  int (*get_devices)(void*, uint64_t, unsigned, void**, unsigned*);
  int (*device_info)(void*, unsigned, size_t, void*, size_t*);
  void* (*create_context)(const void*, unsigned, void* const*, void*, void*, int*);
  void* (*create_queue)(void*, void*, const void*, int*);
  void* (*allocate)(void*, uint64_t, size_t, unsigned);
  void (*release)(void*, void*);
  int (*copy)(void*, unsigned, void*, const void*, size_t, unsigned, const void*, void*);
  int (*finish)(void*);
  void* (*create_program)(void*, unsigned, const char**, const size_t*, int*);
  int (*build_program)(void*, unsigned, void* const*, const char*, void*, void*);
  int (*build_info)(void*, void*, unsigned, size_t, void*, size_t*);
  void* (*create_kernel)(void*, const char*, int*);
  int (*set_value)(void*, unsigned, size_t, const void*);
  int (*set_pointer)(void*, unsigned, const void*);
  int (*launch)(void*, void*, unsigned, const size_t*, const size_t*, const size_t*, unsigned,
                const void*, void*);
  const char* problem;
  void* device;
  void* context;
  void* queue;
};
Driver driver;
pthread_once_t driver_once = PTHREAD_ONCE_INIT;
pthread_mutex_t launch_mutex = PTHREAD_MUTEX_INITIALIZER;  // a kernel's arguments are shared state
ResidentList kernels;

uint64_t device_flags(void* device, unsigned name) {
  uint64_t flags = 0;
  driver.device_info(device, name, sizeof flags, &flags, nullptr);
  return flags;
}

void* find_device() {
  constexpr unsigned most = 16;
  void* platforms[most];
  unsigned count = 0;
  if (driver.get_platforms(most, platforms, &count) != 0) return nullptr;
  for (const uint64_t type : {device_type_gpu, device_type_all}) {
    for (unsigned i = 0; i < count && i < most; ++i) {
      void* device = nullptr;
      if (driver.get_devices(platforms[i], type, 1, &device, nullptr) == 0 &&
          device_flags(device, device_svm_capabilities) != 0)
        return device;
    }
  }
  return nullptr;
}

void load_driver() {
  driver.problem = "no OpenCL driver: libOpenCL.so.1, version 2.0 or later, could not be loaded";
  void* const library = dlopen("libOpenCL.so.1", RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) return;
  bool complete = true;
  bind(library, "clGetPlatformIDs", driver.get_platforms, complete);
  bind(library, "clGetDeviceIDs", driver.get_devices, complete);
  bind(library, "clGetDeviceInfo", driver.device_info, complete);
  bind(library, "clCreateContext", driver.create_context, complete);
  bind(library, "clCreateCommandQueueWithProperties", driver.create_queue, complete);
  bind(library, "clSVMAlloc", driver.allocate, complete);
  bind(library, "clSVMFree", driver.release, complete);
  bind(library, "clEnqueueSVMMemcpy", driver.copy, complete);
  bind(library, "clFinish", driver.finish, complete);
  bind(library, "clCreateProgramWithSource", driver.create_program, complete);
  bind(library, "clBuildProgram", driver.build_program, complete);
  bind(library, "clGetProgramBuildInfo", driver.build_info, complete);
  bind(library, "clCreateKernel", driver.create_kernel, complete);
  bind(library, "clSetKernelArg", driver.set_value, complete);
  bind(library, "clSetKernelArgSVMPointer", driver.set_pointer, complete);
  bind(library, "clEnqueueNDRangeKernel", driver.launch, complete);
  if (!complete) return;
  driver.problem = "no OpenCL device with shared virtual memory could be opened";
  driver.device = find_device();
  if (driver.device == nullptr) return;
  driver.context = driver.create_context(nullptr, 1, &driver.device, nullptr, nullptr, nullptr);
  if (driver.context == nullptr) return;
  driver.queue = driver.create_queue(driver.context, driver.device, nullptr, nullptr);
  if (driver.queue != nullptr) driver.problem = nullptr;
}

bool check(DeviceSession& session, int result, const char* doing) {
  if (result != 0 && session.status == Done)
    session.status = fail(DeviceFailed, "OpenCL could not %s (error %d)", doing, result);
  return session.status == Done;
}

void open(DeviceSession& session) {
  pthread_once(&driver_once, load_driver);
  if (driver.problem != nullptr) session.status = fail(DeviceFailed, "%s", driver.problem);
  session.context = driver.context;
}

void close(DeviceSession& /*session*/) {}

char* allocate(DeviceSession& session, size_t bytes) {
  if (session.status != Done) return nullptr;
  void* const memory = driver.allocate(driver.context, memory_read_write, bytes, 0);
  if (memory == nullptr)
    session.status = fail(OutOfMemory, "OpenCL could not allocate %zu bytes", bytes);
  return static_cast<char*>(memory);
}

void synchronise(DeviceSession& session) {
  check(session, driver.finish(driver.queue), "finish its work");
}

void release(DeviceSession& session, char* memory) {
  synchronise(session);
  driver.release(driver.context, memory);
}

void copy(DeviceSession& session, Direction /*direction*/, void* to, const void* from,
          size_t bytes) {
  if (session.status == Done)
    check(session, driver.copy(driver.queue, 1, to, from, bytes, 0, nullptr, nullptr), "copy");
}

void name(DeviceSession& session, char* text, int size) {
  check(session, driver.device_info(driver.device, device_name, size, text, nullptr),
        "name the device");
}

void* build_kernel(DeviceSession& session, const char* source, const char* entry) {
  int result = 0;
  void* const program = driver.create_program(driver.context, 1, &source, nullptr, &result);
  if (!check(session, result, "read a kernel")) return nullptr;
  const bool exact =
      (device_flags(driver.device, device_single_fp_config) & correctly_rounded_divide_sqrt) != 0;
  const char* const options = exact ? "-w -cl-fp32-correctly-rounded-divide-sqrt" : "-w";
  if (!check(session, driver.build_program(program, 1, &driver.device, options, nullptr, nullptr),
             "build a kernel")) {
    char log[16384] = {};
    driver.build_info(program, driver.device, program_build_log, sizeof log - 1, log, nullptr);
    append_to_error(": %s", log);
    return nullptr;
  }
  void* const kernel = driver.create_kernel(program, entry, &result);
  check(session, result, "find a kernel");
  return kernel;
}

}  // namespace
}  // namespace stride0::runtime

using namespace stride0::runtime;

// Only the tuner, which shares this context, has tensors on the device.
const stride0_device stride0_opencl = {kDLExtDev, open, close,       allocate,
                                       release,   copy, synchronise, name};

extern "C" {

const halide_device_interface_t* halide_opencl_device_interface() { return nullptr; }

int halide_opencl_initialize_kernels(void* /*user*/, void** state, const char* source,
                                     int /*size*/) {
  std::atomic_ref<void*>(*state).store(const_cast<char*>(source));
  return 0;
}

void halide_opencl_finalize_kernels(void* /*user*/, void* /*state*/) {}

int halide_opencl_run(void* /*user*/, void* source, const char* entry, int blocks_x, int blocks_y,
                      int blocks_z, int threads_x, int threads_y, int threads_z, int shared_bytes,
                      const size_t* sizes, void** arguments, const int8_t* is_buffer) {
  DeviceSession& session = *current_session();
  void* const kernel = kernels.find(
      session, entry, 0, [&] { return build_kernel(session, static_cast<char*>(source), entry); });
  if (session.status != Done) return 0;
  pthread_mutex_lock(&launch_mutex);
  unsigned i = 0;
  for (; sizes[i] != 0; ++i) {
    check(session,
          is_buffer[i] != 0
              ? driver.set_pointer(kernel, i, static_cast<halide_buffer_t*>(arguments[i])->host)
              : driver.set_value(kernel, i, sizes[i], arguments[i]),
          "pass an argument");
  }
  check(session, driver.set_value(kernel, i, shared_bytes > 0 ? shared_bytes : 1, nullptr),
        "reserve local memory");
  const size_t local[] = {size_t(threads_x), size_t(threads_y), size_t(threads_z)};
  const size_t global[] = {local[0] * blocks_x, local[1] * blocks_y, local[2] * blocks_z};
  if (session.status == Done)
    check(session,
          driver.launch(driver.queue, kernel, 3, nullptr, global, local, 0, nullptr, nullptr),
          "launch a kernel");
  pthread_mutex_unlock(&launch_mutex);
  return 0;
}

}  // extern "C"
