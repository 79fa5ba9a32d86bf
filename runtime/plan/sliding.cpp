#include "runtime/plan/sliding.h"

#include <utility>

#include "runtime/cpu/run_reduction.h"
#include "runtime/integers.h"
#include "runtime/machine.h"
#include "runtime/plan/blocking.h"
#include "runtime/plan/launch.h"
#include "runtime/plan/lifetimes.h"
#include "runtime/shapes/nest.h"

namespace stride0::runtime {
namespace {

class Sliding {
 public:
  Sliding(Planner& planner, const Stencil& stencil)
      : planner_(planner),
        stencil_(stencil),
        region_(planner.keep<Region>(1)[0]),
        plan_(planner.keep<SweepPlan>(1)[0]) {}

  void make() {
    const SweepPlan& draft = stencil_.plan();
    plan_ = {draft.duration, kept(draft.paces), kept(draft.dependences), kept(draft.windows),
             kept(draft.uses)};
    region_.sweep = &plan_;
    region_.members = planner_.keep<Member>(std::ssize(plan_.paces));
    region_.tile = stencil_.tile();
    region_.blocks = divide_up(plan_.duration, region_.tile);
    region_.tasks = std::min(stencil_.tasks(), region_.blocks);
    region_.restarts = planner_.request.function->regions.inner == InnerValues::Tiles &&
                       !plan_.windows.empty() && stencil_.keeps_apart(region_.blocks, region_.tile);
    region_.brief = is_brief(stencil_.ns());
    rehearse();
    if (plan_.windows.empty()) find_seams();
    for (size_t window = 0; window < plan_.windows.size(); ++window) {
      Window& own = plan_.windows[window];
      // Planes that lie a power of two apart would meet in the cache.
      own.plane_bytes = round_up(own.plane_bytes, 128) + 64;
      own.memory->kind = Memory::Local;
      own.memory->bytes = own.planes * own.plane_bytes;
      own.memory->window = static_cast<int>(window);
    }
    count_outer_bytes();
    region_.fetches = outer_bytes_ > machine().cache_bytes / 2;
    for_each_member([&](size_t step, Member& member) { plan_member(step, member); });
    place_locals(planner_, region_);
  }

 private:
  template <typename T>
  std::span<T> kept(std::span<T> list) {
    const auto copy = planner_.keep<T>(std::ssize(list));
    std::ranges::copy(list, copy.begin());
    return copy;
  }

  template <typename Visit>
  void for_each_member(Visit visit) {
    Member* member = region_.members.data();
    for (size_t step = 0; step < stencil_.steps().size(); ++step)
      if (stencil_.course(step).is_member) visit(step, *member++);
  }

  /// Goes through all blocks, for the sizes of their windows and their numbers of rows.
  void rehearse() {
    const int64_t sweeps = region_.restarts ? region_.blocks : region_.tasks;
    for (int64_t number = 0; number < sweeps; ++number) {
      const Range times = times_of(number, sweeps, region_.tile, plan_.duration);
      Sweep sweep(plan_, times);
      for (int64_t time = times.first; time < times.end; time += region_.tile) {
        sweep.advance(time + region_.tile);
        for (int member = 0; member < std::ssize(region_.members); ++member)
          count_block(region_.members[member], sweep.rows(member).size());
        for (int window = 0; window < std::ssize(plan_.windows); ++window) {
          const Sweep::Span& span = sweep.span(window);
          Window& own = plan_.windows[window];
          own.plane_bytes = std::max(own.plane_bytes, span.end - span.origin);
          own.carries |= span.kept > 0;
        }
      }
    }
  }

  void find_seams() {
    const auto members = static_cast<int>(region_.members.size());
    const int64_t count = region_.tasks - 1;
    const std::span<Seam> seams = planner_.keep<Seam>(members * count);
    for (int64_t task = 0; task < region_.tasks; ++task) {
      const Sweep sweep(plan_, times_of(task, region_.tasks, region_.tile, plan_.duration));
      for (int member = 0; member < members; ++member) {
        if (task > 0) seams[member * count + task - 1].rows.end = sweep.all_rows(member).first;
        if (task < count) seams[member * count + task] = {member, {sweep.all_rows(member).end, 0}};
      }
    }
    const auto is_empty = [](const Seam& seam) { return seam.rows.size() == 0; };
    region_.seams = {seams.begin(), std::ranges::remove_if(seams, is_empty).begin()};
    for (const auto& [member, rows] : region_.seams)
      count_block(region_.members[member], rows.size());
  }

  /// Keeps the commonest size first.
  void count_block(Member& member, int64_t rows) {
    if (rows == 0) return;
    BlockStep** link = &member.blocks;
    while (*link != nullptr && (*link)->rows != rows) link = &(*link)->next;
    if (*link == nullptr) *link = &(planner_.keep<BlockStep>(1)[0] = {.rows = rows});
    BlockStep& own = **link;
    if (++own.count <= member.blocks->count) return;
    *link = own.next;
    own.next = std::exchange(member.blocks, &own);
  }

  /// What the region as a whole moves decides what is fetched ahead and what is streamed.
  void count_outer_bytes() {
    for_each_member([&](size_t index, Member&) {
      const Step& step = *stencil_.steps()[index];
      outer_bytes_ += touched_bytes(step, Memory::Local);
    });
  }

  void plan_member(size_t index, Member& member) {
    Step& whole = *stencil_.steps()[index];
    const Stencil::Course& course = stencil_.course(index);
    whole.region = &region_;
    for (size_t later = index + 1; later < stencil_.steps().size(); ++later)
      whole.is_read_back |= stencil_.course(later).is_member &&
                            clash(planner_.request, whole, *stencil_.steps()[later]);
    if (whole.reduction.axes > 0)
      member.work = &(planner_.keep<Memory>(1)[0] = {.kind = Memory::Local});
    member.strides[0] = planner_.keep<int64_t>(whole.operand_count()).data();
    for (int i = 0; i < whole.operand_count() && course.axis < whole.rank; ++i)
      member.strides[0][i] = in_window(whole.operands[i], whole.operands[i].strides[course.axis]);

    for (BlockStep* block = member.blocks; block != nullptr; block = block->next) {
      Step& step = block->step;
      stencil_.take_rows(index, block->rows, step);
      for (Operand& operand : step.all()) {
        operand.offset = in_window(operand, operand.offset);
        for (int64_t& stride : std::span(operand.strides, step.rank))
          stride = in_window(operand, stride);
      }
      step.bytes_touched = outer_bytes_;
      choose_fetched_operands(step, whole);
      launch_block(planner_, member, step, whole);
    }
  }

  /// A distance in the whole value, as one in its window.
  [[nodiscard]] int64_t in_window(const Operand& operand, int64_t bytes) const {
    if (operand.memory->kind != Memory::Local) return bytes;
    const int window = operand.memory->window;
    return stencil_.inners()[window].narrowed(bytes, plan_.windows[window].plane_bytes);
  }

  Planner& planner_;
  const Stencil& stencil_;
  Region& region_;
  SweepPlan& plan_;
  int64_t outer_bytes_ = 0;
};

}  // namespace

void make_swept_region(Planner& planner, const Stencil& stencil) {
  Sliding(planner, stencil).make();
}

}  // namespace stride0::runtime
