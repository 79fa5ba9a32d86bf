#include "program/loops/memories.h"

#include <algorithm>
#include <numeric>

#include "program/shapes/affine_views.h"

namespace stride0 {
namespace {

constexpr int64_t largest_on_the_stack = 1 << 10;
/// A call must fit a stack of 64 KiB, and a segment's kernels need most of that.
constexpr int64_t most_stack_bytes = 8 << 10;
constexpr int64_t largest_swapped_on_the_stack = most_stack_bytes / 4 / runtime::most_swaps;

}  // namespace

Routine::Term RoutineMemories::term(Register scalar) {
  if (scalar == always) return {1};
  if (const std::optional<int64_t> value = code_.value_of(scalar)) return {*value};
  const auto number = std::ranges::find(parameters_, scalar) - parameters_.begin();
  if (number == std::ssize(parameters_)) parameters_.push_back(scalar);
  return {number, true};
}

int RoutineMemories::use(Register memory, Register guard) {
  if (code_.opcode_of(memory) == Opcode::CounterView) return -1;
  const auto [place, is_new] = numbers_.emplace(memory, uses_.size());
  if (is_new) uses_.push_back({memory});
  uses_[place->second].guards.insert(guard);
  return place->second;
}

std::optional<int> RoutineMemories::number_of(Register memory) const {
  const auto found = numbers_.find(memory);
  return found != numbers_.end() ? std::optional(found->second) : std::nullopt;
}

Register RoutineMemories::whole_view(Register memory) {
  const Assembler::Guarded unguarded(code_, always);
  return code_.opcode_of(memory) == Opcode::ArgumentView ? code_.emit(Opcode::Plain, {memory}, 1)
                                                         : memory;
}

int64_t RoutineMemories::bytes_in(Register memory) {
  const Assembler::Guarded guarded(code_, code_.guard_of(memory));
  const int64_t attribute = code_.attribute_of(memory);
  int64_t bytes = sizeof(int64_t);
  switch (code_.opcode_of(memory)) {
    case Opcode::ArgumentView:
      bytes = bytes_of(program_.signature.arguments[attribute].element);
      break;
    case Opcode::ResultView: bytes = bytes_of(program_.signature.results[attribute].element); break;
    case Opcode::ConstantView: bytes = code_.value_of(code_.operands_of(memory)[1]).value(); break;
    case Opcode::ScratchView: bytes = attribute; break;
    default: break;
  }
  const std::optional<AffineView> view = affine_view(code_, whole_view(memory));
  if (!view) return INT64_MAX;
  for (size_t axis = 0; axis < view->extents.size(); ++axis) {
    const int64_t extent = code_.value_of(view->extents[axis]).value_or(0);
    if (extent == 0 || !code_.value_of(view->strides[axis]) ||
        __builtin_mul_overflow(bytes, extent, &bytes))
      return INT64_MAX;
  }
  return bytes;
}

bool RoutineMemories::is_small(Register memory) { return bytes_in(memory) <= largest_on_the_stack; }

bool RoutineMemories::pair(Register a, Register b) {
  const bool are_small = bytes_in(a) == bytes_in(b) && bytes_in(a) <= largest_swapped_on_the_stack;
  for (const Register memory : {a, b}) uses_[numbers_.at(memory)].is_on_the_stack = are_small;
  return are_small;
}

std::vector<RoutineMemories::Binding> RoutineMemories::settle(
    const std::set<Register>& written, const std::set<Register>& shared,
    std::vector<Routine::Memory>& memories) {
  std::vector<std::pair<int64_t, size_t>> by_size;
  by_size.reserve(uses_.size());
  for (size_t i = 0; i < uses_.size(); ++i) by_size.emplace_back(bytes_in(uses_[i].memory), i);
  std::ranges::sort(by_size);

  memories.resize(uses_.size());
  std::vector<Binding> bindings;
  int64_t stack_bytes = 0;
  int addresses = 0;
  for (const auto& [bytes, i] : by_size) {
    auto [view, guards, is_on_the_stack] = uses_[i];
    Routine::Memory& memory = memories[i];
    const Opcode kind = code_.opcode_of(view);
    if (kind == Opcode::ConstantView && bytes <= largest_on_the_stack && !program_.knobs.for_gpu) {
      memory.contents = program_.constants.substr(code_.attribute_of(view), bytes);
      continue;
    }
    memory.is_written = written.contains(view);
    if (is_on_the_stack.value_or(bytes <= largest_on_the_stack &&
                                 stack_bytes + bytes <= most_stack_bytes)) {
      stack_bytes += memory.stack_bytes = bytes;
      if (kind == Opcode::ScratchView && !shared.contains(view)) continue;
      guards = {code_.guard_of(view)};
      memory.exists = term(code_.guard_of(view));
    }
    memory.address = addresses++;
    if (guards.contains(always)) guards = {always};
    for (const Register guard : guards)
      bindings.push_back({whole_view(view), guard, memory.address, memory.is_written});
  }
  return bindings;
}

}  // namespace stride0
