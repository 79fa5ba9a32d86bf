#include "schedules/families/gpu/routine/memories.h"

#include <bit>

namespace stride0 {
namespace {

constexpr int64_t largest_private = 128;
constexpr int64_t most_tiny_results = 16;
/// In the units of Kernel::cost.
constexpr int64_t most_tiny_cost = 600;

/// At most `limit`, which is also what an unknown extent counts as.
int64_t positions_of(std::span<const Routine::Term> extents, int64_t limit) {
  int64_t count = 1;
  for (const Routine::Term extent : extents)
    count = std::min(count * std::min(extent.constant().value_or(limit), limit), limit);
  return count;
}

std::span<const Routine::Term> kept_extents(const Routine::Nest& nest) {
  return std::span(nest.extents).subspan(nest.kernel.reduces() ? 1 : 0);
}

}  // namespace

bool BlockPlan::is_tiny(const Routine::Nest& nest) {
  const int64_t positions = positions_of(nest.extents, most_tiny_cost + 1);
  return positions <= 1 || (positions_of(kept_extents(nest), most_tiny_cost) <= most_tiny_results &&
                            !takes_warps(nest) && !nest.kernel.loops() &&
                            positions * std::max(nest.kernel.cost(), 1) <= most_tiny_cost);
}

bool BlockPlan::takes_warps(const Routine::Nest& nest) {
  return nest.kernel.lead().order == RegionOp::InLanes &&
         nest.extents[0].constant().value_or(INT64_MAX) > runtime::warp_threads;
}

BlockPlan::BlockPlan(const Routine& routine, int64_t most_threads) {
  int64_t wanted = 1;
  for (const Routine::Nest& nest : routine.nests)
    if (!is_tiny(nest))
      wanted = std::max(wanted, positions_of(kept_extents(nest), most_threads) *
                                    (takes_warps(nest) ? runtime::warp_threads : 1));
  threads = static_cast<int>(std::bit_ceil(uint64_t(std::min(wanted, most_threads))));

  for (const Routine::Memory& memory : routine.memories)
    is_private.push_back(memory.stack_bytes > 0 &&
                         (threads == 1 || memory.stack_bytes <= largest_private));
  for (bool has_changed = threads > 1; has_changed;) {
    has_changed = false;
    for (const Routine::Nest& nest : routine.nests) {
      const auto outputs = std::span(nest.operands).subspan(nest.kernel.inputs.size());
      const auto count = std::ranges::count_if(
          outputs, [&](const Routine::Access& output) { return is_private[output.memory]; });
      if (count == 0 || (count == std::ssize(outputs) && is_tiny(nest))) continue;
      for (const Routine::Access& output : outputs) is_private[output.memory] = false;
      has_changed = true;
    }
  }
}

BlockMemories::BlockMemories(GridCode& code, const Routine& routine, const BlockPlan& plan)
    : code_(code),
      routine_(routine),
      plan_(plan),
      parameters_(routine.parameter_count),
      element_bytes_(routine.memories.size(), 1) {
  for (const Routine::Nest& nest : routine.nests)
    for (size_t i = 0; const Element type : nest.kernel.operands())
      if (const int memory = nest.operands[i++].memory; memory >= 0)
        element_bytes_[memory] = bytes_of(type);
  for (size_t i = 0; i < routine.memories.size(); ++i) {
    const auto bytes = static_cast<int>(routine.memories[i].stack_bytes);
    private_buffers_.push_back(plan.is_private[i] ? code.allocate(Halide::UInt(64), (bytes + 7) / 8)
                                                  : "");
    shared_places_.push_back(code.reserve(plan.is_private[i] ? 0 : bytes));
  }
}

Expr BlockMemories::value_of(Routine::Term term) {
  return term.is_parameter ? code_.word(term.value, Halide::Int(64)) : index_of(term.value);
}

std::pair<std::string, Expr> BlockMemories::locate(int memory, int bytes, const Expr& index,
                                                   bool is_the_copy) {
  if (!is_the_copy) {
    const Expr distance =
        code_.word(parameters_ + routine_.memories[memory].address, Halide::Int(64));
    return {GridCode::work_buffer, (distance >> std::countr_zero(unsigned(bytes))) + index};
  }
  const Expr near = Halide::cast<int32_t>(index);
  if (plan_.is_private[memory]) return {private_buffers_[memory], near};
  return {GridCode::shared_buffer, near + shared_places_[memory] / bytes};
}

/// Always as integers, since OpenCL's compiler takes accesses of other types not to meet.
Expr BlockMemories::load(int memory, Halide::Type type, const Expr& index) {
  if (memory < 0) return code_.let(Halide::cast(type, index));
  const auto [buffer, place] =
      locate(memory, type.bytes(), index, routine_.memories[memory].stack_bytes > 0);
  return code_.let(
      Halide::reinterpret(type, Statements::load(Halide::UInt(type.bits()), buffer, place, 1)));
}

void BlockMemories::store(int memory, const Expr& index, const Expr& value) {
  const auto [buffer, place] =
      locate(memory, value.type().bytes(), index, routine_.memories[memory].stack_bytes > 0);
  code_.store(buffer, place, Halide::reinterpret(Halide::UInt(value.type().bits()), value));
}

void BlockMemories::copy(bool inwards) {
  if (!inwards) settle();
  for (int i = 0; i < std::ssize(routine_.memories); ++i) {
    const Routine::Memory& memory = routine_.memories[i];
    if (memory.stack_bytes == 0 || memory.address < 0 || (!inwards && !memory.is_written)) continue;
    const int bytes = element_bytes_[i];
    const auto count = static_cast<int>(memory.stack_bytes / bytes);
    const auto move = [&](const Expr& index) {
      const auto [from, source] = locate(i, bytes, index, !inwards);
      const auto [to, target] = locate(i, bytes, index, inwards);
      code_.store(to, target, Statements::load(Halide::UInt(8 * bytes), from, source, 1));
    };
    const Expr exists = value_of(memory.exists) != 0;
    if (plan_.is_private[i] && memory.stack_bytes <= largest_private) {
      code_.when(inwards ? exists : exists && GridCode::thread() == 0, [&] {
        for (int index = 0; index < count; ++index) move(index_of(index));
      });
    } else {
      code_.loop(
          select(exists, (word_of(count + plan_.threads - 1) - GridCode::thread()) / plan_.threads,
                 word_of(0)),
          [&](const Expr& turn) { move(turn * plan_.threads + as_index(GridCode::thread())); });
    }
  }
  if (inwards && plan_.threads > 1) code_.barrier();
}

void BlockMemories::prepare(const Touched& next) {
  const auto meet = [](const std::set<int>& a, const std::set<int>& b) {
    return std::ranges::any_of(a, [&](int memory) { return b.contains(memory); });
  };
  if (meet(next.read, touched.written) || meet(next.written, touched.written) ||
      meet(next.written, touched.read))
    settle();
  const auto matters = [&](int memory) {
    return memory >= 0 && !plan_.is_private[memory] && routine_.memories[memory].is_written;
  };
  std::ranges::copy_if(next.read, std::inserter(touched.read, touched.read.end()), matters);
  std::ranges::copy_if(next.written, std::inserter(touched.written, touched.written.end()),
                       matters);
}

void BlockMemories::settle() {
  if (plan_.threads > 1 && !(touched.read.empty() && touched.written.empty())) code_.barrier();
  touched = {};
}

}  // namespace stride0
