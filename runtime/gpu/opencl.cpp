// OpenCL through the ICD loader, which is loaded on first use. Shared virtual memory gives plain
// pointers, so views work as they do elsewhere.
#include <cstring>

#include "runtime/gpu/device.h"
#include "runtime/gpu/launcher.h"
#include "runtime/gpu/resident.h"

namespace stride0::runtime {
namespace {

constexpr uint64_t device_type_gpu = 1 << 2;
constexpr uint64_t device_type_all = 0xFFFFFFFF;
constexpr unsigned device_name = 0x102B;
constexpr unsigned device_svm_capabilities = 0x1053;
constexpr unsigned device_single_fp_config = 0x101B;
constexpr unsigned device_double_fp_config = 0x1032;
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
  int (*set_pointer)(void*, unsigned, const void*);
  int (*launch)(void*, void*, unsigned, const size_t*, const size_t*, const size_t*, unsigned,
                const void*, void*);
  const char* problem;
  void* device;
  void* context;
  void* queue;
  void* call;  // holds a kernel's GridCall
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
      void* devices[most] = {};
      if (driver.get_devices(platforms[i], type, most, devices, nullptr) != 0) continue;
      for (void* const device : devices)
        if (device != nullptr && device_flags(device, device_svm_capabilities) != 0 &&
            device_flags(device, device_double_fp_config) != 0)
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
  bind(library, "clSetKernelArgSVMPointer", driver.set_pointer, complete);
  bind(library, "clEnqueueNDRangeKernel", driver.launch, complete);
  if (!complete) return;
  driver.problem = "no OpenCL device with shared virtual memory and f64 could be opened";
  driver.device = find_device();
  if (driver.device == nullptr) return;
  driver.context = driver.create_context(nullptr, 1, &driver.device, nullptr, nullptr, nullptr);
  if (driver.context == nullptr) return;
  driver.queue = driver.create_queue(driver.context, driver.device, nullptr, nullptr);
  driver.call = driver.allocate(driver.context, memory_read_write, most_call_bytes, 0);
  if (driver.queue != nullptr && driver.call != nullptr) driver.problem = nullptr;
}

bool check(DeviceSession& session, int result, const char* doing) {
  if (result != 0 && session.status == Done)
    session.status = fail(DeviceFailed, "OpenCL could not %s (error %d)", doing, result);
  return session.status == Done;
}

void open(DeviceSession& session) {
  pthread_once(&driver_once, load_driver);
  if (driver.problem != nullptr) session.status = fail(DeviceFailed, "%s", driver.problem);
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

void* build_kernel(DeviceSession& session, const char* source) {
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
  void* const kernel = driver.create_kernel(program, grid_entry, &result);
  check(session, result, "find a kernel");
  return kernel;
}

void put(DeviceSession& session, char* to, const void* words, size_t count) {
  copy(session, Direction::ToDevice, to, words, 4 * count);
}

char* keep(DeviceSession& session, const void* from, size_t bytes) {
  char* const memory = allocate(session, bytes);
  copy(session, Direction::ToDevice, memory, from, bytes);
  return memory;
}

/// Devices may take as little as 1 KiB of arguments, so the call goes through memory.
void launch(DeviceSession& session, const Launch& work) {
  void* const kernel = kernels.find(session, work.text.portable, 0,
                                    [&] { return build_kernel(session, work.text.portable); });
  if (session.status != Done) return;
  pthread_mutex_lock(&launch_mutex);
  copy(session, Direction::ToDevice, driver.call, &work.call, work.bytes);
  const void* const first[] = {driver.call, work.call.work};
  for (int i = 0; i < work.operands + 2; ++i)
    check(session,
          driver.set_pointer(kernel, i, i < 2 ? first[i] : work.call.operands[i - 2].address),
          "pass an argument");
  const size_t local = work.threads;
  const size_t global = local * work.blocks;
  if (session.status == Done)
    check(session,
          driver.launch(driver.queue, kernel, 1, nullptr, &global, &local, 0, nullptr, nullptr),
          "launch a kernel");
  pthread_mutex_unlock(&launch_mutex);
}

bool is_capturing(DeviceSession& /*session*/) { return false; }

}  // namespace
}  // namespace stride0::runtime

using namespace stride0::runtime;

// Only the tuner, which shares this context, has tensors on the device.
const stride0_device stride0_opencl = {kDLExtDev,   open, close, allocate, release, copy,
                                       synchronise, name, put,   keep,     launch,  is_capturing};
