#include "tests/cuda/streams.h"

#include <algorithm>
#include <set>
#include <utility>

namespace stride0::stand_in {

Handle new_handle() {
  static Handle last = 0x1000;
  return last += 16;
}

void Context::retain() {
  ++users_;
  if (id_ != 0) return;
  id_ = new_handle();
  streams_[legacy_stream] = {legacy_stream, Stream::Kind::Legacy};
  streams_[per_thread_stream] = {per_thread_stream, Stream::Kind::Blocking};
}

bool Context::release() {
  require(users_ > 0, InvalidContext, "releasing a context that is not retained");
  return --users_ == 0;
}

void Context::destroy() {
  id_ = 0;
  fault_ = Success;
  streams_.clear();
  queue_.clear();
}

void Context::check_usable() const {
  require(id_ != 0, ContextIsDestroyed);
  require(fault_ == Success, fault_);
}

Handle Context::create_stream(Stream::Kind kind) {
  const Handle handle = new_handle();
  streams_[handle] = {handle, kind};
  return handle;
}

void Context::destroy_stream(Handle handle) {
  require(!is_default_stream(handle), InvalidHandle, "destroying a default stream");
  streams_.erase(handle);
}

Stream& Context::stream(Handle handle) {
  const auto found = streams_.find(handle == 0 ? legacy_stream : handle);
  require(found != streams_.end(), InvalidHandle, "the stream is not one of this context");
  return found->second;
}

bool Context::depends_on_capture(const Stream& stream) const {
  return stream.kind == Stream::Kind::Legacy &&
         std::ranges::any_of(streams_, [](const auto& entry) {
           return entry.second.capture && entry.second.kind == Stream::Kind::Blocking;
         });
}

void Context::forbid(Result result, const char* reason,
                     const std::function<bool(const Stream&)>& forbids) {
  bool is_allowed = true;
  for (auto& [handle, stream] : streams_) {
    if (!stream.capture || !forbids(stream)) continue;
    stream.capture->is_invalidated = true;
    is_allowed = false;
  }
  require(is_allowed, result, reason);
}

void Context::check_implicit_capture(const Stream& stream) {
  if (stream.kind == Stream::Kind::Legacy)
    forbid(CaptureImplicit, "using the legacy stream while a blocking stream is capturing",
           [](const Stream& other) { return other.kind == Stream::Kind::Blocking; });
}

Graph* Context::captured_graph(Handle graph) {
  for (auto& [handle, stream] : streams_)
    if (stream.capture && stream.capture->handle == graph) return &stream.capture->graph;
  return nullptr;
}

void Context::submit(Stream& stream, Work work) {
  check_implicit_capture(stream);
  if (stream.capture) {
    require(!stream.capture->is_invalidated, CaptureInvalidated);
    stream.capture->graph.nodes.push_back(std::move(work));
  } else {
    queue_.push_back({stream.handle, stream.kind, std::move(work)});
  }
}

void Context::run(const std::deque<Pending>& due) {
  try {
    for (const Pending& pending : due) pending.work.run();
  } catch (const Failure& failure) {
    fault_ = failure.result;
    throw;
  }
}

void Context::synchronise(Stream& stream) {
  check_implicit_capture(stream);
  forbid(CaptureUnsupported, "synchronising a stream that is capturing",
         [&](const Stream& other) { return &other == &stream; });
  // Going back in time, collect the streams that later work waits for.
  std::set<Handle> awaited = {stream.handle};
  std::set<Stream::Kind> kinds = {stream.kind};
  std::deque<Pending> due;
  std::deque<Pending> left;
  for (; !queue_.empty(); queue_.pop_back()) {
    Pending& pending = queue_.back();
    const bool is_due =
        awaited.contains(pending.stream) ||
        (pending.kind == Stream::Kind::Legacy && kinds.contains(Stream::Kind::Blocking)) ||
        (pending.kind == Stream::Kind::Blocking && kinds.contains(Stream::Kind::Legacy));
    if (is_due) {
      awaited.insert(pending.stream);
      kinds.insert(pending.kind);
    }
    (is_due ? due : left).push_front(std::move(pending));
  }
  queue_ = std::move(left);
  run(due);
}

void Context::synchronise() {
  forbid(CaptureUnsupported, "synchronising a context in which a stream is capturing",
         [](const Stream&) { return true; });
  run(std::exchange(queue_, {}));
}

}  // namespace stride0::stand_in
