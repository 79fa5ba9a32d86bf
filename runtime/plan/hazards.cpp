#include "runtime/plan/hazards.h"

#include "runtime/plan/footprint.h"
#include "runtime/shapes/nest.h"

namespace stride0::runtime {
namespace {

class Hazards {
 public:
  explicit Hazards(Planner& planner) : planner_(planner), request_(planner.request) {}

  void remove() {
    for (Step** link = &planner_.plan.steps; *link != nullptr;) {
      Step& step = **link;
      if (is_idle(step)) {
        *link = step.next;
        continue;
      }
      planner_.next_step = link;
      if (step.kind == StageKind::Enter) note_writes_of_loop(step);
      for (Operand& input : step.inputs()) {
        if (!is_overwritten_earlier(step, input) && !is_overwritten_by(step, input)) continue;
        if (is_argument(input)) {
          endangered_ = &(planner_.make<Read>(1)[0] = {endangered_, &step, &input});
        } else {
          save_part(step, input);
        }
      }
      note_writes(step);
      link = &step.next;
    }
    save_arguments();
    for (Step* step = planner_.plan.steps; step != nullptr; step = step->next)
      step->in_place = std::ranges::any_of(step->inputs(), [&](const Operand& input) {
        return std::ranges::any_of(step->outputs(), [&](const Operand& output) {
          return footprint(*step, input).equals(footprint(*step, output));
        });
      });
  }

 private:
  struct Read {
    Read* next;
    Step* step;
    Operand* input;
  };
  struct Write {
    Write* next;
    Footprint footprint;
  };

  [[nodiscard]] Footprint footprint(const Step& step, const Operand& operand) const {
    return {request_, step, operand};
  }
  [[nodiscard]] bool is_argument(const Operand& operand) const {
    return operand.memory->kind == Memory::Tensor &&
           operand.memory->tensor < request_.function->arguments;
  }

  [[nodiscard]] bool is_idle(const Step& step) const {
    return step.kind == StageKind::Copy &&
           std::ranges::equal(step.inputs(), step.outputs(), [&](auto& input, auto& output) {
             return footprint(step, input).equals(footprint(step, output)) &&
                    !is_overwritten_earlier(step, input);
           });
  }

  /// The compiler orders the steps rightly for all memory but the arguments'.
  [[nodiscard]] bool is_overwritten_earlier(const Step& step, const Operand& input) const {
    if (!is_argument(input) || writes_.empty()) return false;
    const Footprint read = footprint(step, input);
    for (const Write* write = writes_[anchor_of(input)]; write != nullptr; write = write->next)
      if (write->footprint.may_meet(read)) return true;
    return false;
  }

  [[nodiscard]] bool is_overwritten_by(const Step& step, const Operand& input) const {
    // A reduction may go over a column twice.
    const bool reads_first =
        step.reduction.axes == 0 && step.kind != StageKind::Scatter && !input.spread.exists();
    const Footprint read = footprint(step, input);
    return std::ranges::any_of(step.outputs(), [&](const Operand& output) {
      const Footprint write = footprint(step, output);
      return write.may_meet(read) && !(reads_first && write.equals(read));
    });
  }

  [[nodiscard]] int anchor_of(const Operand& operand) const {
    return request_.placements[operand.memory->tensor].anchor;
  }

  void note_writes(const Step& step) {
    if (request_.placements == nullptr) return;
    if (writes_.empty()) writes_ = planner_.make<Write*>(std::ssize(planner_.tensor_memory));
    for (const Operand& output : step.outputs()) {
      if (output.memory->kind != Memory::Tensor) continue;
      Write*& latest = writes_[anchor_of(output)];
      latest = &(planner_.make<Write>(1)[0] = {latest, footprint(step, output)});
    }
  }

  /// What a loop writes late comes early for its next iteration.
  void note_writes_of_loop(const Step& enter) {
    int depth = 1;
    for (const Step* step = enter.next; depth > 0; step = step->next) {
      depth += step->kind == StageKind::Enter ? 1 : (step->kind == StageKind::Repeat ? -1 : 0);
      note_writes(*step);
    }
  }

  /// Before all other steps, saves what is read of each argument, or all of it if that is less.
  void save_arguments() {
    if (endangered_ == nullptr) return;
    planner_.next_step = &planner_.plan.steps;
    const auto bytes_read = planner_.make<int64_t>(request_.function->arguments);
    const auto copies = planner_.make<Memory*>(request_.function->arguments);
    for (const Read* read = endangered_; read != nullptr; read = read->next) {
      int64_t& bytes = bytes_read[read->input->memory->tensor];
      bytes = std::min(bytes + distinct_bytes(*read->step, *read->input), int64_t{1} << 62);
    }
    for (const Read* read = endangered_; read != nullptr; read = read->next) {
      Operand& input = *read->input;
      const int argument = input.memory->tensor;
      const TensorPlan& tensor = planner_.plan.tensors[argument];
      if (bytes_read[argument] < tensor.high - tensor.low) {
        save_part(*read->step, input);
        continue;
      }
      if (copies[argument] == nullptr) copies[argument] = save_whole(tensor, input);
      input.memory = copies[argument];
      input.offset -= tensor.low;
    }
  }

  Memory* save_whole(const TensorPlan& tensor, const Operand& input) {
    const int64_t words[] = {(tensor.high - tensor.low) / input.bytes};
    return densify(planner_, dense_view(planner_, input.memory, tensor.low, input.bytes, words))
        .memory;
  }

  /// The kernel's offsets count on the table's layout, so its copy keeps that.
  void save_table(const Step& step, Operand& table) {
    const auto [low, size] = Footprint({}, step, table).span();
    const int64_t words[] = {size / table.bytes};
    table.memory =
        densify(planner_, dense_view(planner_, table.memory, low, table.bytes, words)).memory;
    table.offset -= low;
  }

  void save_part(const Step& step, Operand& input) {
    if (input.spread.exists()) return save_table(step, input);
    const auto shape = planner_.make<int64_t>(step.rank);
    for (int axis = 0; axis < step.rank; ++axis)
      shape[step.rank - 1 - axis] = input.strides[axis] == 0 ? 1 : step.extents[axis];
    read_from_copy(planner_, input, shape);
  }

  Planner& planner_;
  const Request& request_;
  std::span<Write*> writes_;  // to results so far, by anchor
  Read* endangered_ = nullptr;
};

}  // namespace

void remove_hazards(Planner& planner) { Hazards(planner).remove(); }

}  // namespace stride0::runtime
