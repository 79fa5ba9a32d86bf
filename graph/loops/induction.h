// Proves that a loop walks along the first axis of tensors, one row in each iteration, as
// `lax.scan` does. No check that a call has yet to pass is trusted, except an assertion that
// extents are equal.
#pragma once

#include "graph/builder/known.h"
#include "graph/loops/loops.h"

namespace stride0 {

enum class Direction : std::uint8_t { Forward, Backward };

class Induction {
 public:
  /// None unless the loop counts from 0 up to a limit.
  static std::optional<Induction> of(const Builder& builder, const Iteration& iteration);

  /// Whether the state is an integer that grows by 1 in each iteration.
  [[nodiscard]] bool counts(size_t state) const;
  // None unless the value is a slice, or an update, that takes each row of its definition's first
  // operand in one of the iterations.
  [[nodiscard]] std::optional<Direction> reads(Value value) const;
  [[nodiscard]] std::optional<Direction> writes(Value value) const;
  [[nodiscard]] bool are_equal(const KnownInteger& a, const KnownInteger& b,
                               int64_t less = 0) const;

 private:
  /// The number of the row that a walk has reached, plus an offset.
  struct Row {
    Direction direction;
    int64_t offset = 0;
  };

  Induction(const Builder& builder, const Iteration& iteration)
      : b_(builder), iteration_(iteration) {}
  [[nodiscard]] bool counts_from_zero(Value value) const;
  [[nodiscard]] KnownInteger settled(KnownInteger known) const;
  [[nodiscard]] std::optional<Direction> direction_of(
      Value rows, Value start, const std::function<KnownInteger(int64_t)>& size) const;
  /// In a scalar, or in the first entry of a vector.
  [[nodiscard]] std::optional<Row> row_in(Value value, int& steps_left) const;
  [[nodiscard]] std::optional<Row> computed_row(const Node& node, int& steps_left) const;

  const Builder& b_;
  const Iteration& iteration_;
  Element type_ = Element::I32;  // of the counter
  KnownInteger iterations_;
  std::vector<std::pair<KnownInteger, KnownInteger>> asserted_equal_;
};

}  // namespace stride0
