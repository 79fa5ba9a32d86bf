#include "runtime/plan/table_step.h"

namespace stride0::runtime {
namespace {

Operand table_of(const View& view, int parts, int rank, int64_t* strides) {
  Operand table{view.memory, view.bytes / parts, view.offset, strides};
  table.spread.high = view.bytes - table.bytes;
  for (const Factor& factor : view.factors) {
    if (factor.axis < rank) {
      strides[0] = factor.stride;
    } else {
      (factor.stride < 0 ? table.spread.low : table.spread.high) +=
          factor.stride * (factor.extent - 1);
    }
  }
  return table;
}

Step& make_step(Planner& planner, const Stage& stage, std::span<const View> views,
                std::span<const int> parts) {
  const int rank = parts.empty() ? 0 : 1;
  stride0_kernel& kernel = planner.keep<stride0_kernel>(1)[0] =
      planner.request.function->kernels[stage.kernel];
  kernel.inputs = stage.read_count;
  kernel.outputs = stage.write_count;
  Step& step = planner.new_step(stage.kind, stage.kernel);
  step.kernel = &kernel;
  step.rank = 1;
  step.elements = views.back().count;
  step.extents = planner.keep<int64_t>(max_kernel_rank).data();
  std::fill_n(step.extents, max_kernel_rank, 1);
  if (rank > 0) step.extents[0] = views.back().shape[0];
  step.operands = planner.keep<Operand>(std::ssize(views)).data();
  for (size_t i = 0; i < views.size(); ++i) {
    step.operands[i] = table_of(views[i], rank > 0 ? parts[i] : 1, rank,
                                planner.keep<int64_t>(max_kernel_rank).data());
    if (views[i].memory->kind == Memory::Tensor)
      planner.plan.tensors[views[i].memory->tensor].used = true;
  }
  return step;
}

}  // namespace

Step& step_of_tables(Planner& planner, const Stage& stage, std::span<const View> views,
                     std::span<const int> parts) {
  return make_step(planner, stage, views, parts);
}

Step& step_of_whole_tables(Planner& planner, const Stage& stage, std::span<const View> views) {
  return make_step(planner, stage, views, {});
}

}  // namespace stride0::runtime
