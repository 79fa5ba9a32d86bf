// CUDA through the driver, which is loaded on first use.
#include <cstring>

#include "runtime/gpu/cuda/driver.h"
#include "runtime/gpu/cuda/memory.h"
#include "runtime/gpu/launcher.h"
#include "runtime/gpu/resident.h"

namespace stride0::runtime::cuda {
namespace {

constexpr int max_devices = 64;
/// Each takes a launch of its own.
constexpr size_t most_put_words = 16;

std::atomic<void*> primary_contexts[max_devices];
ResidentList kernels;

/// Fails for a context that has been reset, until it is retained again.
int identify(DeviceSession& session, void* context) {
  session.context_id = reinterpret_cast<uintptr_t>(context);
  return driver.context_id != nullptr ? driver.context_id(context, &session.context_id) : 0;
}

void open(DeviceSession& session) {
  if (!start_driver(session)) return;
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

void* load(DeviceSession& session, const Launch& work) {
  const OutsideCapture outside;
  const char* const text =
      device_attribute(session, major_capability) >= 8 ? work.text.newer : work.text.portable;
  void* loaded = nullptr;
  void* function = nullptr;
  int used = 0;
  if (check(session, driver.load_module(&loaded, text), "load a kernel") &&
      check(session, driver.get_function(&function, loaded, grid_entry), "find a kernel") &&
      work.takes_spare_memory &&
      check(session, driver.function_attribute(&used, static_shared_bytes, function),
            "load a kernel"))
    check(session,
          driver.set_function_attribute(
              function, most_dynamic_shared_bytes,
              device_attribute(session, most_shared_bytes_of_a_block) - used),
          "load a kernel");
  return function;
}

void launch(DeviceSession& session, const Launch& work) {
  void* const function =
      kernels.find(session, work.text.portable, 0, [&] { return load(session, work); });
  unsigned spare_bytes = 0;
  if (int most = 0;
      session.status == Done && work.takes_spare_memory &&
      check(session, driver.function_attribute(&most, most_dynamic_shared_bytes, function),
            "launch a kernel"))
    spare_bytes =
        std::min(work.spare_blocks, most / work.spare_block_bytes) * work.spare_block_bytes;
  void* arguments[] = {const_cast<GridCall*>(&work.call)};
  if (session.status == Done)
    check(session,
          driver.launch(function, work.blocks, 1, 1, work.threads, 1, 1, spare_bytes,
                        session.stream, arguments, nullptr),
          "launch a kernel");
}

}  // namespace
}  // namespace stride0::runtime::cuda

using namespace stride0::runtime::cuda;

const stride0_device stride0_cuda = {kDLCUDA,     open, close, allocate, release, copy,
                                     synchronise, name, put,   keep,     launch,  is_capturing};
