// The plan of a swept region whose members are given: its blocks and tasks, and whether it pays.
#include "runtime/cpu/pool.h"
#include "runtime/integers.h"
#include "runtime/machine.h"
#include "runtime/plan/launch.h"
#include "runtime/plan/stencil.h"

namespace stride0::runtime {
namespace {

/// Each sweep computes its halo again. This much more work is worth keeping a value in the cache.
constexpr double most_repeated_work = 0.15;
/// Planning goes through every block once.
constexpr int64_t most_blocks = 1 << 16;

int64_t least_block_bytes() { return machine().core_cache_bytes / 64; }
int64_t cached_window_bytes() { return machine().core_cache_bytes / 2; }

}  // namespace

int64_t Stencil::usual_block_bytes() { return machine().core_cache_bytes / 8; }

Range times_of(int64_t sweep, int64_t sweeps, int64_t tile, int64_t duration) {
  const auto [first, count] = even_share(divide_up(duration, tile), sweeps, sweep);
  return {first * tile, std::min((first + count) * tile, duration)};
}

/// Writes the plan. False if it has no room, or an operand leaves its plane.
bool Stencil::describe() {
  size_t members = 0;
  size_t touches = 0;
  const Step* largest = nullptr;
  ns_ = 0;
  for (size_t index = 0; index < steps_.size(); ++index) {
    if (!courses_[index].is_member) continue;
    if (members == most_swept_members) return false;
    const Step& step = *steps_[index];
    Pace& pace = room_.paces[members] = courses_[index].pace;
    const size_t first = touches;
    for (int i = 0; i < step.operand_count(); ++i) {
      const Operand& operand = step.operands[i];
      const int window = inner_index(operand.memory);
      const int64_t period = window < 0 ? 0 : inners_[window].period;
      const Touch touch{
          index,  static_cast<int>(members), Footprint(planner_.request, step, operand).space,
          window, i >= step.kernel->inputs,  trail_of(index, operand, period)};
      const Range bytes = touch.trail.bytes_of({0, pace.rows});
      if (window >= 0 && (bytes.first < 0 || bytes.end > period)) return false;
      pace.is_sink |= touch.writes && window < 0;
      Touch* const same = std::find_if(&touches_[first], touches_.data() + touches, [&](auto& own) {
        return own.space == touch.space && own.writes == touch.writes &&
               own.trail.stride == touch.trail.stride;
      });
      if (same == touches_.data() + touches) {
        if (touches + 1 >= touches_.size() && touches_.size() == most_touches) return false;
        touches_[touches++] = touch;
      }
      Range& row = same->trail.of_first_row;
      row = {std::min(row.first, touch.trail.of_first_row.first),
             std::max(row.end, touch.trail.of_first_row.end)};
    }
    ns_ += estimated_ns(step);
    if (largest == nullptr || step.elements > largest->elements) largest = &step;
    ++members;
  }

  size_t dependences = 0;
  size_t uses = 0;
  for (size_t later = touches; later-- > 0;) {
    const Touch& own = touches_[later];
    if (own.window >= 0) room_.uses[uses++] = {own.member, own.window, own.trail};
    for (const Touch& other : touches_.first(later)) {
      if (other.space != own.space || other.step == own.step || !(own.writes || other.writes) ||
          !clashes(other.step, own.step))
        continue;
      if (dependences == room_.dependences.size()) return false;
      const Dependence::Kind inside = own.writes ? Dependence::Reuse : Dependence::Flow;
      room_.dependences[dependences++] = {other.member, own.member, other.trail, own.trail,
                                          own.window < 0 ? Dependence::Outside : inside};
    }
  }
  for (size_t window = 0; window < inner_count_; ++window)
    room_.windows[window] = {inners_[window].memory,
                             inners_[window].memory->bytes / inners_[window].period};
  plan_ = {room_.duration, room_.paces.first(members), room_.dependences.first(dependences),
           room_.windows.first(inner_count_), room_.uses.first(uses)};

  // More tasks than threads even out their speeds, but each has a halo.
  constexpr int64_t ample_rows = 512;
  const int64_t threads = planner_.request.threads;
  tasks_ = std::min({count_tasks(*largest, static_cast<int>(threads), ns_), plan_.duration,
                     threads * std::clamp<int64_t>(plan_.duration / ample_rows / threads, 1, 4)});
  return true;
}

/// Of a block in the middle. Values that carry nothing over take turns in one place.
int64_t Stencil::window_bytes(int64_t tile) const {
  if (inner_count_ == 0) return 0;
  const int64_t middle = plan_.duration / 2;
  Sweep sweep(plan_, {middle, std::min(middle + 3 * tile, plan_.duration)});
  sweep.advance(middle + 1);
  sweep.advance(std::min(middle + 1 + tile, plan_.duration - 1));
  int64_t carried = 0;
  int64_t passing = 0;
  for (int window = 0; window < std::ssize(plan_.windows); ++window) {
    const Sweep::Span& span = sweep.span(window);
    const int64_t bytes = (span.end - span.origin) * plan_.windows[window].planes;
    carried += span.kept > 0 ? bytes : 0;
    passing = std::max(passing, bytes);
  }
  return carried + passing;
}

int64_t Stencil::tile() const {
  const int64_t row = std::max<int64_t>(seed_bytes_ / plan_.duration, 1);
  const int64_t asked = int64_t{planner_.request.function->regions.block_kib} << 10;
  int64_t tile = divide_up(asked != 0 ? asked : usual_block_bytes(), row);
  while (asked == 0 && tile * row >= 2 * least_block_bytes() && tile > 1 &&
         window_bytes(tile) > cached_window_bytes())
    tile = divide_up(tile * 2, 3) - (tile == 2 ? 1 : 0);
  tile = std::max(tile, plan_.duration / most_blocks);
  const int64_t blocks = round_up(divide_up(plan_.duration, tile), tasks_);
  tile = divide_up(plan_.duration, blocks);
  return divide_up(plan_.duration, tile) >= tasks_ ? tile : plan_.duration / tasks_;
}

bool Stencil::pays() const {
  // Windows that outgrow the cache are still better than values that are much larger.
  if (window_bytes(tile()) > std::max(cached_window_bytes(), seed_bytes_ / 4)) return false;
  // A border that wraps around needs the whole of a value at once.
  for (const int64_t time : {int64_t{0}, plan_.duration - 1}) {
    if (inner_count_ == 0) break;
    Sweep sweep(plan_, {time, time + 1});
    sweep.advance(time + 1);
    for (size_t window = 0; window < inner_count_; ++window) {
      const Sweep::Span& span = sweep.span(static_cast<int>(window));
      if (span.end - span.origin > inners_[window].period / 2) return false;
    }
  }
  if (tasks_ == 1) return true;
  const int64_t middle = plan_.duration / 2;
  const Sweep halves[] = {{plan_, {0, middle}}, {plan_, {middle, plan_.duration}}};
  double repeated = 0;
  int member = 0;
  for (size_t step = 0; step < steps_.size(); ++step) {
    if (!courses_[step].is_member) continue;
    const int64_t twice = halves[0].all_rows(member).end - halves[1].all_rows(member).first;
    // The rows of a seam are left to one thread.
    const int64_t rows = inner_count_ == 0 ? -twice * tasks_ : twice;
    if (rows > 0 && (inner_count_ == 0 || halves[1].all_rows(member).size() > 0))
      repeated += estimated_ns(*steps_[step]) * static_cast<double>(rows) /
                  static_cast<double>(plan_.paces[member].rows);
    ++member;
  }
  return repeated * static_cast<double>(tasks_ - 1) <= most_repeated_work * ns_;
}

/// Whether the sweeps leave out only rows between them, and no row twice.
bool Stencil::has_whole_seams(int64_t sweeps, int64_t tile) const {
  for (int64_t number = 0; number < sweeps; ++number) {
    const Sweep sweep(plan_, times_of(number, sweeps, tile, plan_.duration));
    for (int member = 0; member < std::ssize(plan_.paces); ++member) {
      const Range rows = sweep.all_rows(member);
      if (rows.size() < 0 || (number == 0 && rows.first > 0) ||
          (number + 1 == sweeps && rows.end < plan_.paces[member].rows))
        return false;
    }
  }
  return true;
}

bool Stencil::keeps_apart(int64_t sweeps, int64_t tile) const {
  if (inner_count_ == 0) return has_whole_seams(sweeps, tile);
  for (int64_t number = 0; number < sweeps; ++number) {
    const Sweep sweep(plan_, times_of(number, sweeps, tile, plan_.duration));
    for (int member = 0; member < std::ssize(plan_.paces); ++member)
      if (plan_.paces[member].is_sink &&
          sweep.all_rows(member).size() != sweep.own_rows(member).size())
        return false;
    // What one member touches here must not meet the rows that a sink leaves to other sweeps.
    const auto stays_away = [&](int member, const Trail& own, int sink, const Trail& theirs) {
      const Range rows = sweep.all_rows(member);
      if (rows.size() == 0 || !plan_.paces[sink].is_sink) return true;
      const Range met = theirs.rows_touching(own.bytes_of(rows), plan_.paces[sink].rows);
      const Range owned = sweep.own_rows(sink);
      return met.size() <= 0 || (owned.first <= met.first && met.end <= owned.end);
    };
    for (const auto& [earlier, later, of_earlier, of_later, kind] : plan_.dependences)
      if (kind == Dependence::Outside && !(stays_away(earlier, of_earlier, later, of_later) &&
                                           stays_away(later, of_later, earlier, of_earlier)))
        return false;
  }
  return true;
}

}  // namespace stride0::runtime
