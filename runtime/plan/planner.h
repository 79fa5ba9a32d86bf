// The state that the phases of make_plan share. A refusal leaves by longjmp, since the runtime has
// no exceptions; so nothing in them may need a destructor.
#pragma once

#include <algorithm>
#include <csetjmp>
#include <cstring>

#include "runtime/plan/plan.h"

namespace stride0::runtime {

struct Planner {
  const Request& request;
  Arena& kept;
  Arena& temporary;
  Plan& plan;
  Step** next_step;  // the link at which a new step goes in
  const stride0_processor& processor;
  int stage;  // that new steps are for
  std::span<Memory> tensor_memory;
  std::jmp_buf refusal;

  [[noreturn]] void stop(Status status) { std::longjmp(refusal, status); }

  /// Zeroed, and gone when the plan is made.
  template <typename T>
  std::span<T> make(int64_t count) {
    return allocate<T>(temporary, count);
  }
  /// Zeroed, and part of the plan.
  template <typename T>
  std::span<T> keep(int64_t count) {
    return allocate<T>(kept, count);
  }
  List keep_copy(List values) {
    const auto copy = keep<int64_t>(std::ssize(values));
    std::ranges::copy(values, copy.begin());
    return copy;
  }

  Step& new_step(StageKind kind, int kernel) {
    return keep<Step>(1)[0] = {.kind = kind,
                               .stage = stage,
                               .kernel_index = kernel,
                               .kernel = &request.function->kernels[kernel],
                               .processor = &processor};
  }
  void insert(Step& step) {
    step.next = *next_step;
    *next_step = &step;
    next_step = &step.next;
  }

 private:
  template <typename T>
  std::span<T> allocate(Arena& arena, int64_t count) {
    // NOLINTNEXTLINE(bugprone-sizeof-expression): T may be a pointer
    const size_t bytes = std::min(count, int64_t{1} << 48) * sizeof(T);
    void* memory = arena.allocate(bytes);
    if (memory == nullptr) stop(fail(OutOfMemory, "out of memory while planning the call"));
    std::memset(memory, 0, bytes);
    return {static_cast<T*>(memory), static_cast<size_t>(count)};
  }
};

}  // namespace stride0::runtime
