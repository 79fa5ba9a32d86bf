#include "runtime/plan/sweep.h"

#include <algorithm>
#include <ranges>

#include "runtime/integers.h"

namespace stride0::runtime {
namespace {

constexpr int64_t cache_line = 64;

/// How many of the first `count` multiples of `stride`, from 0, are under `limit`.
int64_t multiples_under(int64_t limit, int64_t stride, int64_t count) {
  if (limit <= 0) return 0;
  return limit > stride * (count - 1) ? count : divide_up(limit, stride);
}

}  // namespace

Range Trail::rows_touching(Range bytes, int64_t count) const {
  return {multiples_under(bytes.first - of_first_row.end + 1, stride, count),
          multiples_under(bytes.end - of_first_row.first, stride, count)};
}

Sweep::Sweep(const SweepPlan& plan, Range times) : plan_(plan), times_(times) {
  const auto members = static_cast<int>(plan.paces.size());
  for (int member = 0; member < members; ++member) all_[member] = own_rows(member);
  if (plan.windows.empty()) {
    leave_seams();
  } else {
    add_halos();
  }
  for (int member = 0; member < members; ++member)
    block_[member] = {all_[member].first, all_[member].first};
  std::fill_n(spans_, plan.windows.size(), Span{});
}

void Sweep::add_halos() {
  for (const Dependence& need : plan_.dependences) {
    if (need.kind != Dependence::Flow || all_[need.later].size() == 0) continue;
    const Range rows = need.of_earlier.rows_touching(need.of_later.bytes_of(all_[need.later]),
                                                     plan_.paces[need.earlier].rows);
    Range& all = all_[need.earlier];
    if (rows.size() <= 0) continue;
    all = all.size() == 0 ? rows
                          : Range{std::min(all.first, rows.first), std::max(all.end, rows.end)};
  }
}

void Sweep::leave_seams() {
  for (const Dependence& need : std::views::reverse(plan_.dependences)) {
    const auto touching = [&](Range rows) {
      return need.of_later.rows_touching(need.of_earlier.bytes_of(rows),
                                         plan_.paces[need.later].rows);
    };
    const Range before{0, all_[need.earlier].first};
    const Range after{all_[need.earlier].end, plan_.paces[need.earlier].rows};
    Range& own = all_[need.later];
    if (before.size() > 0) own.first = std::max(own.first, touching(before).end);
    if (after.size() > 0) own.end = std::min(own.end, touching(after).first);
  }
}

int64_t Sweep::row_at(const Pace& pace, int64_t time) const {
  if (time <= 0) return 0;
  if (time >= plan_.duration) return pace.rows;
  return std::clamp<int64_t>(
      static_cast<int64_t>(pace.rate * static_cast<double>(time)) + pace.lead, 0, pace.rows);
}

Range Sweep::own_rows(int member) const {
  const Pace& pace = plan_.paces[member];
  return pace.is_sink ? Range{row_at(pace, times_.first), row_at(pace, times_.end)} : Range{};
}

void Sweep::advance(int64_t time) {
  for (size_t member = 0; member < plan_.paces.size(); ++member) {
    const Pace& pace = plan_.paces[member];
    Range& rows = block_[member];
    rows.first = rows.end;
    if (pace.is_sink) rows.end = std::clamp(row_at(pace, time), rows.end, all_[member].end);
  }
  for (const Dependence& need : plan_.dependences) {
    if (block_[need.later].size() == 0) continue;
    const Trail& trail = need.of_earlier;
    const int64_t reached = need.of_later.bytes_of(block_[need.later]).end;
    int64_t& end = block_[need.earlier].end;
    end = std::max(end, multiples_under(reached - trail.of_first_row.first, trail.stride,
                                        all_[need.earlier].end));
  }
  move_windows();
}

void Sweep::move_windows() {
  Range needed[most_windows];
  for (size_t window = 0; window < plan_.windows.size(); ++window)
    needed[window] = {INT64_MAX, spans_[window].end};
  for (const auto& [member, window, trail] : plan_.uses) {
    const Range rows = block_[member];
    if (rows.first == all_[member].end) continue;
    const Range bytes = trail.bytes_of(rows);
    needed[window].first = std::min(needed[window].first, bytes.first);
    if (rows.size() > 0) needed[window].end = std::max(needed[window].end, bytes.end);
  }
  for (size_t window = 0; window < plan_.windows.size(); ++window) {
    Span& span = spans_[window];
    const auto [first, end] = needed[window];
    // Whole cache lines move, so that aligned rows stay aligned.
    const int64_t origin = std::min(first, end) / cache_line * cache_line;
    span = {origin, end, origin - span.origin, first < span.end ? span.end - origin : 0};
  }
}

}  // namespace stride0::runtime
