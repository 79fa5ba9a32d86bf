#include "runtime/plan/lifetimes.h"

#include <climits>

#include "runtime/integers.h"
#include "runtime/plan/region.h"
#include "runtime/shapes/views.h"

namespace stride0::runtime {
namespace {

constexpr int64_t alignment = 256;

/// The values that are alive, in the order of their places.
class Occupants {
 public:
  explicit Occupants(Planner& planner) : planner_(planner) {}

  /// Takes the lowest gap that is large enough among the values that are still needed.
  void admit(Memory& memory, int step) {
    if (memory.born != 0) return;
    memory.born = step;
    int64_t place = 0;
    Entry** link = &first_;
    while (Entry* const entry = *link) {
      const Memory& other = *entry->memory;
      if (other.dies < memory.born) {
        *link = entry->next;
        continue;
      }
      if (place + memory.bytes <= other.place) break;
      place = round_up(other.place + other.bytes, alignment);
      link = &entry->next;
    }
    *link = &(planner_.make<Entry>(1)[0] = {*link, &memory});
    memory.place = place;
    bytes_ = std::max(bytes_, round_up(place + memory.bytes, alignment));
    if (bytes_ > int64_t{1} << 52)
      planner_.stop(fail(OutOfMemory, "cannot allocate over 2^52 bytes for intermediate values"));
  }

  [[nodiscard]] int64_t bytes() const { return bytes_; }

 private:
  struct Entry {
    Entry* next;
    Memory* memory;
  };
  Planner& planner_;
  Entry* first_ = nullptr;
  int64_t bytes_ = 0;
};

/// Steps are numbered from 1, so that a value whose `born` is 0 has not been met yet. Those of a
/// region or a loop count as running at the same time.
template <typename Visit>
void for_each_use(const Plan& plan, Visit visit) {
  int number = 1;
  int loops = 0;
  for (const Step* step = plan.steps; step != nullptr; step = step->next) {
    if (step->kind == StageKind::Enter) ++loops;
    if (step->kind == StageKind::Repeat) --loops;
    for (const Operand& operand : step->all()) {
      if (operand.memory->kind == Memory::Scratch) visit(*operand.memory, number);
      // It may lie in the place of any of these.
      for (Memory* other = operand.memory->swaps_with; other != nullptr && other != operand.memory;
           other = other->swaps_with)
        visit(*other, number);
    }
    if (step->work != nullptr) visit(*step->work, number);
    if (step->region != nullptr) visit(*step->region->locals, number);
    if (loops == 0 &&
        (step->region == nullptr || step->next == nullptr || step->next->region != step->region))
      ++number;
  }
}

template <typename Visit>
void for_each_use(const Region& region, Visit visit) {
  // The accumulators of a reduction that continues outlive each block, and so do rows that slide
  // and what a product has packed.
  const auto visit_lasting = [&](int number) {
    for (const Member& member : region.members)
      if (member.task_strides != nullptr ||
          (region.blocks > 1 && member.blocks != nullptr && member.blocks->step.is_product()))
        visit(*member.work, number);
    for (const Window& window : region.sweep ? region.sweep->windows : std::span<Window>())
      if (window.carries) visit(*window.memory, number);
  };
  int number = 1;
  visit_lasting(number);
  for (const Member& member : region.members) {
    if (member.blocks == nullptr) continue;
    for (const Operand& operand : member.blocks->step.all())
      if (operand.memory->kind == Memory::Local) visit(*operand.memory, number);
    if (member.work != nullptr) visit(*member.work, number);
    ++number;
  }
  visit_lasting(number);
}

void join_rings(Planner& planner, Memory& a, Memory& b) {
  std::span<Memory*>& all = planner.plan.swapped;
  if (all.empty()) all = planner.keep<Memory*>(int64_t{2} * most_swaps).first(0);
  for (Memory* const memory : {&a, &b}) {
    if (memory->swaps_with != nullptr) continue;
    memory->slot = static_cast<int>(all.size());
    all = {all.data(), all.size() + 1};
    all.back() = memory->swaps_with = memory;
  }
  Memory* next = a.swaps_with;
  while (next != &a && next != &b) next = next->swaps_with;
  if (next != &b) std::swap(a.swaps_with, b.swaps_with);
}

}  // namespace

void place_intermediates(Planner& planner) {
  Plan& plan = planner.plan;
  for (const Step* step = plan.steps; step != nullptr; step = step->next)
    if (step->kind == StageKind::Swap)
      join_rings(planner, *step->operands[0].memory, *step->operands[1].memory);
  for_each_use(plan, [](Memory& memory, int step) { memory.dies = step; });
  for (const TensorPlan& tensor : std::span(plan.tensors, planner.tensor_memory.size()))
    if (tensor.relay != nullptr) tensor.relay->dies = INT_MAX;

  Occupants occupants(planner);
  for (Memory* upload = plan.uploads; upload != nullptr; upload = upload->next) {
    upload->dies = std::max(upload->dies, 1);
    occupants.admit(*upload, 1);
  }
  for_each_use(plan, [&](Memory& memory, int step) { occupants.admit(memory, step); });
  plan.scratch_bytes = occupants.bytes() + plan.scratch_slack;
}

void place_locals(Planner& planner, Region& region) {
  for_each_use(region, [](Memory& memory, int step) { memory.dies = step; });
  Occupants occupants(planner);
  for_each_use(region, [&](Memory& memory, int step) { occupants.admit(memory, step); });
  region.slots = std::min<int64_t>(region.tasks, planner.request.threads);
  region.slot_bytes = occupants.bytes();
  region.locals = &new_scratch(planner, region.slots * region.slot_bytes);
}

}  // namespace stride0::runtime
