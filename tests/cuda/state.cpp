#include "tests/cuda/state.h"

#include <algorithm>

namespace stride0::stand_in {

/// Never destroyed, since libraries call the driver from their own destructors.
Driver& driver() {
  static Driver& instance = *new Driver;
  return instance;
}

Memory& memory() { return driver().memory; }

Context& primary_context(int device) {
  require(device >= 0 && device < device_count, InvalidDevice);
  return driver().contexts[device];
}

Context& live(Context* context) {
  require(context != nullptr, InvalidContext);
  require(context->id() != 0, ContextIsDestroyed);
  return *context;
}

Context* top_context() { return caller.depth == 0 ? nullptr : caller.contexts[caller.depth - 1]; }

Context& current_context() {
  live(top_context()).check_usable();
  return *top_context();
}

void push_context(Context* context) {
  require(context == &primary_context(0) || context == &primary_context(1), InvalidContext,
          "no such context");
  require(caller.depth < caller.contexts.size(), OutOfMemory, "contexts are pushed and not popped");
  caller.contexts[caller.depth++] = context;
}

void reset(Context& context) {
  const auto belongs = [&](const auto& entry) { return entry.second.context_id == context.id(); };
  std::erase_if(driver().modules, belongs);
  std::erase_if(driver().functions, belongs);
  memory().reset(context.device());
  context.destroy();
}

Context& context_of(Handle stream) {
  if (Context::is_default_stream(stream)) return current_context();
  for (Context& context : driver().contexts) {
    if (!context.owns_stream(stream)) continue;
    context.check_usable();
    return context;
  }
  fail(InvalidHandle, "no such stream");
}

Stream& stream_of(Handle stream) { return context_of(stream).stream(stream); }

/// For calls that a capture would miss, which only the relaxed mode allows during one.
void check_no_capture() {
  if (caller.capture_mode == CaptureMode::Relaxed) return;
  for (Context& context : driver().contexts)
    context.forbid(CaptureUnsupported, "not allowed during a capture", [](const Stream& stream) {
      const Capture& capture = *stream.capture;
      if (capture.thread == std::this_thread::get_id()) return capture.mode != CaptureMode::Relaxed;
      return capture.mode == CaptureMode::Global && caller.capture_mode == CaptureMode::Global;
    });
}

void submit(Handle stream, Work::Kind kind, std::function<void()> run) {
  Counts& counts = driver().counts;
  counts.kernels += kind == Work::Kind::Kernel ? 1 : 0;
  counts.copies += kind == Work::Kind::Copy || kind == Work::Kind::Fill ? 1 : 0;
  context_of(stream).submit(stream_of(stream), {kind, std::move(run)});
}

void synchronise(Handle stream) {
  if (!stream_of(stream).capture) check_no_capture();
  context_of(stream).synchronise(stream_of(stream));
  memory().trim_pools();
}

uint64_t allocate_now(Allocation::Kind kind, uint64_t bytes) {
  const int device = current_context().device();
  check_no_capture();

  return memory().allocate(kind, device, bytes);
}

void free_now(uint64_t address) {
  check_no_capture();
  current_context().synchronise();
  if (address == 0) return;
  memory().release(address);
  memory().destroy(address);
}

uint64_t allocate_in_order(uint64_t bytes, Pool& pool, Handle stream) {
  const bool is_captured = stream_of(stream).capture.has_value();
  if (!is_captured) check_no_capture();
  if (bytes == 0) return 0;
  const uint64_t address =
      memory().reserve({is_captured ? Allocation::Kind::Graph : Allocation::Kind::Pooled,
                        pool.device, bytes, &pool});
  submit(stream, Work::Kind::Allocate, [=] { memory().create(address); });
  return address;
}

void copy(uint64_t to, uint64_t from, uint64_t bytes, Handle stream) {
  stream_of(stream);
  if (bytes == 0) return;
  memory().check_range(to, bytes);
  memory().check_range(from, bytes);
  submit(stream, Work::Kind::Copy, [=] {
    std::memmove(memory().contents_for_copy(to), memory().contents_for_copy(from), bytes);
  });
}

}  // namespace stride0::stand_in
