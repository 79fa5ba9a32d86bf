#include "autotune/problems/made_up_data.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "autotune/problems/mix.h"
#include "runtime/abi/opcode.h"
#include "runtime/abi/stage.h"

namespace stride0 {
namespace {

/// Floats lie between -2 and 2 and away from 0, where no op is unusually slow.
std::uint64_t random_part(Element type, std::uint64_t seed, std::uint64_t below = 0) {
  const std::uint64_t random = mix(seed);
  if (is(type, Logical)) return encode_integer(type, below != 0 ? random % below : random);
  const long double size = 0.25L + static_cast<long double>(random % 4096) * (1.75L / 4096);
  return encode_float(type, (random >> 32) % 4 == 0 ? -size : size);
}

/// Where integers may be indices or counts of turns, any value would nearly always be out of range,
/// or take hours. A table usually comes first among the arguments. 0: no limit.
int64_t integer_limit(const stride0_function& function, const CallShapes& shapes, size_t argument) {
  const auto has_a_loop = [&](const stride0_instruction& instruction) {
    return instruction.opcode == runtime::Opcode::Stage &&
           runtime::is_control_flow(function.stages[instruction.attribute].kind);
  };
  if (std::ranges::none_of(std::span(function.kernels, function.kernel_count),
                           &stride0_kernel::needs_statements) &&
      std::ranges::none_of(std::span(function.instructions, function.instruction_count),
                           has_a_loop))
    return 0;
  for (size_t other = 0; other < shapes.size() && !shapes[argument].shape.empty(); ++other)
    if (other != argument && !shapes[other].is_result && !shapes[other].shape.empty())
      return shapes[other].shape[0];
  return 16;
}

}  // namespace

Spacing::Spacing(const ArgumentShape& tensor) : shape_(tensor.shape), stored_shape_(tensor.shape) {
  if (tensor.strides.empty() || std::ranges::count(shape_, 0) > 0) return;
  strides_ = tensor.strides;
  stored_shape_ = {1};
  for (size_t axis = 0; axis < shape_.size(); ++axis) {
    const int64_t reach = strides_[axis] * (shape_[axis] - 1);
    first_ += std::max<int64_t>(-reach, 0);
    stored_shape_[0] += std::abs(reach);
  }
}

int64_t Spacing::place_of(int64_t index) const {
  if (strides_.empty()) return index;
  int64_t place = first_;
  for (size_t axis = shape_.size(); axis-- > 0; index /= shape_[axis])
    place += index % shape_[axis] * strides_[axis];
  return place;
}

std::vector<Tensor> make_stored_arguments(const stride0_function& function,
                                          const CallShapes& shapes) {
  // A prime period, so that no two rows or tiles look alike.
  constexpr int64_t period = 65521;
  std::vector<Tensor> arguments;
  for (const ArgumentShape& argument : shapes) {
    if (argument.is_result) break;
    const auto& values = argument.values;
    const Shape shape = Spacing(argument).stored_shape();
    const Element type = element_of(function.parameters[arguments.size()]);
    const Tensor& tensor = arguments.emplace_back(values ? Tensor::of_integers(type, shape, *values)
                                                         : Tensor(type, shape));
    if (argument.real) tensor.set(0, {encode_float(type, *argument.real)});
    if (values || argument.real) continue;
    const int64_t below = integer_limit(function, shapes, arguments.size() - 1);
    for (int64_t i = 0; i < std::min(tensor.count(), period); ++i) {
      const std::uint64_t seed = arguments.size() << 32 | 2 * i;
      tensor.set(i,
                 {random_part(part_of(type), seed, below), random_part(part_of(type), seed + 1)});
    }
    const std::span<char> bytes = tensor.bytes();
    for (size_t size = period * bytes_of(type), at = size; at < bytes.size(); at += size)
      std::memcpy(&bytes[at], bytes.data(), std::min(size, bytes.size() - at));
  }
  return arguments;
}

std::vector<Tensor> make_arguments(const stride0_function& function, const CallShapes& shapes) {
  std::vector<Tensor> arguments = make_stored_arguments(function, shapes);
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (shapes[i].strides.empty()) continue;
    const Tensor stored = std::exchange(arguments[i], {arguments[i].element(), shapes[i].shape});
    const Spacing spacing(shapes[i]);
    for (int64_t index = 0; index < arguments[i].count(); ++index)
      arguments[i].set(index, stored.at(spacing.place_of(index)));
  }
  return arguments;
}

}  // namespace stride0
