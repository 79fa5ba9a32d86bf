// What the stand-in keeps for the process and for each thread, and the rules for changing it.
#pragma once

#include <cstdio>
#include <mutex>
#include <set>

#include "tests/cuda/execute.h"
#include "tests/cuda/streams.h"

namespace stride0::stand_in {

struct LoadedModule {
  uint64_t context_id;
  std::shared_ptr<const Module> code;
  std::map<std::string, Handle> functions;
};

struct LoadedFunction {
  uint64_t context_id;
  std::shared_ptr<const Module> code;
  const Kernel* kernel;
  uint32_t dynamic_shared_limit;
};

struct Driver {
  std::mutex mutex;
  bool is_initialised = false;
  std::array<Context, device_count> contexts{Context(0), Context(1)};
  Memory memory;
  std::array<Pool*, device_count> default_pools{&memory.add_pool(new_handle(), 0),
                                                &memory.add_pool(new_handle(), 1)};
  std::map<Handle, LoadedModule> modules;
  std::map<Handle, LoadedFunction> functions;
  std::map<Handle, Graph> graphs;
  std::map<Handle, Handle> graphs_of_instances;
  std::map<Handle, std::shared_ptr<void>> user_objects;
  Counts counts{};
  std::set<std::shared_ptr<const Module>> launched;  // since the counts were taken
};

Driver& driver();
Memory& memory();

/// Trivially destructible for the same reason.
struct CallingThread {
  std::array<Context*, 64> contexts;
  size_t depth;
  CaptureMode capture_mode;
};
inline thread_local CallingThread caller;

template <typename Body>
int enter(Body body, const char* entry = __builtin_FUNCTION()) {
  const std::scoped_lock lock(driver().mutex);
  try {
    require(driver().is_initialised, NotInitialised);
    body();
    return Success;
  } catch (const Failure& failure) {
    if (!failure.reason.empty())
      std::fprintf(stderr, "CUDA stand-in: %s: %s\n", entry, failure.reason.c_str());
    return failure.result;
  }
}

Context& primary_context(int device);
Context& live(Context* context);
Context* top_context();
Context& current_context();
void push_context(Context* context);
void reset(Context& context);
Context& context_of(Handle stream);
Stream& stream_of(Handle stream);

template <typename T>
T& find(std::map<Handle, T>& objects, Handle handle) {
  require(objects.contains(handle), InvalidHandle, "a handle that is stale, or never was one");
  return objects[handle];
}

template <typename T>
Handle add(std::map<Handle, T>& objects, T object) {
  return objects.emplace(new_handle(), std::move(object)).first->first;
}

void check_no_capture();
void submit(Handle stream, Work::Kind kind, std::function<void()> run);
void synchronise(Handle stream);
uint64_t allocate_now(Allocation::Kind kind, uint64_t bytes);
void free_now(uint64_t address);
uint64_t allocate_in_order(uint64_t bytes, Pool& pool, Handle stream);
void copy(uint64_t to, uint64_t from, uint64_t bytes, Handle stream);

}  // namespace stride0::stand_in
