#include "runtime/gpu/cuda/memory.h"

#include <semaphore.h>

#include <utility>

#include "runtime/gpu/cuda/driver.h"
#include "runtime/gpu/resident.h"

namespace stride0::runtime::cuda {
namespace {

/// What our pool keeps for later calls, when a synchronisation finds it unused.
constexpr uint64_t most_pooled_bytes = uint64_t{1} << 30;

ResidentList pools;

/// The default pool would give its memory back at each synchronisation, and is not ours to change.
/// Null if the device has none, as some virtual ones do.
void* pool_of(DeviceSession& session) {
  void* const none = &pools;
  void* const found = pools.find(session, nullptr, 0, [&] {
    const OutsideCapture outside;
    const PoolProperties properties{.device = session.device_id};
    void* pool = none;
    if (device_attribute(session, has_memory_pools) != 0 &&
        check(session, driver.create_pool(&pool, &properties), "make a memory pool"))
      check(session, driver.set_pool_attribute(pool, pool_release_threshold, &most_pooled_bytes),
            "make a memory pool");
    return pool;
  });
  return found != none ? found : nullptr;
}

/// A graph that allocates can have only one instance, and cannot be cloned or nested. So a captured
/// call gets memory that lasts until the graph and all its instances are gone.
struct GraphMemory {
  GraphMemory* next;
  uint64_t context;
  uint64_t capture;
  void* stream;  // later calls on it take the same memory
  size_t bytes;
  char* address;
  /// The driver posts it. That takes none of our code, which may have been unloaded by then.
  sem_t is_unused;
};
std::atomic<GraphMemory*> graph_memories;
pthread_mutex_t graph_mutex = PTHREAD_MUTEX_INITIALIZER;

void free_what_graphs_have_left(const DeviceSession& session) {
  const OutsideCapture outside;
  GraphMemory* first = graph_memories;
  for (GraphMemory** link = &first; GraphMemory* const memory = *link;) {
    if (memory->context != session.context_id || sem_trywait(&memory->is_unused) != 0) {
      link = &memory->next;
      continue;
    }
    driver.release_for_good(memory->address);
    std::free(std::exchange(*link, memory->next));
  }
  graph_memories = first;
}

char* memory_of_the_graph(DeviceSession& session, size_t bytes) {
  if (driver.give_to_graph == nullptr) {
    session.status =
        fail(Refused, "capturing this call needs a CUDA driver of version 11.3 or later");
    return nullptr;
  }
  int status = 0;
  uint64_t capture = 0;
  void* graph = nullptr;
  if (!check(session,
             driver.capture_info(session.stream, &status, &capture, &graph, nullptr, nullptr),
             "use the stream"))
    return nullptr;
  for (const GraphMemory* memory = graph_memories; memory != nullptr; memory = memory->next)
    if (memory->capture == capture && memory->stream == session.stream && memory->bytes >= bytes)
      return memory->address;

  auto* const memory = static_cast<GraphMemory*>(std::malloc(sizeof(GraphMemory)));
  const OutsideCapture outside;
  char* address = nullptr;
  if (!check(session,
             memory != nullptr ? driver.allocate_for_good(&address, bytes) : cuda_out_of_memory,
             "allocate memory")) {
    std::free(memory);
    return nullptr;
  }
  *memory = {graph_memories, session.context_id, capture, session.stream, bytes, address};
  sem_init(&memory->is_unused, 0, 0);
  graph_memories = memory;
  void* object = nullptr;
  void* const post = reinterpret_cast<void*>(&sem_post);
  if (check(session,
            driver.create_user_object(&object, &memory->is_unused,
                                      reinterpret_cast<void (*)(void*)>(post), 1,
                                      destructor_without_waiting),
            "give a graph memory"))
    check(session, driver.give_to_graph(graph, object, 1, moving_the_reference),
          "give a graph memory");
  return address;
}

}  // namespace

char* allocate(DeviceSession& session, size_t bytes) {
  const bool is_captured = is_capturing(session);
  if (is_captured || graph_memories.load(std::memory_order_relaxed) != nullptr) {
    pthread_mutex_lock(&graph_mutex);
    free_what_graphs_have_left(session);
    if (is_captured) session.of_a_graph = memory_of_the_graph(session, bytes);
    pthread_mutex_unlock(&graph_mutex);
    if (is_captured) return session.of_a_graph;
  }
  void* const pool = pool_of(session);
  char* memory = nullptr;
  if (session.status == Done)
    check(session,
          pool != nullptr ? driver.allocate(&memory, bytes, pool, session.stream)
                          : driver.allocate_for_good(&memory, bytes),
          "allocate memory");
  return memory;
}

void release(DeviceSession& session, char* memory) {
  if (memory == session.of_a_graph) return;
  if (pool_of(session) != nullptr) {
    check(session, driver.release(memory, session.stream), "free memory");
  } else {
    check(session, driver.synchronise(session.stream), "finish its work");
    check(session, driver.release_for_good(memory), "free memory");
  }
}

}  // namespace stride0::runtime::cuda
