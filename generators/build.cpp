#include "generators/build.h"

#include <algorithm>
#include <bit>
#include <climits>
#include <set>

#include "runtime/abi/reduction_order.h"
#include "runtime/gpu/grid_call.h"
#include "runtime/plan/launch.h"
#include "schedules/traits.h"
#include "schedules/untuned.h"
#include "support/error.h"
#include "support/system.h"

namespace stride0 {
namespace {

/// Costly kernels get fewer variants, so that a function's compile time stays bounded.
constexpr int most_total_cost = 1200;
/// Planning a call takes time in step with the program, so a long one gets fewer sample shapes.
constexpr size_t most_sampling_effort = 2'000'000;
constexpr size_t effort_for_a_variant = 100'000;
/// Patterns that share their variants with earlier ones are listed up to this many.
constexpr size_t most_patterns = 32;

/// With those that a routine would run itself, since a larger call has them too.
std::vector<Nest> sample_nests(const stride0_function& function, const CallShapes& shapes,
                               bool gpu) {
  const TensorList tensors(function, shapes);
  const runtime::Goal goal = std::ssize(tensors) > function.arguments ? runtime::Goal::SampleAsGiven
                                                                      : runtime::Goal::Sample;
  return nests_of(OwnedPlan(function, tensors.data(), goal), gpu);
}

/// Nests with one pattern differ only where they get code for their own cells.
std::string cell_that_matters(const Program& program, const Nest& nest, const Target& target) {
  return usual_schedules({program.kernels[nest.kernel], nest.pattern, target}, false)[0]
      .cell.text();
}

/// Whether the program gives the pattern's inner extent for every call.
bool has_static_inner(const Sampler& sampler, int kernel, const Pattern& pattern) {
  // An extent that follows the arguments cannot be the same for two different sizes.
  return pattern.inner != 0 && std::ranges::all_of(std::array{192, 160}, [&](int usual) {
           const std::optional<CallShapes> shapes = sampler.solve({}, usual);
           return shapes &&
                  std::ranges::any_of(sample_nests(sampler.function(), *shapes, pattern.axes != 0),
                                      [&](const Nest& nest) {
                                        return nest.kernel == kernel &&
                                               nest.pattern.inner == pattern.inner;
                                      });
         });
}

/// Calls whose reductions are short, and too long for the threads of one row on a GPU. The usual
/// sample shapes lie between.
std::vector<CallShapes> calls_of_other_lengths(const Program& program, const Sampler& sampler) {
  if (std::ranges::none_of(program.kernels, &Kernel::reduces)) return {};
  std::vector<CallShapes> calls;
  for (const std::optional<CallShapes>& call :
       {sampler.solve({}, 12), sampler.solve({}, 24), sampler.solve({}, 48),
        sampler.solve({}, runtime::longest_team_column + 128),
        sampler.solve(sampler.with_innermost({}, 5 * runtime::longest_segment / 2), 24),
        sampler.solve(sampler.with_innermost({}, 10 * runtime::longest_segment), 8),
        sampler.solve(sampler.with_innermost({}, 192), 8)})
    if (call) calls.push_back(*call);
  return calls;
}

std::vector<LikelyPattern> likely_patterns(const Program& program, const BuildOptions& options,
                                           const Target& target) {
  const Sampler sampler(program);
  std::vector<LikelyPattern> patterns;
  std::set<std::pair<int, std::string>> seen;
  const auto add = [&](const CallShapes& shapes, const Sampler::Bindings& bindings, bool is_given) {
    for (const Nest& nest : sample_nests(sampler.function(), shapes, target.is_gpu()))
      if (seen.emplace(nest.kernel, str(nest.pattern.text(), nest.pattern.has_segments,
                                        cell_that_matters(program, nest, target)))
              .second)
        patterns.push_back(
            {nest.kernel, nest.pattern,
             is_given || (bindings.empty() && has_static_inner(sampler, nest.kernel, nest.pattern)),
             nest.bytes < 1024, bindings, shapes});
  };
  for (const CallShapes& shapes : options.shapes) add(shapes, {}, true);
  // Where no call can be made up, the given ones stand for their like with long rows too.
  if (!target.is_gpu() && !sampler.solve({}))
    for (LikelyPattern longer : std::vector(patterns)) {
      longer.pattern = {longer.pattern.access};
      longer.is_listed = false;
      if (seen.emplace(longer.kernel, longer.pattern.text()).second) patterns.push_back(longer);
    }
  std::vector<Sampler::Bindings> all =
      options.most_variants == 0 ? std::vector<Sampler::Bindings>(1) : sampler.likely_bindings();
  const size_t effort =
      std::min(most_sampling_effort, effort_for_a_variant * options.most_variants);
  all.resize(std::min(all.size(), effort / (program.instructions.size() + 100) + 1));
  for (const Sampler::Bindings& bindings : all) {
    if (const std::optional<CallShapes> shapes = sampler.solve(bindings))
      add(*shapes, bindings, false);
    if (!bindings.empty() || !target.is_gpu()) continue;
    const size_t usual = patterns.size();
    for (const CallShapes& shapes : calls_of_other_lengths(program, sampler))
      add(shapes, bindings, false);
    for (LikelyPattern& other : std::span(patterns).subspan(usual)) other.is_listed = false;
  }
  return patterns;
}

/// A variant goes before those that would take its calls.
auto specificity(const Variant& variant) {
  const int axes = variant.most_axes == 0 ? runtime::max_kernel_rank : variant.most_axes;
  const bool is_written =
      dynamic_cast<const WrittenFamily*>(&family_named(variant.schedule.family)) != nullptr &&
      variant.layout.path != runtime::InPlace;
  return std::tuple(is_written, variant.schedule.cell.axes(), variant.most_inner != 0,
                    variant.layout.rows, variant.layout.path == runtime::InPlace,
                    std::max(variant.least_inner, variant.layout.columns), -axes,
                    -std::ranges::count(variant.access, Along::Any, &Access::along) -
                        std::ranges::count(variant.access, Across::Any, &Access::across));
}

/// On a GPU: tiles, then wide accesses in whole rows, then any, and the shortest rows first. Those
/// that take every call of their pattern go last.
auto specificity_on_a_gpu(const Variant& variant) {
  const stride0_grid& grid = variant.layout.grid;
  return std::tuple(
      variant.snug, grid.chains,
      grid.form != runtime::GridForm::Owners && grid.form != runtime::GridForm::RowScan,
      variant.layout.rows, variant.most_inner != 0 ? -variant.most_inner : INT_MIN,
      grid.wide != 0 && !grid.flat, std::popcount(grid.wide), specificity(variant),
      std::popcount(grid.by_value));
}

/// For a variant with the general one's schedule.
bool is_no_better(const Variant& variant, const Variant& general) {
  return variant.layout.path == runtime::Blocks || variant.code_key() == general.code_key() ||
         (family_named(variant.schedule.family).reduces() && variant.access == general.access &&
          variant.most_axes == general.most_axes);
}

/// Partial results are dense, and only calls with threads have them, which no sample is.
void add_combiners(const Program& program, const Target& target,
                   std::vector<std::vector<Variant>>& untuned) {
  for (const runtime::Stage& stage : program.stages) {
    if (stage.reduced == 0 || stage.combiner < 0) continue;
    const Kernel& kernel = program.kernels[stage.combiner];
    if (kernel.lead().order != RegionOp::InRuns) continue;
    const Problem problem{
        kernel, {Accesses(kernel.operands().size(), {Along::Dense, Across::Packed})}, target};
    const Variant variant = Variant::make(problem, usual_schedules(problem, false).front());
    std::vector<Variant>& own = untuned[stage.combiner];
    if (std::ranges::count(own, variant.code_key(), &Variant::code_key) == 0)
      own.push_back(variant);
  }
}

/// Any matrix product may need its tiles, whatever the sample shapes were.
void add_panels(const Program& program, const Target& target,
                std::vector<std::vector<Variant>>& untuned) {
  const Access columns{Along::Columns, Across::Apart};
  for (size_t i = 0; i < program.kernels.size(); ++i) {
    const Problem problem{
        program.kernels[i], {{{Along::Rows, Across::Apart}, columns, columns}}, target};
    if (problem.kernel.lead().order == RegionOp::InChains && problem.kernel.suits_tiles() &&
        std::ranges::count(untuned[i], problem.pattern.access, &Variant::access) == 0)
      untuned[i].push_back(Variant::make(problem, panels_family().start(problem)));
  }
}

/// Where there is a variant with single vectors or rows too, it takes the calls that would waste a
/// wider one.
void prefer_snug_variants(const Kernel& kernel, std::vector<Variant>& variants) {
  for (Variant& wide : variants) {
    Schedule narrow = wide.schedule;
    if (kernel.reduces()) {
      if (wide.layout.rows > 1 && wide.layout.path != runtime::Panels) narrow.rows = 1;
    } else if (!wide.schedule.cell.exists()) {
      narrow.vector = std::min(narrow.vector, Problem{kernel, {}, wide.target}.lanes());
    }
    const auto is_narrow = [&](const Variant& other) {
      return other.schedule == narrow && (kernel.reduces() || other.access == wide.access);
    };
    wide.snug = narrow != wide.schedule && (std::ranges::any_of(variants, is_narrow) ||
                                            is_narrow(Variant::general(kernel, wide.target)));
  }
}

/// Winners go first. But an untuned choice that has merely stayed takes no call from another.
std::vector<Variant> with_winners(std::vector<Variant> variants,
                                  const std::vector<Variant>& winners) {
  for (Variant winner : winners | std::views::reverse) {
    const auto same = std::ranges::find_if(variants, [&](const Variant& own) {
      return !own.is_tuned() && own.schedule == winner.schedule &&
             own.code_key() == winner.code_key();
    });
    const bool has_stayed = winner.has_only_stayed && same != variants.end();
    winner.snug |= has_stayed && same->snug;
    variants.insert(has_stayed ? same : variants.begin(), winner);
  }
  return variants;
}

void add_variants(Build& build, const Target& target, BuildOptions& options) {
  const std::vector<Kernel>& kernels = build.program.kernels;
  std::vector<std::vector<Variant>> untuned(kernels.size());
  const bool first_target = &target == &options.targets.front();
  int count = 0;
  int total_cost = 0;
  for (const LikelyPattern& likely : likely_patterns(build.program, options, target)) {
    const Problem problem{kernels[likely.kernel], likely.pattern, target};
    std::vector<Schedule> schedules =
        untuned_schedules(problem, likely.static_inner, shipped_cost_model(target));
    if (const auto forced =
            options.schedule.empty() ? std::nullopt : forced_schedule(problem, options.schedule)) {
      schedules = {*forced};
      options.schedule_suited = true;
    }
    // The likeliest call is never left to the general path, however long the program.
    const bool essential = likely.bindings.empty();
    bool served = true;
    for (const Schedule& schedule : schedules) {
      Variant variant = Variant::make(problem, schedule);
      variant.snug &= options.schedule.empty();
      std::vector<Variant>& own = untuned[likely.kernel];
      const Variant general = Variant::general(problem.kernel, target);
      if (schedule == general.schedule && is_no_better(variant, general)) continue;
      if (std::ranges::count(own, variant.code_key(), &Variant::code_key) > 0) continue;
      if (!essential && (count >= options.most_variants ||
                         total_cost + problem.kernel.cost() > most_total_cost)) {
        served = false;
        continue;
      }
      own.push_back(variant);
      ++count;
      total_cost += problem.kernel.cost();
    }
    if (served && first_target && likely.is_listed &&
        (essential || (build.patterns.size() < most_patterns && !likely.trivial)))
      build.patterns.push_back(likely);
  }
  if (!target.is_gpu()) {
    add_combiners(build.program, target, untuned);
    add_panels(build.program, target, untuned);
  }
  for (size_t kernel = 0; kernel < kernels.size(); ++kernel) {
    std::vector<Variant>& all = build.variants[kernel];
    if (options.schedule.empty() && !target.is_gpu())
      prefer_snug_variants(kernels[kernel], untuned[kernel]);
    if (target.is_gpu()) {
      std::ranges::stable_sort(untuned[kernel], std::greater(), specificity_on_a_gpu);
    } else {
      std::ranges::stable_sort(untuned[kernel], std::greater(), specificity);
      // They take no other variant's calls, and the tuner counts them as general.
      std::ranges::stable_partition(
          untuned[kernel], [](const Variant& own) { return own.layout.path != runtime::Panels; });
    }
    std::ranges::copy(
        with_winners(untuned[kernel], options.winners.variants(kernels[kernel], target)),
        std::back_inserter(all));
    if (target.is_gpu())
      for (const Variant& fallback : Variant::fallbacks(kernels[kernel], target))
        if (std::ranges::count(untuned[kernel], fallback.code_key(), &Variant::code_key) == 0)
          all.push_back(fallback);
    all.push_back(Variant::general(kernels[kernel], target));
  }
}

/// Enough to tell the nests that matter from those that do not.
double guessed_ns(const runtime::Step& step) {
  constexpr double ns_to_start = 50;
  const double bytes_in_a_ns = step.pattern.size_class >= runtime::Large ? 10 : 40;
  return ns_to_start + std::max(runtime::estimated_ns(step),
                                static_cast<double>(step.bytes_touched) / bytes_in_a_ns);
}

}  // namespace

std::vector<Nest> nests_of(const stride0_function& function, const CallShapes& shapes, bool gpu) {
  const TensorList tensors(function, shapes);
  return nests_of(OwnedPlan(function, tensors), gpu);
}

std::vector<Nest> nests_of(const OwnedPlan& plan, bool gpu) {
  std::vector<Nest> nests;
  for (const runtime::Step* step : plan.steps())
    nests.push_back({step->kernel_index, Pattern::of(*step, gpu), step->pattern.size_class,
                     step->bytes_touched, guessed_ns(*step), step->stage});
  return nests;
}

double guessed_ns(const std::vector<Nest>& nests) {
  double ns = 0;
  for (const Nest& nest : nests) ns += nest.ns;
  return ns;
}

std::optional<Schedule> forced_schedule(const Problem& problem, std::string_view text) {
  Schedule schedule;
  schedule.update(text);
  const Family& family = family_named(schedule.family);
  if (!family.suits(problem)) return std::nullopt;
  schedule = family.start(problem);
  schedule.update(text);
  return is_valid(problem, schedule) ? std::optional(schedule) : std::nullopt;
}

std::string function_id(const Program& untuned) { return short_hash(program_key(untuned)); }

Program lower_as_tuned(const Graph& graph, BuildOptions& options) {
  Program program = lower(graph);
  const std::string id = function_id(program);
  const Target& target = options.targets.front();
  const std::string text = options.winners.for_function(id, target);
  const std::vector<FusionKnobs> all = FusionKnobs::all(target.is_gpu());
  auto knobs = std::ranges::find(all, text, &FusionKnobs::text);
  if (knobs == all.end() && !text.empty())
    options.winners.notes.push_back(str("warning: not using the unknown knobs '", text, "'"));
  if (knobs == all.end()) knobs = all.begin();
  if (*knobs != FusionKnobs()) program = lower(graph, *knobs);
  program.id = id;
  return program;
}

Build plan_build(Program program, BuildOptions& options) {
  if (const Target& target = options.targets.front(); target.is_gpu())
    program.device = target.device == Device::Cuda ? &stride0_cuda : &stride0_opencl;
  if ((program.device != nullptr) != program.knobs.for_gpu &&
      program.has(runtime::StageKind::Routine))
    throw std::logic_error("a routine was made for another kind of target");
  const std::vector<Processor> processors = with_shipped_processors(options.winners.processors);
  program.processors.resize(processors.size());
  std::ranges::transform(processors, program.processors.begin(), &Processor::entry);
  for (Target& target : options.targets) target = fitted_to(processors, target);
  Build build{std::move(program), {}, {}, options.targets.front().device};
  build.variants.resize(build.program.kernels.size());
  for (const Target& target : options.targets) add_variants(build, target, options);
  return build;
}

}  // namespace stride0
