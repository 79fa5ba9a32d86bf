#include "program/loops/forwarding.h"

#include <algorithm>

#include "program/loops/nests.h"

namespace stride0 {
namespace {

using runtime::StageKind;

/// A map looks for its reader among so many after it.
constexpr size_t horizon = 16;

/// What `view` makes of `place`, made of `other` instead.
Register rebased(Assembler& code, Register view, Register place, Register other) {
  if (view == place) return other;
  Registers operands = code.operands_of(view);
  operands[0] = rebased(code, operands[0], place, other);
  if (code.opcode_of(view) == Opcode::Stored) return operands[0];
  return code.emit(code.opcode_of(view), operands, code.attribute_of(view));
}

/// The last lanes of a row overlap the others, and those of a strided one are loaded one by one.
bool gathers_twice(const NestDraft& nest, Assembler& code) {
  const auto is_strided = [&](const AffineView& operand) {
    const std::optional<int64_t> stride = code.value_of(operand.strides[0]);
    return stride != 0 && stride != 1;
  };
  return nest.kernel.lead().order == RegionOp::InLanes && !code.value_of(nest.extents[0]) &&
         std::ranges::any_of(nest.operands, is_strided);
}

std::optional<Draft> joined(const Draft& map, const Draft& reader, Assembler& code,
                            Expressions& expressions) {
  const Register place = map.targets[0];
  const Assembler::Guarded guarded(code, reader.guard);
  if ((!reader.op.reduces() && reader.kind != StageKind::Scatter) ||
      (map.guard != always && map.guard != reader.guard) || meet(map.reads, reader.writes) ||
      code.count(map.domain) != code.count(reader.domain))
    return std::nullopt;
  const auto forwarded = [&](Element type, Register view) {
    if (code.memory_of(view) != place) return expressions.load(type, view);
    return expressions.map_loads(map.roots[0], [&](Element own, Register source) {
      return expressions.load(own, rebased(code, view, place, source));
    });
  };
  const auto [op, views] = reader.extract(expressions);
  for (size_t i = 0; i < views.size(); ++i)
    if (code.memory_of(views[i]) == place &&
        (Kernel::of(op).is_table(i) || op.map.inputs[i] != expressions.element(map.roots[0])))
      return std::nullopt;

  Draft both = reader;
  for (auto* const side : {&both.roots, &both.starts})
    for (Expression& root : *side) root = expressions.map_loads(root, forwarded);
  both.find_memories(code, expressions);
  both.parts = reader.parts.empty() ? std::vector{reader} : reader.parts;
  both.parts.insert(both.parts.begin(), map);
  const std::optional<InlineStage> stage = inline_stage(both, code, expressions);
  return stage && !gathers_twice(stage->nests[0], code) ? std::optional(both) : std::nullopt;
}

}  // namespace

void forward_look_ups(std::vector<Draft>& drafts, Assembler& code, Expressions& expressions) {
  std::map<Register, int> uses;
  for (const Draft& draft : drafts)
    for (const auto* const memories : {&draft.reads, &draft.writes})
      for (const Register memory : *memories) ++uses[memory];

  std::vector<Draft> all;
  int depth = 0;
  for (size_t i = 0; i < drafts.size(); ++i) {
    const Draft& map = drafts[i];
    depth += map.kind == StageKind::Enter ? 1 : (map.kind == StageKind::Repeat ? -1 : 0);
    std::optional<Draft> both;
    if (depth > 0 && map.kind == StageKind::Map && map.op.kind == RegionOp::Map &&
        map.targets.size() == 1 && code.opcode_of(map.targets[0]) == Opcode::ScratchView &&
        uses[map.targets[0]] == 2 && code.value_of(code.count(map.domain)) != 1 &&
        expressions.measure(map.roots).looks_up) {
      const auto ahead =
          std::span(drafts).subspan(i + 1).first(std::min(horizon, drafts.size() - i - 1));
      const auto next =
          std::ranges::find_if(ahead, [&](const Draft& own) { return own.clashes_with(map); });
      if (next != ahead.end() && next->reads.contains(map.targets[0]))
        both = joined(map, *next, code, expressions);
      if (both) *next = *both;
    }
    if (!both) all.push_back(std::move(drafts[i]));
  }
  drafts = std::move(all);
}

}  // namespace stride0
