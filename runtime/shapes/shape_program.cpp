#include "runtime/shapes/shape_program.h"

#include "runtime/abi/opcode.h"
#include "runtime/gpu/regions.h"
#include "runtime/plan/solve.h"
#include "runtime/plan/sort.h"
#include "runtime/shapes/gather.h"
#include "runtime/shapes/nest.h"
#include "runtime/shapes/reduction_nest.h"
#include "runtime/shapes/tensors.h"

namespace stride0::runtime {
namespace {

/// Lists up to this long are always written out, so every shape and every scalar is.
constexpr int64_t longest_plain_list = STRIDE0_MAX_RANK;

class Interpreter {
 public:
  explicit Interpreter(Planner& planner)
      : planner_(planner),
        function_(*planner.request.function),
        lists_(planner.make<List>(function_.instruction_count)),
        views_(planner.make<View*>(function_.instruction_count)),
        relays_(planner.make<View*>(function_.results)) {}

  void run() {
    planner_.plan.registers = lists_.data();
    for (at_ = 0; at_ < function_.instruction_count; ++at_) {
      const stride0_instruction& instruction = function_.instructions[at_];
      if (instruction.guard >= 0 && !is_true(lists_[instruction.guard])) continue;
      operands_ = {function_.pool + instruction.first, static_cast<size_t>(instruction.count)};
      execute(instruction.opcode, instruction.attribute);
    }
    for (int result = 0; result < function_.results; ++result)
      if (relays_[result] != nullptr)
        add_copy(planner_, *relays_[result], tensor_view(planner_, function_.arguments + result));
  }

 private:
  static bool is_true(List list) { return !list.empty() && list[0] != 0; }
  [[nodiscard]] Integers integers(size_t operand) const {
    return {&lists_[operands_[operand]], views_[operands_[operand]]};
  }
  [[nodiscard]] List list(size_t operand) const { return integers(operand).list(planner_); }
  [[nodiscard]] const View& view(size_t operand) const { return *views_[operands_[operand]]; }

  // Each gives the current instruction's register its value.
  void define(List values) { lists_[at_] = values; }
  void define(const View& made) { views_[at_] = &(planner_.make<View>(1)[0] = made); }
  void define_spaced(const Progression& values) {
    define(values);
    if (values.count > longest_plain_list) return;
    define(Integers{&lists_[at_], views_[at_]}.list(planner_));
    views_[at_] = nullptr;
  }

  template <typename Function>
  List generate(int64_t count, Function value_at) {
    const auto values = planner_.make<int64_t>(count);
    for (int64_t i = 0; i < count; ++i) values[i] = value_at(i);
    return values;
  }
  List scalar(int64_t value) {
    return generate(1, [&](int64_t) { return value; });
  }

  void execute(Opcode opcode, int64_t attribute) {
    const int small = static_cast<int>(attribute);
    switch (opcode) {
      case Opcode::Constant: return define(operands_);
      case Opcode::ArgumentShape: return define(planner_.plan.tensors[attribute].shape);
      case Opcode::ArgumentValues: return define(argument_values(small));
      case Opcode::Element: return define(list(0).subspan(attribute, 1));
      case Opcode::Join: return define(join());
      case Opcode::Length: return define(scalar(integers(0).count()));
      case Opcode::Count:
        return define(scalar(count_elements(list(0).data(), std::ssize(list(0)))));
      case Opcode::Sequence: return define_spaced(progression(planner_, 0, 1, list(0)[0]));
      case Opcode::Arithmetic: return arithmetic(Arithmetic::unpack(attribute));
      case Opcode::SameLists: return define(scalar(std::ranges::equal(list(0), list(1))));
      case Opcode::Broadcastable: return define(scalar(std::ranges::count(broadcast(), -1) == 0));
      case Opcode::BroadcastShapes: return define(broadcast());
      case Opcode::Choose: return define(list(is_true(list(0)) ? 1 : 2));
      case Opcode::Read: return read(view(0));
      case Opcode::Stride: return define(scalar(stride_of(view(0), attribute)));
      case Opcode::NeedsTheHost: {
        const Goal goal = planner_.request.goal;
        return define(scalar(goal == Goal::Sample || goal == Goal::SampleAsGiven ||
                                     planner_.request.needs_the_host
                                 ? 1
                                 : 0));
      }
      case Opcode::Check:
        if (!is_true(list(0))) refuse(function_.messages[attribute]);
        return;

      case Opcode::ArgumentView: return define(tensor_view(planner_, small));
      case Opcode::ResultView: return define(result_view(small));
      case Opcode::ScratchView:
        return define(
            (operands_.size() > 1 ? aligned_view : scratch_view)(planner_, small, list(0)));
      case Opcode::ConstantView:
        return define(dense_view(planner_, constants(), attribute, int(list(1)[0]), list(0)));
      case Opcode::ListView: return define(list_view());
      case Opcode::CounterView: return define(counter_view(planner_, list(0), small));
      case Opcode::Component: return define(component_view(view(0), small));
      case Opcode::Broadcast: {
        const List axes = operands_.size() > 2 ? list(2) : List{};
        return define(
            broadcast_view(planner_, view(0), list(1), operands_.size() > 2 ? &axes : nullptr));
      }
      case Opcode::Reshape: return define(reshape_view(planner_, view(0), list(1)));
      case Opcode::Slice: return define(slice_view(planner_, view(0), list(1), list(2), list(3)));
      case Opcode::Gather: return define(gather());
      case Opcode::Windows:
        return define(windows_view(planner_, view(0), list(1), list(2), list(3)));
      case Opcode::Plain: return define(plain_view(planner_, view(0), attribute != 0));
      case Opcode::Table: return define(table_view(planner_, view(0), list(1)));
      case Opcode::Stored: return define(view(0));

      case Opcode::Stage: return run_stage(function_.stages[attribute]);
    }
  }

  void run_stage(const Stage& stage) {
    planner_.stage = static_cast<int>(&stage - function_.stages);
    const auto views = planner_.make<View>(stage.read_count + stage.write_count);
    auto next = views.begin();
    for (const int read : reads(stage)) *next++ = *views_[read];
    for (const int write : writes(stage)) *next++ = *views_[write];
    for (const View& operand : views) keep_contents(*operand.memory);
    if (stage.kind == StageKind::Routine) return add_routine(stage, views);
    if (stage.kind == StageKind::Solve) return add_solve(planner_, stage, views);
    if (stage.kind == StageKind::Sort) return add_sort(planner_, stage, views);
    if (operands_.empty()) return add_stage(planner_, stage, views);
    if (stage.kind == StageKind::Test) {
      if (Step* const step = add_map(planner_, stage.kind, stage.kernel, views))
        step->count = &(planner_.keep<LoopCount>(1)[0] = {list(0)[0], stage.number});
      return;
    }
    const auto boxes = planner_.make<List>(std::ssize(operands_) - 1);
    for (size_t i = 0; i < boxes.size(); ++i) boxes[i] = list(i + 1);
    const bool runs =
        is_true(list(0)) && (stage.kind == StageKind::Stencil
                                 ? add_stencil(planner_, stage, boxes, views)
                                 : add_row_region(planner_, stage, lists_[stage.domain], views));
    define(scalar(runs ? 0 : 1));
  }

  void add_routine(const Stage& stage, std::span<View> views) {
    Step* const step = add_map(planner_, stage.kind, stage.kernel, views);
    if (step == nullptr) return;
    const auto parameters = planner_.keep<int64_t>(std::ssize(operands_));
    for (size_t i = 0; i < parameters.size(); ++i) parameters[i] = list(i).empty() ? 0 : list(i)[0];
    step->routine = &(planner_.keep<RoutinePlan>(1)[0] = {parameters});
  }

  /// A list that a kernel reads must outlive the registers.
  void keep_contents(Memory& memory) {
    if (memory.contents.empty() || memory.bytes != 0) return;
    memory.contents = planner_.keep_copy(memory.contents);
    memory.bytes = static_cast<int64_t>(memory.contents.size_bytes());
    memory.next = planner_.plan.uploads;
    planner_.plan.uploads = &memory;
  }

  Memory* constants() { return &(planner_.keep<Memory>(1)[0] = {.kind = Memory::Constants}); }

  View list_view() {
    if (const Progression* const spaced = integers(0).spaced) {
      const std::optional<View> shaped = reshape_in_place(planner_, *spaced, list(1));
      if (shaped && !has_split_axis(*shaped)) return *shaped;
    }
    Memory& memory = new_scratch(planner_, 0);
    memory.contents = list(0);
    return dense_view(planner_, &memory, 0, sizeof(int64_t), list(1));
  }

  void read(View source) {
    if (source.memory == nullptr) return define_spaced(source);
    const List values = source.memory->contents;
    constexpr int64_t word = sizeof(int64_t);
    const std::optional<Progression> spaced =
        source.count > longest_plain_list ? progression_of(planner_, values) : std::nullopt;
    if (!spaced)
      return define(
          generate(source.count, [&](int64_t i) { return values[offset_of(source, i) / word]; }));
    const auto factors = planner_.make<Factor>(std::ssize(source.factors));
    std::ranges::transform(source.factors, factors.begin(), [&](Factor factor) {
      return Factor{factor.extent, factor.stride / word * stride_of(*spaced, 0), factor.axis};
    });
    define({nullptr, 1, 1, values[source.offset / word], source.shape, source.count, factors});
  }

  View gather() {
    const auto indices = planner_.make<Integers>(std::ssize(operands_) - 4);
    for (size_t i = 0; i < indices.size(); ++i) indices[i] = integers(i + 4);
    return gather_view(planner_, view(0), {list(1), list(2), list(3), indices});
  }

  View result_view(int result) {
    const int index = function_.arguments + result;
    check_result(planner_, index, list(0));
    const View own = tensor_view(planner_, index);
    const bool remote = function_.device != nullptr && planner_.request.goal == Goal::Launch &&
                        on_host(*planner_.request.tensors[index]);
    if (!remote && (!is_true(list(1)) || is_dense(own))) return own;
    View& relay = planner_.make<View>(1)[0];
    relay = scratch_view(planner_, own.bytes, own.shape);
    if (remote) {
      planner_.plan.tensors[index].relay = relay.memory;
    } else {
      relays_[result] = &relay;
    }
    return relay;
  }

  List argument_values(int index) {
    const View source = tensor_view(planner_, index);
    const DLTensor& tensor = *planner_.request.tensors[index];
    if (tensor.data == nullptr && source.count > 0)
      planner_.stop(fail(Refused, "argument %d has a null data pointer", index));
    const Arithmetic extend{IntegerOp::Convert, tensor.dtype.bits, tensor.dtype.code == kDLInt};
    return generate(source.count, [&](int64_t i) {
      int64_t value = 0;
      std::memcpy(&value, first_element(tensor) + offset_of(source, i), source.bytes);
      return tensor.dtype.code == kDLBool ? value != 0 : extend(value, 0, 0);
    });
  }

  List join() {
    int64_t total = 0;
    for (size_t i = 1; i < operands_.size(); ++i) total += std::ssize(list(i));
    const auto values = planner_.make<int64_t>(total);
    auto next = values.begin();
    for (int64_t row = 0, rows = list(0)[0]; row < rows && total > 0; ++row) {
      for (size_t i = 1; i < operands_.size(); ++i) {
        const size_t width = list(i).size() / rows;
        next = std::ranges::copy(list(i).subspan(row * width, width), next).out;
      }
    }
    return values;
  }

  void arithmetic(Arithmetic op) {
    int64_t count = 1;
    for (size_t i = 0; i < operands_.size(); ++i)
      if (integers(i).count() != 1) count = integers(i).count();
    if (count > longest_plain_list)
      if (const std::optional<Progression> spaced = spaced_arithmetic(op, count))
        return define(*spaced);
    List lists[3];
    for (size_t i = 0; i < operands_.size(); ++i) lists[i] = list(i);
    define(generate(count, [&](int64_t at) {
      int64_t values[3] = {};
      for (size_t i = 0; i < operands_.size(); ++i)
        values[i] = lists[i][lists[i].size() == 1 ? 0 : at];
      return op(values[0], values[1], values[2]);
    }));
  }

  std::optional<Progression> spaced_arithmetic(Arithmetic op, int64_t count) {
    Progression operands[3];
    for (size_t i = 0; i < operands_.size(); ++i) {
      const std::optional<Progression> operand = integers(i).as_progression(planner_, count);
      if (!operand) return std::nullopt;
      operands[i] = *operand;
    }
    return apply(planner_, op, {operands, operands_.size()});
  }

  /// Extents that clash come out as -1.
  List broadcast() {
    const int64_t rank = std::max(std::ssize(list(0)), std::ssize(list(1)));
    return generate(rank, [&](int64_t axis) -> int64_t {
      const auto extent = [&](List shape) {
        return axis < rank - std::ssize(shape) ? 1 : shape[axis - (rank - shape.size())];
      };
      const int64_t a = extent(list(0));
      const int64_t b = extent(list(1));
      if (a < 0 || b < 0 || (a != b && a != 1 && b != 1)) return -1;
      return a == 1 ? b : a;
    });
  }

  [[noreturn]] void refuse(const char* message) {
    fail(Refused, "%s", "");
    for (const char* at = message; *at != '\0'; ++at) {
      char* end = nullptr;
      const bool digit = at[0] == '{' && at[1] >= '0' && at[1] <= '9';
      const size_t value = digit ? std::strtoul(at + 1, &end, 10) : 0;
      if (digit && *end == '}' && value < operands_.size() - 1) {
        append_to_error(list(value + 1));
        at = end;
      } else {
        append_to_error("%c", *at);
      }
    }
    planner_.plan.failed_instruction = at_;
    planner_.stop(Refused);
  }

  Planner& planner_;
  const stride0_function& function_;
  std::span<List> lists_;
  std::span<View*> views_;   // also the lists that are kept as progressions
  std::span<View*> relays_;  // dense stand-ins, copied to their results at the end
  int at_ = 0;
  List operands_;
};

}  // namespace

void run_shape_program(Planner& planner) { Interpreter(planner).run(); }

}  // namespace stride0::runtime
