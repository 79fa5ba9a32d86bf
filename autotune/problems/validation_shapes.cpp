#include "autotune/problems/validation_shapes.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "autotune/problems/trial_calls.h"
#include "support/error.h"

namespace stride0 {
namespace {

/// How far a validation shape lies from the first call, and how near to the ends of the size class.
constexpr double reach = 6;
constexpr double margin = 1.3;
/// A whole function's winner serves every size, so it meets these too.
constexpr double cached_bytes = 256 << 10;
constexpr double uncached_bytes = 48 << 20;
/// Larger calls are alike, and slow to time.
constexpr double largest_bytes = 128 << 20;
/// A loop's last step may be nearly empty, partly full or nearly full, and schedules differ in
/// each.
constexpr int64_t widest_step = 64;
constexpr int64_t remainders[] = {1, 42, 63};

/// Gives the axes of `to` the order, the directions and the gaps that they have in `from`.
void lay_out_alike(const ArgumentShape& from, ArgumentShape& to) {
  if (from.strides.empty()) return;
  std::vector<size_t> axes(from.shape.size());
  std::iota(axes.begin(), axes.end(), 0);
  std::ranges::stable_sort(axes, {}, [&](size_t axis) { return std::abs(from.strides[axis]); });
  int64_t old_end = 1;
  int64_t new_end = 1;
  for (const size_t axis : axes) {
    const int64_t old = std::abs(from.strides[axis]);
    if (old == 0 || from.shape[axis] == 1) continue;
    const int64_t stride = old < old_end ? old : old / old_end * new_end + old % old_end;
    to.strides[axis] = from.strides[axis] < 0 ? -stride : stride;
    old_end = old * from.shape[axis];
    new_end = stride * to.shape[axis];
  }
}

std::optional<TrialCall> if_it_poses(const TuningProblem& problem, const stride0_function& function,
                                     const CallShapes& shapes) {
  TrialCall call{problem.calls[0].function, problem.calls[0].kernel, shapes};
  for (const Nest& nest : nests_of(function, shapes, function.device != nullptr))
    if (problem.is_whole_function() ||
        (nest.kernel == call.kernel && nest.pattern.text() == problem.key.pattern &&
         nest.size_class == problem.size))
      call.bytes = call.bytes.with(nest.bytes);
  return call.bytes.exists() ? std::optional(call) : std::nullopt;
}

/// Changes equal extents together, since the function's checks probably tie them.
class Resizer {
 public:
  Resizer(const TuningProblem& problem, const Executable& executable)
      : problem_(problem),
        executable_(executable),
        lead_(problem.calls[0]),
        usual_(effort_of(executable.function(), lead_.shapes).value()) {}

  [[nodiscard]] TrialCall odd() const {
    TrialCall call = lead_;
    for (const int64_t extent : open_extents(call))
      for (const int64_t other : {(extent - extent / 16 - 2) | 1, (extent + 2) | 1,
                                  (extent - extent / 16 - 2) / 4 * 4 + 2})
        if (try_replacing(call, extent, other)) break;
    return call;
  }

  /// With each long extent `remainder` past a multiple of the widest step.
  [[nodiscard]] TrialCall ragged(int64_t remainder) const {
    TrialCall call = lead_;
    for (const int64_t extent : open_extents(call))
      if (extent >= widest_step)
        try_replacing(call, extent, extent - extent % widest_step + remainder);
    return call;
  }

  [[nodiscard]] TrialCall scaled(TrialCall call, double goal, bool innermost_first) const {
    std::vector<int64_t> extents = open_extents(call);
    if (innermost_first) std::ranges::reverse(extents);
    const auto distance = [&](const TrialCall& own) {
      return std::abs(std::log(goal / static_cast<double>(own.bytes.most)));
    };
    for (const int64_t extent : extents) {
      const double factor = goal / static_cast<double>(call.bytes.most);
      TrialCall best = call;
      // The bytes may go with a power of the extent, and the pattern may not survive all the way.
      for (const double root : {1.0, 2.0, 3.0, 6.0}) {
        TrialCall other = call;
        if (distance(best) > std::log(margin) &&
            try_replacing(other, extent,
                          std::llround(static_cast<double>(extent) * std::pow(factor, 1 / root))) &&
            distance(other) < distance(best))
          best = other;
      }
      call = best;
    }
    return call;
  }

 private:
  template <typename Visit>
  void for_each_open(CallShapes& shapes, Visit visit) const {
    const std::vector<TensorType>& types = executable_.build().program.signature.arguments;
    for (size_t i = 0; i < types.size(); ++i) {
      if (shapes[i].values) {
        if (executable_.build().program.gives_extents[i])
          std::ranges::for_each(*shapes[i].values, visit);
        continue;
      }
      for (size_t axis = 0; axis < shapes[i].shape.size(); ++axis)
        if (!types[i].extents || (*types[i].extents)[axis] == dynamic_extent)
          visit(shapes[i].shape[axis]);
    }
  }

  /// Each value once, in the order of the arguments' axes.
  [[nodiscard]] std::vector<int64_t> open_extents(TrialCall call) const {
    std::vector<int64_t> extents;
    for_each_open(call.shapes, [&](int64_t extent) {
      if (extent > 1 && extent < INT32_MAX && std::ranges::count(extents, extent) == 0)
        extents.push_back(extent);
    });
    return extents;
  }

  /// Leaves the call as it is unless the other one passes the checks and poses the same problem.
  bool try_replacing(TrialCall& call, int64_t old, int64_t fresh) const try {
    if (fresh < 2 || fresh == old) return false;
    const stride0_function& function = executable_.function();
    CallShapes shapes(call.shapes.begin(), call.shapes.begin() + function.arguments);
    for_each_open(shapes, [&](int64_t& extent) { extent = extent == old ? fresh : extent; });
    if (call.shapes.size() > shapes.size())
      for (const Shape& shape : result_shapes(function, TensorList(function, shapes)))
        shapes.emplace_back(call.shapes[shapes.size()]).shape = shape;
    for (size_t i = 0; i < shapes.size(); ++i) lay_out_alike(call.shapes[i], shapes[i]);

    const std::optional<Effort> effort = effort_of(function, shapes);
    if (!effort || effort->bytes > std::max(usual_.bytes * margin, 4 * largest_bytes) ||
        effort->ns > std::max(usual_.ns * margin, 5e7))
      return false;
    const std::optional<TrialCall> posing = if_it_poses(problem_, function, shapes);
    call = posing.value_or(call);
    return posing.has_value();
  } catch (const InputError&) {
    return false;
  }

  const TuningProblem& problem_;
  const Executable& executable_;
  const TrialCall& lead_;
  Effort usual_;  // of that call
};

}  // namespace

std::vector<TrialCall> validation_shapes_for(const TuningProblem& problem,
                                             const Executable& executable,
                                             const std::vector<CallShapes>& known) {
  constexpr size_t enough = 4;
  std::vector<TrialCall> validation_calls;
  for (const CallShapes& shapes : known)
    if (const auto call = if_it_poses(problem, executable.function(), shapes))
      validation_calls.push_back(*call);
  if (validation_calls.size() >= enough) return validation_calls;

  const Resizer resizer(problem, executable);
  const TrialCall& lead = problem.calls[0];
  const auto bytes = static_cast<double>(lead.bytes.most);
  const TrialCall odd = resizer.odd();
  validation_calls = {odd};
  if (problem.is_whole_function()) {
    validation_calls.push_back(resizer.scaled(odd, cached_bytes, false));
    validation_calls.push_back(resizer.scaled(lead, uncached_bytes, false));
  } else {
    const runtime::SizeClass size = problem.size;
    const double floor = size == runtime::Tiny ? 0 : double(runtime::size_class_limits[size - 1]);
    const double ceiling =
        size == runtime::MemorySized ? largest_bytes : double(runtime::size_class_limits[size]);
    const double less = std::min(std::max(bytes / reach, floor * margin), bytes);
    const double more = std::max(std::min(bytes * reach, ceiling / margin), bytes);
    validation_calls.push_back(resizer.scaled(odd, less, true));
    if (size < runtime::MemorySized)
      validation_calls.push_back(resizer.scaled(lead, std::sqrt(less * bytes), false));
    validation_calls.push_back(resizer.scaled(lead, more, false));
    if (size < runtime::Large) validation_calls.push_back(resizer.scaled(odd, more, false));
  }
  // Beyond the cache, the memory hides how a row ends.
  if (lead.bytes.most < runtime::size_class_limits[runtime::Cached])
    for (const int64_t remainder : remainders)
      validation_calls.push_back(resizer.ragged(remainder));
  std::erase_if(validation_calls, [](const TrialCall& call) { return !call.is_for_validation(); });
  return validation_calls;
}

}  // namespace stride0
