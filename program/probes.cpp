#include "program/probes.h"

#include <algorithm>
#include <set>

#include "runtime/integers.h"

namespace stride0 {
namespace {

using runtime::IntegerOp;
using runtime::Opcode;

/// Beyond this many open extents, only single ones are varied.
constexpr int most_paired_variables = 10;
constexpr int most_varied_variables = 64;
/// Bounds on the search for an extent such as 128 * b + 300.
constexpr int most_raises = 16;
constexpr size_t most_condition_steps = 128;
constexpr int64_t longest_raise = 1 << 15;

}  // namespace

Prober::Prober(const Program& program) : program_(program), tables_(program) {
  for (int argument = 0; argument < std::ssize(program.signature.arguments); ++argument) {
    ArgumentShape& own = declared_.emplace_back();
    own.shape = program.signature.arguments[argument].extents.value_or(Shape(2, dynamic_extent));
    if (program.gives_extents[argument]) {
      int64_t count = 1;
      for (int64_t& extent : own.shape)
        count *= std::min<int64_t>(extent = extent == dynamic_extent ? 2 : extent, 4096);
      if (own.shape.size() > 1 || count >= 4096) hopeless_ = true;
      own.values.emplace(hopeless_ ? 0 : count);
      for (int i = 0; i < std::ssize(*own.values); ++i) variables_.push_back({argument, i, true});
    }
    for (int axis = 0; axis < std::ssize(own.shape); ++axis)
      if (own.shape[axis] == dynamic_extent) variables_.push_back({argument, axis, false});
  }
}

std::vector<Prober::Pins> Prober::likely_pins() const {
  const int count = std::min(static_cast<int>(variables_.size()), most_varied_variables);
  std::vector<Pins> expansions = {{}};
  // Later arguments expand more often: x + bias, not bias + x.
  for (int i = count - 1; i >= 0; --i) expansions.push_back({{i, 1}});
  std::map<int, Pins> whole_arguments;
  for (int i = 0; i < count; ++i) whole_arguments[variables_[i].argument][i] = 1;
  for (const auto& [argument, pins] : whole_arguments) expansions.push_back(pins);
  for (int i = 0; i < count && count <= most_paired_variables; ++i)
    for (int j = 0; j < i; ++j) expansions.push_back({{i, 1}, {j, 1}});

  std::vector<Pins> all = expansions;
  // Rows of a few vectors, then channels and coordinates, then less than a vector.
  for (const int64_t extent : {24, 3, 2, 4, 6, 5, 7}) {
    for (const Pins& pins : expansions) {
      for (int i = 0; i < count && (pins.empty() || count <= most_paired_variables); ++i) {
        const bool innermost =
            i + 1 == count || variables_[i + 1].argument != variables_[i].argument;
        if (pins.contains(i) || (!innermost && !pins.empty())) continue;
        all.emplace_back(pins)[i] = extent;
        // Neighbouring axes may merge into the row, as an image's height and width do.
        if (pins.empty() && i > 0 && variables_[i - 1].argument == variables_[i].argument)
          all.push_back({{i, extent}, {i - 1, 1}});
      }
    }
  }
  return all;
}

Prober::Pins Prober::with_innermost(Pins pins, int64_t extent) const {
  const auto siblings = [&](const Variable& variable) {
    return std::ranges::count(variables_, variable.argument, &Variable::argument);
  };
  const auto last = std::ranges::max_element(variables_.rbegin(), variables_.rend(), {}, siblings);
  if (last != variables_.rend()) pins.emplace(variables_.rend() - last - 1, extent);
  return pins;
}

CallShapes Prober::instantiate(const Pins& pins, int64_t usual) const {
  CallShapes shapes = declared_;
  for (int i = 0; i < std::ssize(variables_); ++i) {
    const auto [argument, index, is_value] = variables_[i];
    const int64_t value = pins.contains(i) ? pins.at(i) : usual;
    const Element type = program_.signature.arguments[argument].element;
    if (is_value) {
      shapes[argument].values.value()[index] = decode_integer(type, encode_integer(type, value));
    } else {
      shapes[argument].shape[index] = value;
    }
  }
  return shapes;
}

std::optional<int> Prober::variable_in(Register scalar) const {
  const Instruction* source = &program_.instructions[scalar];
  while (source->opcode == Opcode::Arithmetic &&
         runtime::Arithmetic::unpack(source->attribute).op == IntegerOp::Convert)
    source = &program_.instructions[source->operands[0]];
  const int64_t index = source->opcode == Opcode::Element ? source->attribute : 0;
  if (source->opcode == Opcode::Element) source = &program_.instructions[source->operands[0]];
  if (source->opcode != Opcode::ArgumentShape && source->opcode != Opcode::ArgumentValues)
    return std::nullopt;
  const auto found = std::ranges::find_if(variables_, [&](const Variable& variable) {
    return variable.argument == source->attribute && variable.index == index &&
           variable.is_value == (source->opcode == Opcode::ArgumentValues);
  });
  return found == variables_.end() ? std::nullopt : std::optional<int>(found - variables_.begin());
}

bool Prober::mend(Register condition, const runtime::List* registers, Pins& pins) const {
  const Instruction& instruction = program_.instructions[condition];
  if (instruction.opcode != Opcode::Arithmetic || registers[condition].size() != 1 ||
      registers[condition][0] != 0)
    return false;
  const auto a = static_cast<Register>(instruction.operands.front());
  const auto b = static_cast<Register>(instruction.operands.back());
  const IntegerOp op = runtime::Arithmetic::unpack(instruction.attribute).op;
  if (op == IntegerOp::And || op == IntegerOp::Or)
    return mend(a, registers, pins) || mend(b, registers, pins);
  if (op != IntegerOp::Equal && op != IntegerOp::LessEqual) return false;
  for (const auto& [free, wanted] : {std::pair{b, a}, {a, b}})
    if (const std::optional<int> variable = variable_in(free);
        variable && pins.emplace(*variable, registers[wanted][0]).second)
      return true;
  return false;
}

std::optional<std::pair<int, int64_t>> Prober::raise(Register condition,
                                                     const runtime::List* registers,
                                                     const Pins& fixed) const {
  // The scalar arithmetic behind the condition, operands first.
  std::map<Register, int64_t> values;
  std::set<Register> steps;
  std::set<int> variables;
  int64_t reach = 0;
  for (std::vector<Register> open = {condition}; !open.empty();) {
    const Register next = open.back();
    open.pop_back();
    if (registers[next].size() != 1 || steps.size() > most_condition_steps) return std::nullopt;
    if (!values.emplace(next, registers[next][0]).second) continue;
    const Instruction& instruction = program_.instructions[next];
    if (instruction.opcode == Opcode::Arithmetic) {
      steps.insert(next);
      open.insert(open.end(), instruction.operands.begin(), instruction.operands.end());
    } else if (const std::optional<int> variable = variable_in(next)) {
      if (!fixed.contains(*variable)) variables.insert(*variable);
    } else {
      reach += std::abs(std::clamp(values[next], -longest_raise, longest_raise));
    }
  }
  for (const int variable : variables) {
    std::map<Register, int64_t> tried = values;
    const auto leaf = std::ranges::find_if(tried, [&](const auto& entry) {
      return !steps.contains(entry.first) && variable_in(entry.first) == variable;
    });
    for (int64_t left = std::min(2 * reach, longest_raise); left > 0 && leaf->second < INT32_MAX;
         --left) {
      ++leaf->second;
      for (const Register step : steps) {
        const Instruction& instruction = program_.instructions[step];
        int64_t operands[3] = {};
        std::ranges::transform(instruction.operands, operands,
                               [&](int64_t from) { return tried[from]; });
        tried[step] = runtime::Arithmetic::unpack(instruction.attribute)(operands[0], operands[1],
                                                                         operands[2]);
      }
      if (tried[condition] != 0) return std::pair(variable, leaf->second);
    }
  }
  return std::nullopt;
}

std::optional<CallShapes> Prober::solve(Pins pins, int64_t usual) const {
  const Pins fixed = pins;
  Pins raised = pins;
  for (int raises = 0; !hopeless_ && raises <= most_raises;) {
    CallShapes shapes = instantiate(pins, usual);
    const TensorList tensors(function(), shapes);
    const OwnedPlan owned(function(), tensors.data(), runtime::Goal::Shapes);
    if (owned.status() == runtime::Done) return shapes;
    const int failed = owned.plan().failed_instruction;
    if (failed < 0) break;
    const auto condition = static_cast<Register>(program_.instructions[failed].operands[0]);
    if (mend(condition, owned.plan().registers, pins)) continue;
    const auto larger = raise(condition, owned.plan().registers, fixed);
    if (!larger) break;
    // Extents that were made equal to the old value are worked out again.
    raised[larger->first] = larger->second;
    pins = raised;
    ++raises;
  }
  return std::nullopt;
}

std::optional<CallShapes> Prober::solve(const Pins& pins) const {
  for (const int64_t usual : {192, 24, 4, 1})
    if (auto shapes = solve(pins, usual)) return shapes;
  return std::nullopt;
}

}  // namespace stride0
