// The state that the parts of make_plan share. A refusal leaves by longjmp, since the runtime has
// no exceptions; so nothing here may need a destructor.
#pragma once

#include <algorithm>
#include <csetjmp>
#include <cstring>

#include "runtime/plan.h"

namespace stride0::runtime {

/// Part of an axis. Repeating or tiling a tensor gives an axis of several factors.
struct Factor {
  int64_t extent;
  int64_t stride;  // in bytes
  int axis;
};

struct View {
  int source;
  int bytes;      // of an element
  int component;  // bytes of its real part
  int64_t offset;
  List shape;
  int64_t count;
  std::span<Factor> factors;  // outermost first; none has extent 1; none at all if count is 0
  List list;                  // of a ListView that has not been uploaded
};

struct Planner {
  const Request& request;
  Arena& arena;
  Plan& plan;
  Step** next_step;
  struct Gap {
    Gap* next;
    int64_t offset;
    int64_t bytes;
  }* free_scratch;
  std::jmp_buf refusal;

  [[noreturn]] void stop(Status status) { std::longjmp(refusal, status); }

  /// Zeroed.
  template <typename T>
  std::span<T> make(int64_t count) {
    // NOLINTNEXTLINE(bugprone-sizeof-expression): T may be a pointer
    const size_t bytes = std::min(count, int64_t{1} << 48) * sizeof(T);
    void* memory = arena.allocate(bytes);
    if (memory == nullptr) stop(fail(OutOfMemory, "out of memory while planning the call"));
    std::memset(memory, 0, bytes);
    return {static_cast<T*>(memory), static_cast<size_t>(count)};
  }
  template <typename T>
  T& make() {
    return make<T>(1)[0];
  }
};

// views.cpp
View dense_view(Planner& planner, int source, int64_t offset, int bytes, List shape);
View tensor_view(Planner& planner, int index);
View scratch_view(Planner& planner, int bytes, List shape);
void release_scratch(Planner& planner, const View& view);
View component_view(View view, int part);
View broadcast_view(Planner& planner, const View& view, List shape, const List* axes);
View reshape_view(Planner& planner, const View& view, List shape);
View slice_view(Planner& planner, View view, List starts, List shape, List steps);
View gather_view(Planner& planner, View view, List indices, List batch, List axes, List sizes);
bool is_dense(const View& view);
/// Plans a copy into scratch: the way out when an op cannot be said with strides.
View densify(Planner& planner, const View& view);
/// The byte offset of the element with this row-major index.
int64_t offset_of(const View& view, int64_t index);

// nest.cpp
void add_stage(Planner& planner, int kernel, std::span<View> operands);
void add_copy(Planner& planner, const View& from, const View& to);

// dispatch.cpp
void choose_launch(Planner& planner, Step& step);

// tensors.cpp
void check_tensor(Planner& planner, int index);
void check_result(Planner& planner, int index, List shape);

}  // namespace stride0::runtime
