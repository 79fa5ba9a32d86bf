#include "runtime/plan/lifetimes.h"

#include <climits>

#include "runtime/integers.h"
#include "runtime/plan/group.h"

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
/// group or a loop count as running at the same time.
template <typename Visit>
void for_each_use(const Plan& plan, Visit visit) {
  int number = 1;
  int loops = 0;
  for (const Step* step = plan.steps; step != nullptr; step = step->next) {
    if (step->kind == StageKind::Enter) ++loops;
    if (step->kind == StageKind::Repeat) --loops;
    for (const Operand& operand : step->all())
      if (operand.memory->kind == Memory::Scratch) visit(*operand.memory, number);
    if (step->group != nullptr) visit(*step->group->locals, number);
    if (loops == 0 &&
        (step->group == nullptr || step->next == nullptr || step->next->group != step->group))
      ++number;
  }
}

template <typename Visit>
void for_each_use(const Group& group, Visit visit) {
  // The accumulators of a fold that continues outlive each block.
  for (const Member& member : group.members)
    if (member.task_strides != nullptr) visit(*member.work, 1);
  int number = 1;
  for (const Member& member : group.members) {
    for (const Operand& operand : member.full->all())
      if (operand.memory->kind == Memory::Local) visit(*operand.memory, number);
    if (member.work != nullptr) visit(*member.work, number);
    ++number;
  }
  for (const Member& member : group.members)
    if (member.task_strides != nullptr) visit(*member.work, number);
}

}  // namespace

void place_intermediates(Planner& planner) {
  Plan& plan = planner.plan;
  for_each_use(plan, [](Memory& memory, int step) { memory.dies = step; });
  for (const TensorPlan& tensor : std::span(plan.tensors, planner.tensor_memory.size()))
    if (tensor.relay != nullptr) tensor.relay->dies = INT_MAX;

  Occupants occupants(planner);
  for (Memory* upload = plan.uploads; upload != nullptr; upload = upload->next) {
    upload->dies = std::max(upload->dies, 1);
    occupants.admit(*upload, 1);
  }
  for_each_use(plan, [&](Memory& memory, int step) { occupants.admit(memory, step); });
  plan.scratch_bytes = occupants.bytes();
}

int64_t place_locals(Planner& planner, const Group& group) {
  for_each_use(group, [](Memory& memory, int step) { memory.dies = step; });
  Occupants occupants(planner);
  for_each_use(group, [&](Memory& memory, int step) { occupants.admit(memory, step); });
  return occupants.bytes();
}

}  // namespace stride0::runtime
