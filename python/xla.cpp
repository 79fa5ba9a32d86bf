#include "python/xla.h"

#include <algorithm>
#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <thread>
#include <vector>

#include "runtime/machine.h"
#include "runtime/resources.h"

namespace stride0 {
namespace {

// What we use of version 0.1 of XLA's C interface, which only grows at the ends of its structures.

struct Extension;
struct Header {
  size_t size;
  Extension* extension = nullptr;
};
struct Version {
  Header header;
  int major;
  int minor;
};
struct Metadata {
  size_t size;
  Version version;
  uint32_t traits;
};
struct Extension {
  size_t size;
  int type;
  Extension* next;
  Metadata* metadata;
};
constexpr int metadata_extension = 1;
constexpr int execute_stage = 3;
constexpr int string_attribute = 4;
constexpr int invalid_argument = 3;
constexpr int resource_exhausted = 8;

struct Buffer {
  Header header;
  int type;
  void* data;
  int64_t rank;
  int64_t* extents;
};
struct Buffers {
  Header header;
  int64_t count;
  int* kinds;
  Buffer** all;
};
struct Text {
  const char* characters;
  size_t length;
};
struct Attributes {
  Header header;
  int64_t count;
  int* kinds;
  Text** names;
  void** values;
};

struct ErrorRequest {
  Header header{sizeof(ErrorRequest)};
  const char* message;
  int code;
};
struct ErrorDisposal {
  Header header{sizeof(ErrorDisposal)};
  void* error;
};
struct TaskRequest {
  Header header{sizeof(TaskRequest)};
  void* context;
  void (*task)(void*);
  void* data;
};
struct ThreadsRequest {
  Header header{sizeof(ThreadsRequest)};
  void* context;
  int64_t* threads;
};
struct Api {
  Header header;
  Version version;
  void* internal;
  void* (*new_error)(const ErrorRequest*);
  void* error_message;
  void (*delete_error)(const ErrorDisposal*);
  void* unused[8];
  void* (*schedule)(const TaskRequest*);
  void* (*count_threads)(const ThreadsRequest*);
};

struct CallFrame {
  Header header;
  const Api* api;
  void* context;
  int stage;
  Buffers arguments;
  Buffers results;
  Attributes attributes;
};

/// The library refuses any other type.
DLDataType dlpack_type(int xla_type) {
  constexpr std::pair<int, DLDataType> types[] = {
      {1, {kDLBool, 8, 1}},         {2, {kDLInt, 8, 1}},           {3, {kDLInt, 16, 1}},
      {4, {kDLInt, 32, 1}},         {5, {kDLInt, 64, 1}},          {6, {kDLUInt, 8, 1}},
      {7, {kDLUInt, 16, 1}},        {8, {kDLUInt, 32, 1}},         {9, {kDLUInt, 64, 1}},
      {10, {kDLFloat, 16, 1}},      {11, {kDLFloat, 32, 1}},       {12, {kDLFloat, 64, 1}},
      {15, {kDLComplex, 64, 1}},    {16, {kDLBfloat, 16, 1}},      {18, {kDLComplex, 128, 1}},
      {19, {kDLFloat8_e5m2, 8, 1}}, {20, {kDLFloat8_e4m3fn, 8, 1}}};
  const auto* const found = std::ranges::find(types, xla_type, &std::pair<int, DLDataType>::first);
  return found != std::end(types) ? found->second : DLDataType{kDLOpaqueHandle, 0, 1};
}

bool succeeded(const CallFrame& frame, void* error) {
  const ErrorDisposal disposal{.error = error};
  if (error != nullptr) frame.api->delete_error(&disposal);
  return error == nullptr;
}

/// A helper may start after the call has returned, so each shares in owning this.
struct Tasks {
  void (*task)(void*, int64_t);
  void* closure;
  int64_t count;
  std::atomic<int64_t> next;
  std::atomic<int64_t> done;

  void work() {
    for (int64_t own = next++; own < count; own = next++) {
      task(closure, own);
      ++done;
    }
  }
};

struct Pool {
  const CallFrame& frame;
  int64_t threads = 1;
};

/// The caller works too, so it never waits for a thread that XLA has busy.
void run_on_xlas_threads(void* context, int64_t count, void (*task)(void*, int64_t),
                         void* closure) {
  using Share = std::shared_ptr<Tasks>;
  const auto& [frame, threads] = *static_cast<Pool*>(context);
  const Share tasks = std::make_shared<Tasks>(task, closure, count);
  const auto help = [](void* share) {
    (*std::unique_ptr<Share>(static_cast<Share*>(share)))->work();
  };
  for (int64_t helper = 1; helper < std::min(count, threads); ++helper) {
    const TaskRequest request{.context = frame.context, .task = help, .data = new Share(tasks)};
    if (!succeeded(frame, frame.api->schedule(&request))) help(request.data);
  }
  tasks->work();
  while (tasks->done < count) std::this_thread::yield();
}

std::mutex targets_mutex;
std::map<std::string, XlaTarget, std::less<>> targets;

std::optional<XlaTarget> target_of(const Attributes& attributes) {
  if (attributes.count != 1 || attributes.kinds[0] != string_attribute) return std::nullopt;
  const Text& key = *static_cast<Text*>(attributes.values[0]);
  const std::scoped_lock lock(targets_mutex);
  const auto found = targets.find(std::string_view(key.characters, key.length));
  return found != targets.end() ? std::optional(found->second) : std::nullopt;
}

void* handle(CallFrame* frame) {
  if (Extension* const asked = frame->header.extension;
      asked != nullptr && asked->type == metadata_extension) {
    asked->metadata->version = {{sizeof(Version)}, 0, 1};
    asked->metadata->traits = 0;
    return nullptr;
  }
  if (frame->stage != execute_stage) return nullptr;
  const auto fail = [&](const char* message, int code) {
    const ErrorRequest request{.message = message, .code = code};
    return frame->api->new_error(&request);
  };
  const std::optional<XlaTarget> target = target_of(frame->attributes);
  if (!target)
    return fail("this process has not loaded the stride0 function that the program calls",
                invalid_argument);

  std::vector<DLTensor> tensors;
  for (const Buffers* const list : {&frame->arguments, &frame->results})
    for (const Buffer* const buffer : std::span(list->all, list->count))
      tensors.push_back({buffer->data,
                         {kDLCPU, 0},
                         static_cast<int>(buffer->rank),
                         dlpack_type(buffer->type),
                         buffer->extents});
  std::vector<const DLTensor*> pointers(tensors.size());
  std::ranges::transform(tensors, pointers.begin(), [](const DLTensor& tensor) { return &tensor; });

  Pool pool{*frame};
  stride0_options options{.size = sizeof options, .resources = &runtime::own_resources};
  const ThreadsRequest request{.context = frame->context, .threads = &pool.threads};
  if (succeeded(*frame, frame->api->count_threads(&request))) {
    pool.threads = std::min<int64_t>(pool.threads, runtime::machine().quota);
    options.threads = static_cast<int32_t>(pool.threads);
    options.parallel_for = run_on_xlas_threads;
    options.parallel_context = &pool;
  }
  const int status = target->call(&options, pointers.data());
  return status == 0
             ? nullptr
             : fail(target->last_error(), status == 2 ? resource_exhausted : invalid_argument);
}

}  // namespace

void add_xla_target(const std::string& key, XlaTarget target) {
  const std::scoped_lock lock(targets_mutex);
  targets[key] = target;
}

void* xla_handler() { return reinterpret_cast<void*>(handle); }

}  // namespace stride0
