#include "generators/kernel_generator.h"

#include "generators/build.h"
#include "importer/module.h"
#include "lowering/emit/funcs.h"
#include "schedules/gpu_pipeline.h"
#include "schedules/passes.h"
#include "schedules/untuned.h"
#include "support/error.h"

namespace stride0 {
namespace {

using Halide::Expr;

/// Tells Halide what the layout promises about one operand.
void constrain(Halide::OutputImageParam buffer, Access access, const Layout& layout,
               int zero_mins) {
  for (int axis = 0; axis < zero_mins; ++axis) buffer.dim(axis).set_min(0);
  Expr stride;
  if (const int fixed = fixed_stride(access.along).value_or(0); fixed != 0) stride = fixed;
  // Interleaved outputs are dense only as one buffer.
  const bool joined = access.along == Along::Interleaved && layout.path == runtime::Interleaving;
  if (joined || access.along == Along::DenseOrExpands || layout.path == runtime::Blocks) stride = 1;
  buffer.dim(0).set_stride(stride);
  if (access.along == Along::Transposed) buffer.dim(1).set_stride(1);
  if (access.across == Across::Packed)
    buffer.dim(1).set_stride(access.along == Along::Expands ? 1 : layout.inner);
}

std::vector<Indexing> indexing_of(Access access, const Layout& layout, bool counts) {
  std::vector<Indexing> indexing(
      layout.rank, access.along == Along::DenseOrExpands ? Indexing::Clamped : Indexing::Plain);
  if (access.along == Along::Expands) indexing[0] = Indexing::Omitted;
  if (access.across == Across::Repeats)
    indexing[access.along == Along::Transposed ? 2 : 1] = Indexing::Omitted;
  if (counts) indexing.back() = Indexing::Omitted;
  return indexing;
}

}  // namespace

template <typename Derived>
void VariantGenerator<Derived>::declare(const Kernel& kernel, const Variant& variant) {
  kernel_ = kernel;
  variant_ = variant;
  const int rank = variant.layout.rank;
  for (const Element input : kernel.inputs)
    inputs_.push_back(this->template add_input<Halide::Buffer<>>(str("input", inputs_.size()),
                                                                 storage_of(input), rank));
  std::vector<Halide::Type> types;
  types.reserve(kernel.map().outputs.size());
  for (const int output : kernel.map().outputs)
    types.push_back(storage_of(kernel.map().scalars[output].element));
  if (variant.layout.path == runtime::Interleaving) types.resize(1);
  output_ = this->template add_output<Halide::Buffer<>>("output", types, rank);
}

template <typename Derived>
void VariantGenerator<Derived>::define() {
  const Layout& layout = variant_.layout;
  const Halide::Target target = this->get_target();
  std::vector<InputBuffer> buffers;
  for (size_t i = 0; i < inputs_.size(); ++i) {
    buffers.push_back({*inputs_[i], indexing_of(layout.access[i], layout, kernel_.counts())});
    constrain(buffers.back().buffer, layout.access[i], layout, layout.rank);
  }
  const bool interleave = layout.path == runtime::Interleaving;
  KernelFuncs funcs = make_funcs(kernel_, buffers, layout.rank, interleave, target);
  if (target.has_gpu_feature()) {
    schedule_gpu_pipeline(funcs, layout);
  } else {
    static_cast<const MapFamily&>(family_named(variant_.schedule.family))
        .apply(funcs, variant_.schedule, layout);
  }
  *output_ = funcs.output;

  std::vector<Halide::OutputImageParam> outputs = funcs.output.output_buffers();
  // Later outputs take their bounds from the first.
  const int zero_mins = layout.rank - (kernel_.counts() ? 1 : 0);
  for (size_t i = 0; i < outputs.size(); ++i)
    constrain(outputs[i], layout.access[inputs_.size() + i], layout, i == 0 ? zero_mins : 0);
  const int turns = interleave ? static_cast<int>(kernel_.map().outputs.size()) : 1;
  if (layout.inner != 0) outputs[0].dim(0).set_extent(layout.inner * turns);
  if (layout.inner != 0) funcs.output.bound(funcs.axes[0], 0, layout.inner * turns);
  Halide::Pipeline pipeline = this->get_pipeline();
  add_lowering_passes(pipeline, target);
}

template class VariantGenerator<KernelGenerator>;
template class VariantGenerator<ModuleGenerator>;

void ModuleGenerator::configure() {
  const Program program =
      lower(Module::read(module.value()).import(function.value()), {.store = FusionKnobs::Never});
  const stride0::Target own = stride0::Target::parse(get_target().to_string());
  const std::vector<Nest> nests =
      nests_of(Tables(program).function(), parse_shapes(shapes.value()), own.is_gpu());
  if (nests.size() != 1)
    refuse(program.location.say(
        str("a generator builds one loop nest, and these shapes need ", nests.size())));
  if (program.kernels[nests[0].kernel].reduces())
    refuse(program.location.say(
        "a generator builds an elementwise loop nest, and this is a reduction"));
  const auto steers = [](const runtime::Stage& stage) {
    return runtime::is_control_flow(stage.kind);
  };
  if (program.kernels[nests[0].kernel].needs_statements() ||
      std::ranges::any_of(program.stages, steers))
    refuse(program.location.say(
        "a generator builds an elementwise loop nest, and this looks up, scatters or loops"));
  Problem problem{program.kernels[nests[0].kernel], nests[0].pattern, own};
  problem.pattern.is_stencil = false;  // whose family is no pipeline
  std::string text = knobs.value();
  std::ranges::replace(text, ',', ' ');
  std::ranges::replace(text, ':', '=');
  std::vector<Schedule> untuned = usual_schedules(problem, false);
  // On a GPU, `grid` follows the family that suits the pattern best.
  if (own.is_gpu() && untuned.front().family != "grid") untuned.resize(1);
  std::optional<Schedule> schedule = text.empty() ? untuned.back() : forced_schedule(problem, text);
  if (!schedule)
    refuse("the schedule '", text, "' does not suit the pattern ", problem.pattern.text());
  if (!own.is_gpu() && dynamic_cast<const MapFamily*>(&family_named(schedule->family)) == nullptr)
    refuse("the family '", schedule->family, "' is not a Halide pipeline; use `stride0 compile`");
  if (own.is_gpu()) {
    schedule->vector = 1;
    schedule->flat = 0;
  }
  Variant variant = Variant::make(problem, *schedule);
  if (problem.kernel.counts()) variant.layout.rank = std::max(variant.layout.rank, 2);
  declare(problem.kernel, variant);
}

}  // namespace stride0
