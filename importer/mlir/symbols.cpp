#include "importer/mlir/symbols.h"

#include <algorithm>

namespace stride0 {
namespace {

constexpr int64_t first_marker = 1'000'000'000'000'000;
constexpr int64_t marker_spacing = 1000;
constexpr int64_t least_marker = first_marker - marker_spacing / 2;

}  // namespace

bool Symbols::is_marker(int64_t number) const {
  const auto is_in_range = [](int64_t low, int64_t own, int64_t high) {
    return low <= own && own <= high;
  };
  return exist_ && (is_in_range(least_marker, number, 2 * first_marker) ||
                    is_in_range(-2 * first_marker, number, -least_marker));
}

void Symbols::add_argument(Value argument, std::span<const int64_t> extents) {
  arguments_.push_back(argument);
  for (int64_t axis = 0; axis < std::ssize(extents); ++axis) {
    if (!is_marker(extents[axis]) || axes_.emplace(extents[axis], Axis{argument, axis}).second)
      continue;
    const Values pair = {b_.extent(argument, axis), size(extents[axis])};
    b_.require(b_.map(Op::Equal, pair), "the extents {0} and {1} have one symbol", pair);
  }
}

Value Symbols::argument(int64_t index) const {
  if (index < 0 || index >= std::ssize(arguments_)) b_.fail("there is no argument ", index);
  return arguments_[index];
}

Value Symbols::size(int64_t number, Element type) const {
  if (!is_marker(number)) return b_.integer(number, type);
  if (number < 0) return b_.map(Op::Negate, {size(-number, type)});
  const int64_t symbol = (number + marker_spacing / 2) / marker_spacing * marker_spacing;
  const auto found = axes_.find(symbol);
  if (found == axes_.end()) b_.fail("no argument gives the size ", number);
  const Value extent = b_.extent(found->second.argument, found->second.axis, type);
  return number == symbol ? extent : b_.map(Op::Add, {extent, b_.integer(number - symbol, type)});
}

Values Symbols::sizes(std::span<const int64_t> numbers) const {
  Values values;
  for (const int64_t number : numbers) values.push_back(size(number));
  return values;
}

Value Symbols::shape(const std::vector<int64_t>& numbers) const {
  const bool varies = std::ranges::any_of(numbers, [&](int64_t own) { return is_marker(own); });
  return varies ? b_.vector(sizes(numbers)) : b_.integers(numbers);
}

}  // namespace stride0
