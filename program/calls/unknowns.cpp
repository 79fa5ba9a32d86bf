#include "program/calls/unknowns.h"

#include <algorithm>

#include "runtime/integers.h"

namespace stride0 {
namespace {

using runtime::Opcode;

/// Assumed for an unranked argument, and so for the length of an argument that holds a shape.
constexpr int64_t assumed_rank = 2;
constexpr int64_t most_values = 4095;

bool is_conversion(const Instruction& instruction) {
  return instruction.opcode == Opcode::Arithmetic &&
         runtime::Arithmetic::unpack(instruction.attribute).op == runtime::IntegerOp::Convert;
}

}  // namespace

Unknowns::Unknowns(const Program& program) : program_(program) {
  for (int argument = 0; argument < std::ssize(program.signature.arguments); ++argument) {
    ArgumentShape& declared = declared_.emplace_back();
    declared.shape =
        program.signature.arguments[argument].extents.value_or(Shape(assumed_rank, dynamic_extent));
    if (program.gives_extents[argument]) add_values(argument, declared);
    for (int axis = 0; axis < std::ssize(declared.shape); ++axis)
      if (declared.shape[axis] == dynamic_extent)
        places_.push_back({argument, Place::Extent, axis});
  }
}

void Unknowns::add_values(int argument, ArgumentShape& declared) {
  std::ranges::replace(declared.shape, dynamic_extent, assumed_rank);
  const int64_t length = declared.shape.empty() ? 1 : declared.shape[0];
  if (declared.shape.size() > 1 || length > most_values) can_be_made_up_ = false;
  declared.values.emplace(can_be_made_up_ ? length : 0);
  for (int64_t i = 0; i < std::ssize(*declared.values); ++i)
    places_.push_back({argument, Place::Value, i});
}

CallShapes Unknowns::call_with(const Bindings& bindings, int64_t usual) const {
  CallShapes call = declared_;
  for (Unknown unknown = 0; unknown < count(); ++unknown) {
    const auto [argument, kind, index] = places_[unknown];
    const int64_t value = bindings.contains(unknown) ? bindings.at(unknown) : usual;
    if (kind == Place::Extent) {
      call[argument].shape[index] = value;
    } else {
      // As the argument's type can hold it.
      const Element type = program_.signature.arguments[argument].element;
      call[argument].values.value()[index] = decode_integer(type, encode_integer(type, value));
    }
  }
  return call;
}

std::optional<Unknown> Unknowns::held_by(Register scalar) const {
  const Instruction* source = &program_.instructions[scalar];
  while (is_conversion(*source)) source = &program_.instructions[source->operands[0]];
  int64_t index = 0;  // a list of one is its own entry
  if (source->opcode == Opcode::Element) {
    index = source->attribute;
    source = &program_.instructions[source->operands[0]];
  }
  if (source->opcode != Opcode::ArgumentShape && source->opcode != Opcode::ArgumentValues)
    return std::nullopt;
  const Place place{static_cast<int>(source->attribute),
                    source->opcode == Opcode::ArgumentShape ? Place::Extent : Place::Value, index};
  const auto found = std::ranges::find(places_, place);
  if (found == places_.end()) return std::nullopt;
  return static_cast<Unknown>(found - places_.begin());
}

}  // namespace stride0
