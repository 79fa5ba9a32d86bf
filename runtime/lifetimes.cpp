#include "runtime/lifetimes.h"

#include <climits>

#include "runtime/integers.h"

namespace stride0::runtime {
namespace {

constexpr int64_t alignment = 256;

/// The values that are alive, in the order of their places.
class Occupants {
 public:
  explicit Occupants(Planner& planner) : planner_(planner) {}

  /// Takes the lowest gap that is large enough among the values that are still needed.
  void admit(Memory& memory) {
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
    int64_t& total = planner_.plan.scratch_bytes;
    total = std::max(total, round_up(place + memory.bytes, alignment));
    if (total > int64_t{1} << 61)
      planner_.stop(fail(OutOfMemory, "the intermediate values are too large"));
  }

 private:
  struct Entry {
    Entry* next;
    Memory* memory;
  };
  Planner& planner_;
  Entry* first_ = nullptr;
};

/// Steps are numbered from 1, so that a value whose `born` is 0 has not been met yet.
template <typename Visit>
void for_each_use(const Plan& plan, Visit visit) {
  int number = 1;
  for (const Step* step = plan.steps; step != nullptr; step = step->next, ++number)
    for (const Operand& operand : step->all())
      if (operand.memory->kind == Memory::Scratch) visit(*operand.memory, number);
}

}  // namespace

void place_intermediates(Planner& planner) {
  const Plan& plan = planner.plan;
  for_each_use(plan, [](Memory& memory, int step) { memory.dies = step; });
  for (const TensorPlan& tensor : std::span(plan.tensors, planner.tensor_memory.size()))
    if (tensor.relay != nullptr) tensor.relay->dies = INT_MAX;

  Occupants occupants(planner);
  const auto place = [&](Memory& memory, int step) {
    if (memory.born != 0) return;
    memory.born = step;
    occupants.admit(memory);
  };
  for (Memory* upload = plan.uploads; upload != nullptr; upload = upload->next) {
    upload->dies = std::max(upload->dies, 1);
    place(*upload, 1);
  }
  for_each_use(plan, place);
}

}  // namespace stride0::runtime
