// A cell is a nest's few innermost elements, such as a pixel, a point or a box. Code that knows its
// exact shape and strides can move it with whole vectors and shuffles.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "runtime/plan/pattern.h"

namespace stride0 {

struct Cell {
  /// Innermost first. There are none if a cell is one element.
  std::vector<int> extents;
  /// For each operand in turn: along each of those axes, and then from cell to cell. They are in
  /// elements, or runtime::any_stride. Empty if the nest has no cell.
  std::vector<int> strides;

  static Cell of(const runtime::Step& step);
  /// The extents, and then each operand's strides, with `n` for any: "3,-1/3,1/n".
  [[nodiscard]] std::string text() const;
  /// None unless `of` could have given it.
  static std::optional<Cell> parse(std::string_view text);

  [[nodiscard]] bool exists() const { return !strides.empty(); }
  [[nodiscard]] int size() const;
  /// Whether the outputs' strides leave no gaps as far as they are known. A result may be staged in
  /// a compact block, so no other stride of one is certain.
  [[nodiscard]] bool has_no_gaps_in(size_t first_output, bool interleaved) const;
  [[nodiscard]] size_t axes() const { return extents.size() + 1; }
  [[nodiscard]] std::span<const int> strides_of(size_t operand) const {
    return std::span(strides).subspan(operand * axes(), axes());
  }

  friend auto operator<=>(const Cell&, const Cell&) = default;
};

}  // namespace stride0
