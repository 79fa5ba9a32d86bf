// Interprets the shape program, which makes every check and describes every stage.
#include "runtime/integers.h"
#include "runtime/planner.h"
#include "runtime/tensors.h"

namespace stride0::runtime {
namespace {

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
      const auto opcode = static_cast<Opcode>(instruction.opcode);
      if (opcode < Opcode::ArgumentView) {
        lists_[at_] = compute_list(opcode, instruction.attribute);
      } else if (opcode == Opcode::Stage) {
        const auto views = planner_.make<View>(instruction.count);
        for (size_t i = 0; i < views.size(); ++i) views[i] = view(i);
        add_stage(planner_, static_cast<int>(instruction.attribute), views);
      } else if (opcode == Opcode::Release) {
        if (views_[operands_[0]] != nullptr) release_scratch(planner_, view(0));
      } else {
        const View made = compute_view(opcode, instruction.attribute);
        *(views_[at_] = &planner_.make<View>()) = made;
      }
    }
    for (int result = 0; result < function_.results; ++result)
      if (relays_[result] != nullptr)
        add_copy(planner_, *relays_[result], tensor_view(planner_, function_.arguments + result));
  }

 private:
  static bool is_true(List list) { return !list.empty() && list[0] != 0; }
  [[nodiscard]] List list(size_t operand) const { return lists_[operands_[operand]]; }
  [[nodiscard]] const View& view(size_t operand) const { return *views_[operands_[operand]]; }

  template <typename Function>
  List generate(int64_t count, Function value_at) {
    const auto values = planner_.make<int64_t>(count);
    for (int64_t i = 0; i < count; ++i) values[i] = value_at(i);
    return values;
  }
  List scalar(int64_t value) {
    return generate(1, [&](int64_t) { return value; });
  }

  List compute_list(Opcode opcode, int64_t attribute) {
    switch (opcode) {
      case Opcode::Constant: return operands_;
      case Opcode::ArgumentShape: return planner_.plan.tensors[attribute].shape;
      case Opcode::ArgumentValues: return argument_values(static_cast<int>(attribute));
      case Opcode::Element: return list(0).subspan(attribute, 1);
      case Opcode::Join: return join();
      case Opcode::Length: return scalar(std::ssize(list(0)));
      case Opcode::Count: return scalar(count_elements(list(0).data(), std::ssize(list(0))));
      case Opcode::Sequence: return generate(list(0)[0], [](int64_t i) { return i; });
      case Opcode::Arithmetic: return arithmetic(Arithmetic::unpack(attribute));
      case Opcode::SameLists: return scalar(std::ranges::equal(list(0), list(1)));
      case Opcode::Broadcastable: return scalar(std::ranges::count(broadcast(), -1) == 0);
      case Opcode::BroadcastShapes: return broadcast();
      case Opcode::Choose: return is_true(list(0)) ? list(1) : list(2);
      case Opcode::Read:
        return generate(view(0).count,
                        [&](int64_t i) { return view(0).list[offset_of(view(0), i) / 8]; });
      default:
        if (!is_true(list(0))) refuse(function_.messages[attribute]);
        return {};
    }
  }

  View compute_view(Opcode opcode, int64_t attribute) {
    const int small = static_cast<int>(attribute);
    switch (opcode) {
      case Opcode::ArgumentView: return tensor_view(planner_, small);
      case Opcode::ResultView: return result_view(small);
      case Opcode::ScratchView: return scratch_view(planner_, small, list(0));
      case Opcode::ConstantView:
        return dense_view(planner_, constant_source, attribute, int(list(1)[0]), list(0));
      case Opcode::ListView: {
        View result = dense_view(planner_, scratch_source, 0, sizeof(int64_t), list(1));
        result.list = list(0);
        return result;
      }
      case Opcode::Component: return component_view(view(0), small);
      case Opcode::Broadcast:
        return broadcast_view(planner_, view(0), list(1),
                              operands_.size() > 2 ? &lists_[operands_[2]] : nullptr);
      case Opcode::Reshape: return reshape_view(planner_, view(0), list(1));
      case Opcode::Slice: return slice_view(planner_, view(0), list(1), list(2), list(3));
      default: return gather_view(planner_, view(0), list(1), list(2), list(3), list(4));
    }
  }

  View result_view(int result) {
    const int index = function_.arguments + result;
    check_result(planner_, index, list(0));
    const View own = tensor_view(planner_, index);
    const bool remote = function_.device != nullptr && planner_.request.goal == Goal::Launch &&
                        on_host(*planner_.request.tensors[index]);
    if (!remote && (!is_true(list(1)) || is_dense(own))) return own;
    View& relay = planner_.make<View>();
    relay = scratch_view(planner_, own.bytes, own.shape);
    if (remote) {
      planner_.plan.tensors[index].relay = relay.offset;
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
      return tensor.dtype.code == dl_bool ? value != 0 : extend(value, 0, 0);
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

  List arithmetic(Arithmetic op) {
    int64_t count = 1;
    for (size_t i = 0; i < operands_.size(); ++i)
      if (list(i).size() != 1) count = std::ssize(list(i));
    return generate(count, [&](int64_t at) {
      int64_t values[3] = {};
      for (size_t i = 0; i < operands_.size(); ++i)
        values[i] = list(i)[list(i).size() == 1 ? 0 : at];
      return op(values[0], values[1], values[2]);
    });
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
  std::span<View*> views_;
  std::span<View*> relays_;  // dense stand-ins, copied to their results at the end
  int at_ = 0;
  List operands_;
};

}  // namespace

Status make_plan(const Request& request, Arena& arena, Plan& plan) {
  plan = {nullptr, nullptr, nullptr, 0, nullptr, -1};
  Planner planner{request, arena, plan, &plan.steps, nullptr, {}};
  switch (setjmp(planner.refusal)) {
    case Done: break;
    case OutOfMemory: return OutOfMemory;
    default: return Refused;
  }
  const stride0_function& function = *request.function;
  const auto tensors = planner.make<TensorPlan>(function.arguments + function.results);
  for (TensorPlan& tensor : tensors) tensor.relay = -1;
  plan.tensors = tensors.data();
  for (int index = 0; index < function.arguments; ++index) check_tensor(planner, index);
  Interpreter(planner).run();
  return Done;
}

}  // namespace stride0::runtime
