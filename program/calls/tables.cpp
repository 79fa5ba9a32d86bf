#include "program/calls/tables.h"

#include "program/calls/calls.h"

namespace stride0 {
namespace {

runtime::ReductionOrder order_of(const Kernel& kernel) {
  if (!kernel.reduces()) return runtime::ReductionOrder::None;
  if (kernel.lead().order == RegionOp::InChains) return runtime::ReductionOrder::Chains;
  if (!kernel.lead().is_divisible()) return runtime::ReductionOrder::Sequence;
  return kernel.lead().order == RegionOp::InLanes ? runtime::ReductionOrder::Lanes
                                                  : runtime::ReductionOrder::Runs;
}

/// Where the order does not show, long chains are quickest.
runtime::ReductionOrder tile_order_of(const Kernel& kernel) {
  if (kernel.ops.size() > 1 && kernel.lead().order == RegionOp::InChains)
    return runtime::ReductionOrder::Chains;
  if (!kernel.suits_tiles()) return runtime::ReductionOrder::None;
  return kernel.lead().rounds() ? order_of(kernel) : runtime::ReductionOrder::Chains;
}

}  // namespace

Tables::Tables(const Program& program) {
  const Signature& signature = program.signature;
  const auto add_parameter = [&](const TensorType& type, bool gives_extents) {
    parameters_.push_back({info(type.element).dlpack_code, dlpack_bits(type.element),
                           type.extents ? static_cast<int>(type.extents->size()) : -1,
                           gives_extents ? 1 : 0});
  };
  for (size_t i = 0; i < signature.arguments.size(); ++i)
    add_parameter(signature.arguments[i], program.gives_extents[i]);
  for (const TensorType& result : signature.results) add_parameter(result, false);
  for (const Instruction& instruction : program.instructions) {
    instructions_.push_back({instruction.opcode, instruction.guard, static_cast<int>(pool_.size()),
                             static_cast<int>(instruction.operands.size()), instruction.attribute});
    pool_.insert(pool_.end(), instruction.operands.begin(), instruction.operands.end());
  }
  for (const std::string& message : program.messages) messages_.push_back(message.c_str());
  for (const Kernel& kernel : program.kernels) {
    kernels_.push_back({.inputs = static_cast<int>(kernel.inputs.size()),
                        .outputs = static_cast<int>(kernel.results().size()),
                        .cost = kernel.cost(),
                        .counts = kernel.counts(),
                        .needs_statements = kernel.needs_statements(),
                        .order = order_of(kernel),
                        .tile_order = tile_order_of(kernel)});
  }
  const bool on_a_cpu = program.device == nullptr;
  function_ = {
      .name = signature.name.c_str(),
      .id = program.id.c_str(),
      .serial = next_serial(),
      .device = program.device,
      .solver = on_a_cpu && program.has(runtime::StageKind::Solve) ? &stride0_solves : nullptr,
      .sorter = on_a_cpu && program.has(runtime::StageKind::Sort) ? &stride0_sorts : nullptr,
      .arguments = static_cast<int>(signature.arguments.size()),
      .results = static_cast<int>(signature.results.size()),
      .parameters = parameters_.data(),
      .instructions = instructions_.data(),
      .instruction_count = static_cast<int>(instructions_.size()),
      .pool = pool_.data(),
      .stages = program.stages.data(),
      .messages = messages_.data(),
      .constants = program.constants.data(),
      .constant_bytes = std::ssize(program.constants),
      .kernels = kernels_.data(),
      .kernel_count = static_cast<int>(kernels_.size()),
      .regions = {program.knobs.inner, program.knobs.block_kib},
      .processors = program.processors.data(),
      .processor_count = static_cast<int>(program.processors.size())};
}

void Tables::set_variants(size_t kernel, std::span<const stride0_variant> variants) {
  kernels_[kernel].variants = variants.data();
  kernels_[kernel].variant_count = static_cast<int>(variants.size());
}

}  // namespace stride0
