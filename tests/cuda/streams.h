// Contexts, streams and capture. Work waits in a queue until something synchronises with it, so a
// program that relies on its having happened goes wrong every time.
#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <thread>
#include <vector>

#include "tests/cuda/failure.h"

namespace stride0::stand_in {

/// The driver's opaque pointers. None is used twice, so a stale one is always noticed.
using Handle = uint64_t;
Handle new_handle();

struct Work {
  /// Numbered as the nodes of a graph are.
  enum class Kind : uint8_t { Kernel = 0, Copy = 1, Fill = 2, Allocate = 10, Free = 11 };
  Kind kind;
  std::function<void()> run;
};
struct Graph {
  std::vector<Work> nodes;
  /// The user objects that it keeps alive, as its instances and their launches do.
  std::vector<std::shared_ptr<void>> objects;
};

enum class CaptureMode : uint8_t { Global, ThreadLocal, Relaxed };

struct Capture {
  CaptureMode mode;
  std::thread::id thread = std::this_thread::get_id();
  bool is_invalidated = false;
  Handle handle = new_handle();  // of its graph
  Graph graph;
};

struct Stream {
  /// The legacy stream and the blocking ones wait for each other.
  enum class Kind : uint8_t { Legacy, Blocking, NonBlocking };
  Handle handle;
  Kind kind;
  std::optional<Capture> capture;
};

/// A device's primary context.
class Context {
 public:
  explicit Context(int device) : device_(device) {}

  [[nodiscard]] int device() const { return device_; }
  /// Zero while it is destroyed.
  [[nodiscard]] uint64_t id() const { return id_; }
  void retain();
  /// True if that was the last user.
  bool release();
  void destroy();
  /// Fails if it is destroyed, or has had a fault.
  void check_usable() const;

  Handle create_stream(Stream::Kind kind);
  void destroy_stream(Handle handle);
  [[nodiscard]] bool owns_stream(Handle handle) const { return streams_.contains(handle); }
  Stream& stream(Handle handle);
  /// Null unless a stream is capturing it.
  Graph* captured_graph(Handle graph);
  static bool is_default_stream(Handle handle) { return handle <= per_thread_stream; }

  void submit(Stream& stream, Work work);
  void synchronise(Stream& stream);
  void synchronise();

  /// True if using `stream` would make it wait for a stream that is capturing.
  [[nodiscard]] bool depends_on_capture(const Stream& stream) const;
  /// Invalidates the captures that `forbids` picks, and fails if there are any.
  void forbid(Result result, const char* reason, const std::function<bool(const Stream&)>& forbids);

 private:
  static constexpr Handle legacy_stream = 1;
  static constexpr Handle per_thread_stream = 2;

  struct Pending {
    Handle stream;
    Stream::Kind kind;
    Work work;
  };

  void check_implicit_capture(const Stream& stream);
  void run(const std::deque<Pending>& due);

  int device_;
  int users_ = 0;
  uint64_t id_ = 0;
  Result fault_ = Success;
  std::map<Handle, Stream> streams_;
  std::deque<Pending> queue_;
};

}  // namespace stride0::stand_in
