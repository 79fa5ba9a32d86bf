// Which steps and values join a swept region. stencil_plan.cpp says whether each change pays.
#include "runtime/plan/stencil.h"

#include <utility>

#include "runtime/machine.h"
#include "runtime/plan/blocking.h"
#include "runtime/shapes/nest.h"

namespace stride0::runtime {

namespace {

/// A window has a part for each plane, and the processor follows only so many streams.
constexpr int64_t most_planes = 64;

int64_t least_inner_bytes() { return machine().core_cache_bytes / 16; }

bool can_be_inner(const Operand& operand) {
  return operand.memory->kind == Memory::Scratch && !operand.memory->shape.empty() &&
         operand.memory->bytes >= least_inner_bytes();
}

/// The outermost axis of a value, or else a later one where those before it are short and a row
/// would be large, as the channels of an image are.
Stencil::Inner swept_axis_of(Memory& memory) {
  int64_t period = memory.bytes;
  size_t axis = 0;
  for (; axis + 1 < memory.shape.size(); period /= memory.shape[axis++]) {
    const int64_t extent = memory.shape[axis];
    const int64_t planes = memory.bytes / period * extent;
    if (extent > 1 && (memory.bytes / extent <= Stencil::usual_block_bytes() ||
                       planes > most_planes || memory.shape[axis + 1] < 4 * extent))
      break;
  }
  const int64_t pitch = period / memory.shape[axis];
  return {&memory, period, static_cast<double>(pitch), 0};
}

/// A product needs blocks of its own size.
bool can_be_swept(const Step& step) { return can_be_cut(step) && !step.is_product(); }

bool takes_some_rows(const Step& step, const Operand& operand) {
  // The last segment of a reduction is a step of its own.
  if (!can_be_inner(operand) || (step.reduction.axes > 0 && operand.offset == 0)) return false;
  const Stencil::Inner inner = swept_axis_of(*operand.memory);
  const int64_t span = Footprint({}, step, operand).span(inner.period).size;
  return span > inner.period / 4 && span <= inner.period - static_cast<int64_t>(inner.rate);
}

/// The kept axis along which the operand takes its longest steps within a plane, and the rows of it
/// that lie in one. None if it runs on into the next plane at another place.
std::optional<std::pair<int, int64_t>> rows_within(const Step& step, const Operand& operand,
                                                   int64_t period, bool is_exact) {
  int axis = -1;
  for (int own = step.reduction.axes; own < step.rank; ++own)
    if (const int64_t stride = operand.strides[own]; step.extents[own] > 1 && stride > 0 &&
                                                     stride < period &&
                                                     (axis < 0 || stride > operand.strides[axis]))
      axis = own;
  // The arrays of a step have one more axis, of extent 1.
  if (axis < 0) return std::pair(step.rank, int64_t{1});
  const int64_t stride = operand.strides[axis];
  const int64_t extent = step.extents[axis];
  if (stride * (extent - 1) < period || !is_exact) return std::pair(axis, extent);
  if (step.reduction.axes > 0 || period % stride != 0 || extent % (period / stride) != 0)
    return std::nullopt;
  return std::pair(axis, period / stride);
}

}  // namespace

bool Stencil::can_slide(const Step& step) {
  return can_be_swept(step) && std::ranges::any_of(step.all(), [&](const Operand& operand) {
           return takes_some_rows(step, operand);
         });
}

bool Stencil::can_start_from(const Step& step) {
  return step.bytes_touched >= least_inner_bytes() &&
         (can_slide(step) || (can_be_swept(step) && reads_shifts(step)));
}

Stencil::Stencil(Planner& planner, std::span<Step* const> steps)
    : planner_(planner),
      steps_(steps),
      courses_(planner.make<Course>(std::ssize(steps))),
      saved_courses_(planner.make<Course>(std::ssize(steps))),
      follows_(planner.make<bool>(std::ssize(steps))),
      clashes_(planner.make<std::int8_t>(std::ssize(steps) * std::ssize(steps))) {
  int64_t operands = 0;
  for (const Step* step : steps) operands += step->operand_count();
  touches_ = planner.make<Touch>(std::min<int64_t>(operands, most_touches));
  room_ = {0, planner.make<Pace>(most_swept_members),
           planner.make<Dependence>(std::min<int64_t>(operands * operands, most_dependences)),
           planner.make<Window>(most_windows), planner.make<WindowUse>(std::ssize(touches_))};
}

bool Stencil::grow_from(size_t seed) {
  if (!start_from(seed)) return false;
  open_all();
  for (size_t step = seed; step-- > 0;) admit_neighbour(step);
  for (size_t step = seed + 1; step < steps_.size(); ++step) admit_neighbour(step);
  return orders_the_others() && describe() && plan_.paces.size() > 1;
}

void Stencil::open_all() {
  // Values that lie later first: an earlier one may need the steps between to be members.
  for (size_t known = SIZE_MAX; std::exchange(known, inner_count_) != inner_count_;)
    for (size_t step = steps_.size(); step-- > 0;)
      for (const Operand& output : steps_[step]->outputs()) open_through(output);
}

void Stencil::take_rows(size_t step, int64_t rows, Step& part) const {
  const Step& whole = *steps_[step];
  const Course& course = courses_[step];
  copy_step(planner_, whole, part);
  if (course.axis == whole.rank) return;
  if (const int64_t planes = whole.extents[course.axis] / course.pace.rows; planes > 1) {
    for (Operand& operand : part.all())
      operand.strides[part.rank] = operand.strides[course.axis] * course.pace.rows;
    part.extents[part.rank++] = planes;
  }
  part.extents[course.axis] = rows;
  part.elements = whole.elements / course.pace.rows * rows;
}

bool Stencil::start_from(size_t seed) {
  const Step& step = *steps_[seed];
  for (const Operand& operand : step.all()) {
    if (!takes_some_rows(step, operand)) continue;
    const Inner first = swept_axis_of(*operand.memory);
    seed_bytes_ = operand.memory->bytes;
    room_.duration = first.period / static_cast<int64_t>(first.rate);
    if (attempt([&] { return open(first); })) return true;
  }
  if (!reads_shifts(step) || step.reduction.axes > 0) return false;
  int axis = step.rank - 1;
  while (axis > 0 && step.extents[axis] <= 8 && step.extents[axis - 1] >= 4 * step.extents[axis])
    --axis;
  seed_bytes_ = step.elements * step.outputs()[0].bytes;
  room_.duration = step.extents[axis];
  return attempt([&] {
    courses_[seed] = {true, axis, {.rows = step.extents[axis], .rate = 1}};
    return true;
  });
}

/// Takes the change back unless the region is then right, and worth it.
template <typename Change>
bool Stencil::attempt(Change change) {
  std::ranges::copy(courses_, saved_courses_.begin());
  const size_t saved_inners = inner_count_;
  if (change() && orders_the_others() && describe() && pays() && keeps_apart(tasks_, tile()))
    return true;
  std::ranges::copy(saved_courses_, courses_.begin());
  inner_count_ = saved_inners;
  return false;
}

/// Makes a value an inner one, and every step that uses it a member.
bool Stencil::open(const Inner& inner) {
  if (inner_count_ == most_windows) return false;
  inners_[inner_count_++] = inner;
  int uses = 0;
  for (size_t step = 0; step < steps_.size(); ++step) {
    for (const Operand& operand : steps_[step]->all()) {
      if (operand.memory != inner.memory) continue;
      ++uses;
      if (operand.spread.exists()) return false;
      if (!courses_[step].is_member && !(admit(step, operand, inner) && open_outputs(step)))
        return false;
    }
  }
  return uses == inner.memory->uses;
}

/// A step that computes an inner value may compute rows twice, so it writes nothing else.
bool Stencil::open_outputs(size_t step) {
  const std::span<const Operand> outputs = steps_[step]->outputs();
  const auto lead = std::ranges::find_if(
      outputs, [&](const Operand& output) { return inner_index(output.memory) >= 0; });
  if (lead == outputs.end()) return true;
  const Inner& model = inners_[inner_index(lead->memory)];
  return std::ranges::all_of(outputs, [&](const Operand& output) {
    if (inner_index(output.memory) >= 0 || !can_be_inner(output)) return true;
    const int64_t planes = model.memory->bytes / model.period;
    return output.memory->bytes % planes == 0 &&
           open(as_seen_by(step, output, output.memory->bytes / planes));
  });
}

/// Tries to open an operand's memory, as the largest member that uses it sees it.
bool Stencil::open_through(const Operand& operand) {
  Memory& memory = *operand.memory;
  if (!can_be_inner(operand) || inner_index(&memory) >= 0) return false;
  std::optional<Inner> best;
  int64_t most = 0;
  for (size_t step = 0; step < steps_.size(); ++step) {
    if (!courses_[step].is_member || steps_[step]->elements <= most) continue;
    const std::span<const Operand> all = steps_[step]->all();
    const auto own = std::ranges::find(all, &memory, &Operand::memory);
    if (own == all.end()) continue;
    const int64_t stride = trail_of(step, *own, 0).stride;
    if (stride == 0) continue;
    int64_t period = memory.bytes;
    for (const int64_t extent : memory.shape) {
      if (period / extent <= stride * (courses_[step].pace.rows - 1)) break;
      period /= extent;
    }
    most = steps_[step]->elements;
    best = as_seen_by(step, *own, period);
  }
  const auto open_it = [&] {
    if (!open(*best)) return false;
    for (size_t step = 0; step < steps_.size(); ++step)
      if (courses_[step].is_member && !open_outputs(step)) return false;
    return true;
  };
  return best && attempt(open_it);
}

/// A step that uses what a member does, as a border does, finds those rows in its thread's cache.
bool Stencil::admit_neighbour(size_t step) {
  if (courses_[step].is_member) return false;
  std::optional<std::pair<const Operand*, Inner>> best;
  int64_t most = 0;
  for (size_t member = 0; member < steps_.size(); ++member) {
    if (!courses_[member].is_member || steps_[member]->elements <= most) continue;
    for (const Operand& theirs : steps_[member]->all()) {
      const std::span<const Operand> all = steps_[step]->all();
      const auto own = std::ranges::find(all, theirs.memory, &Operand::memory);
      if (own == all.end() || trail_of(member, theirs, 0).stride == 0 ||
          distinct_bytes(*steps_[member], theirs) < least_inner_bytes())
        continue;
      best = {&*own, as_seen_by(member, theirs, 0)};
      most = steps_[member]->elements;
    }
  }
  if (!best || lengthens_a_chain(step)) return false;
  // Longer steps than the whole sweep takes lead to other planes.
  best->second.period = static_cast<int64_t>(best->second.rate) * (room_.duration + 1);
  return attempt([&] { return admit(step, *best->first, best->second); });
}

/// Whole values that follow from one another could not take turns in one place within a region.
bool Stencil::lengthens_a_chain(size_t step) {
  bool is_bound = false;
  const auto is_new = [&](const Operand& own) {
    bool is_known = !can_be_inner(own);
    for (size_t member = 0; member < steps_.size(); ++member) {
      if (!courses_[member].is_member) continue;
      is_known |= std::ranges::count(steps_[member]->all(), own.memory, &Operand::memory) > 0;
      is_bound |= clashes(std::min(member, step), std::max(member, step));
    }
    return !is_known;
  };
  return std::ranges::any_of(steps_[step]->all(), is_new) && is_bound;
}

bool Stencil::admit(size_t step, const Operand& operand, const Inner& inner) {
  const bool is_inner = inner_index(operand.memory) >= 0;
  const auto rows = rows_within(*steps_[step], operand, inner.period, is_inner);
  if (!can_be_swept(*steps_[step]) || steps_[step]->region != nullptr || !rows) return false;
  Course& course = courses_[step] = {true, rows->first, {.rows = rows->second}};
  const Trail trail = trail_of(step, operand, is_inner ? inner.period : 0);
  const int64_t stride = std::max<int64_t>(trail.stride, 1);
  const int64_t rows_before = trail.of_first_row.first / stride;
  course.pace.rate = inner.rate / static_cast<double>(stride);
  course.pace.lead = static_cast<int64_t>(inner.lead / static_cast<double>(stride)) - rows_before;
  return true;
}

int Stencil::inner_index(const Memory* memory) const {
  const auto found = std::ranges::find(inners(), memory, &Inner::memory);
  return found == inners().end() ? -1 : static_cast<int>(found - inners().begin());
}

/// Within a plane, unless `period` is 0.
Trail Stencil::trail_of(size_t index, const Operand& operand, int64_t period) const {
  const Step& step = *steps_[index];
  const Course& course = courses_[index];
  const Footprint footprint(planner_.request, step, operand);
  const int64_t first = period == 0 ? footprint.offset : footprint.offset % period;
  Trail trail{{first, first + footprint.bytes}, 0};
  const auto extend = [&](int64_t stride, int64_t extent) {
    if (period == 0 || stride % period != 0)
      (stride < 0 ? trail.of_first_row.first : trail.of_first_row.end) += stride * (extent - 1);
  };
  for (int axis = 0; axis < step.rank; ++axis) {
    const int64_t stride = operand.strides[axis];
    const int64_t rows = axis == course.axis ? course.pace.rows : 1;
    extend(stride * rows, step.extents[axis] / rows);
    if (rows > 1 && stride > 0 && (period == 0 || stride % period != 0)) {
      trail.stride = stride;
    } else {
      extend(stride, rows);
    }
  }
  return trail;
}

Stencil::Inner Stencil::as_seen_by(size_t step, const Operand& operand, int64_t period) const {
  const Pace& pace = courses_[step].pace;
  const Trail trail = trail_of(step, operand, period);
  const int64_t stride = std::max<int64_t>(trail.stride, 1);
  const int64_t first_row = trail.of_first_row.first / stride;
  return {operand.memory, period, pace.rate * static_cast<double>(stride),
          static_cast<double>((first_row + pace.lead) * stride)};
}

bool Stencil::clashes(size_t earlier, size_t later) {
  std::int8_t& known = clashes_[earlier * steps_.size() + later];
  if (known == 0) known = clash(planner_.request, *steps_[earlier], *steps_[later]) ? 1 : -1;
  return known > 0;
}

/// False if a step that is no member must run between two that are.
bool Stencil::orders_the_others() {
  const auto is_member = [](const Course& course) { return course.is_member; };
  const size_t first = std::ranges::find_if(courses_, is_member) - courses_.begin();
  size_t end = courses_.size();
  while (!courses_[end - 1].is_member) --end;
  for (size_t step = 0; step < steps_.size(); ++step) {
    follows_[step] = step >= end;
    for (size_t earlier = first; earlier < step && step < end && !follows_[step]; ++earlier) {
      const bool binds =
          follows_[earlier] || (courses_[earlier].is_member && !is_member(courses_[step]));
      follows_[step] = binds && clashes(earlier, step);
    }
    if (follows_[step] && courses_[step].is_member) return false;
  }
  return true;
}

}  // namespace stride0::runtime
