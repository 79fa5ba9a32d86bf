#include "program/fusion/kernels.h"

#include <algorithm>
#include <ranges>

#include "graph/ir/kernel_key.h"
#include "program/shapes/ordering.h"

namespace stride0 {
namespace {

using runtime::StageKind;

class Kernels {
 public:
  Kernels(Program& program, Expressions& expressions)
      : program_(program), expressions_(expressions) {
    for (int i = 0; i < runtime::copy_kernel_count; ++i) index_of(Kernel::copy(1 << i));
  }

  runtime::Stage stage_for(const Draft& draft) {
    runtime::Stage stage{.kind = draft.kind, .domain = draft.domain, .reduced = draft.reduced};
    const auto [op, views] = draft.extract(expressions_);
    Kernel kernel = Kernel::of(draft.op.map.outputs.empty() ? op : draft.op);
    stage.combiner = draft.kind == StageKind::Reduce && op.order != RegionOp::InSequence
                         ? index_of(combiner_for(draft))
                         : -1;
    if ((draft.kind == StageKind::Copy ||
         (draft.kind == StageKind::Sort && op.kind == RegionOp::Map)) &&
        views.size() == 1 && kernel.inputs[0] != Element::I1)
      kernel = Kernel::copy(bytes_of(kernel.inputs[0]));
    // Control flow has the form of a copy, so that planning needs no other.
    if (runtime::is_control_flow(draft.kind)) kernel = Kernel::copy(1);
    kernel.routine = draft.routine;
    stage.kernel = index_of(kernel);
    stage.number = draft.number;
    if (draft.kind == StageKind::Verify) {
      stage.number = static_cast<int>(program_.messages.size());
      program_.messages.push_back(draft.message);
    }
    return with_operands(stage, views, draft.targets);
  }

  runtime::Stage stage_for(const GpuRegion& region) {
    const auto inner_ops = std::ranges::count(region.kernel.ops, false,
                                              [](const RegionOp& op) { return op.arrays.empty(); });
    return with_operands(
        {.kind = region.kernel.is_stencil() ? StageKind::Stencil : StageKind::Reduce,
         .kernel = index_of(region.kernel),
         .domain = region.domain,
         .reduced = region.reduced,
         .combiner = -1,
         .number = static_cast<int>(inner_ops)},
        region.reads, region.writes);
  }

 private:
  static runtime::Stage with_operands(runtime::Stage stage, const Registers& reads,
                                      const Registers& writes) {
    stage.read_count = static_cast<int>(reads.size());
    stage.write_count = static_cast<int>(writes.size());
    if (stage.read_count > runtime::max_inputs || stage.write_count > runtime::max_outputs)
      throw std::logic_error("a stage has too many operands");
    std::ranges::copy(reads, stage.reads);
    std::ranges::copy(writes, stage.writes);
    return stage;
  }

  /// It reduces partial results.
  Kernel combiner_for(const Draft& draft) {
    RegionOp op = draft.op.combiner();
    std::vector<Expression> parts;
    for (const Element type : op.results())
      parts.push_back(expressions_.load(type, static_cast<Register>(parts.size())));
    std::vector<Expression> starts = op.selects ? parts : draft.starts;
    // A chain starts from 0, which is no identity for -0.
    if (const Element type = op.body.inputs[0]; draft.op.order == RegionOp::InChains)
      starts = {expressions_.constant(type, {sign_mask(type)})};
    parts.insert(parts.end(), starts.begin(), starts.end());
    op.map = expressions_.extract(parts).first;
    return Kernel::of(op);
  }

  int index_of(const Kernel& kernel) {
    const auto [place, added] = indices_.emplace(kernel_key(kernel), program_.kernels.size());
    if (added) program_.kernels.push_back(kernel);
    return place->second;
  }

  Program& program_;
  Expressions& expressions_;
  std::map<std::string, int> indices_;
};

/// If the module is traced from some source, its own lines mean nothing to the user.
std::vector<SourceLine> lines_of(std::span<const Draft> drafts,
                                 const std::vector<Location>& locations, bool is_traced,
                                 const Expressions& expressions) {
  std::set<int> found;
  for (const Draft& draft : drafts) {
    // A map is stored for the node that needs it, which does none of its work.
    const bool is_a_map = draft.kind == StageKind::Map || draft.kind == StageKind::Copy;
    if (!is_a_map) found.insert(draft.location);
    if (is_a_map || expressions.measure(draft.roots).cost > 0)
      found.merge(expressions.locations(draft.roots));
  }
  std::set<SourceLine> lines;
  for (const int location : found)
    if (!is_traced || !locations[location].origin.empty()) lines.insert(locations[location].line());
  return {lines.begin(), lines.end()};
}

}  // namespace

void write_stages(const std::vector<Draft>& drafts, const std::vector<GpuRegion>& regions,
                  const std::vector<Location>& locations, Program& program, Assembler& code,
                  Expressions& expressions) {
  Kernels kernels(program, expressions);
  const bool is_traced = !std::ranges::all_of(locations, &std::string::empty, &Location::origin);
  Registers defined_before;
  const auto write = [&](const runtime::Stage& stage, std::span<const Draft> parts, Register guard,
                         const Registers& operands) {
    const Assembler::Guarded guarded(code, guard);
    program.stage_lines.push_back(lines_of(parts, locations, is_traced, expressions));
    program.stages.push_back(stage);
    defined_before.push_back(0);
    return code.emit(Opcode::Stage, operands, std::ssize(program.stages) - 1);
  };
  auto region = regions.begin();
  std::optional<Register> runs_apart;
  for (size_t i = 0; i < drafts.size(); ++i) {
    const Draft& draft = drafts[i];
    if (region != regions.end() && i == region->first) {
      Registers operands = region->boxes;
      operands.insert(operands.begin(), region->condition);
      runs_apart =
          write(kernels.stage_for(*region), {&draft, region->count}, draft.guard, operands);
    }
    write(kernels.stage_for(draft), {&draft, 1}, runs_apart.value_or(draft.guard),
          draft.parameters);
    if (runtime::is_control_flow(draft.kind)) defined_before.back() = draft.written_at;
    if (!runs_apart || i + 1 < region->first + region->count) continue;
    runs_apart.reset();
    ++region;
  }
  order_instructions(program, defined_before);
}

}  // namespace stride0
