#include "schedules/cell.h"

#include <algorithm>
#include <numeric>

#include "runtime/plan/plan.h"
#include "support/text.h"

namespace stride0 {
namespace {

using runtime::any_stride;

constexpr int largest_cell = 16;
constexpr int longest_second_axis = 4;
constexpr int longest_stride = 16;
constexpr int longest_output_stride = largest_cell * runtime::max_outputs;

/// Forgets each output's strides from the first that leaves a gap.
Cell without_gaps(Cell cell, size_t first_output, bool interleaved) {
  const size_t operands = cell.strides.size() / cell.axes();
  for (size_t output = first_output; output < operands; ++output) {
    int packed = interleaved ? static_cast<int>(operands - first_output) : 1;
    for (size_t axis = 0; axis < cell.axes(); ++axis) {
      int& stride = cell.strides[output * cell.axes() + axis];
      if (stride != packed) stride = packed = any_stride;
      if (packed != any_stride && axis < cell.extents.size()) packed *= cell.extents[axis];
    }
  }
  return cell;
}

}  // namespace

Cell Cell::of(const runtime::Step& step) {
  Cell cell;
  if (step.reduction.axes > 0 || step.kernel->counts) return cell;
  for (int axis = 0; axis < std::min(step.rank - 1, 2); ++axis) {
    if (step.extents[axis] > (axis == 0 ? largest_cell : longest_second_axis) ||
        step.extents[axis] * cell.size() > largest_cell || step.extents[axis] == 1)
      break;
    cell.extents.push_back(static_cast<int>(step.extents[axis]));
  }
  for (const runtime::Operand& operand : step.all()) {
    for (const int64_t bytes : std::span(operand.strides, cell.axes())) {
      const int64_t stride = bytes / operand.bytes;
      const int longest = &operand < step.outputs().data() ? longest_stride : longest_output_stride;
      cell.strides.push_back(std::abs(stride) <= longest ? static_cast<int>(stride) : any_stride);
    }
  }
  const int first = step.kernel->inputs;
  return without_gaps(cell, first, step.pattern.access[first].along == runtime::Along::Interleaved);
}

bool Cell::has_no_gaps_in(size_t first_output, bool interleaved) const {
  return *this == without_gaps(*this, first_output, interleaved);
}

int Cell::size() const { return std::reduce(extents.begin(), extents.end(), 1, std::multiplies()); }

std::string Cell::text() const {
  std::string text = extents.empty() ? "1" : join(extents, "x");
  for (size_t i = 0; i < strides.size(); ++i)
    text += str(i % axes() == 0 ? "," : "/", strides[i] == any_stride ? "n" : str(strides[i]));
  return text;
}

std::optional<Cell> Cell::parse(std::string_view text) {
  const std::vector<std::string> parts = split(text, ',');
  if (parts.size() < 2) return std::nullopt;
  Cell cell;
  for (const std::string& word : split(parts[0], 'x')) {
    const int extent = parse_number<int>(word).value_or(0);
    if (extent < 1 || extent > largest_cell / cell.size()) return std::nullopt;
    if (extent > 1) cell.extents.push_back(extent);
  }
  for (const std::string& part : std::span(parts).subspan(1)) {
    for (const std::string& word : split(part, '/')) {
      const std::optional<int> stride = parse_number<int>(word);
      if (stride && (*stride < -longest_stride || *stride > longest_output_stride))
        return std::nullopt;
      cell.strides.push_back(stride.value_or(any_stride));
    }
  }
  const bool is_whole = cell.extents.size() <= 2 && cell.strides.size() % cell.axes() == 0;
  return is_whole && cell.text() == text ? std::optional(cell) : std::nullopt;
}

}  // namespace stride0
