// Evenly spaced integers, such as the indices of x[::2]. The shape program keeps a long list of
// them as a view whose offsets are the values, so that neither time nor memory grows with its
// length.
#pragma once

#include "runtime/integers.h"
#include "runtime/shapes/views.h"

namespace stride0::runtime {

/// It has no memory, and elements of one byte.
using Progression = View;

/// first, first + step, ...
Progression progression(Planner& planner, int64_t first, int64_t step, int64_t count);
/// None unless the values are evenly spaced.
std::optional<Progression> progression_of(Planner& planner, List values);

/// The operands have equal counts. None unless the result is known to be evenly spaced too.
std::optional<Progression> apply(Planner& planner, Arithmetic op,
                                 std::span<const Progression> operands);

/// A register's list of integers, which is written out only when something needs that.
struct Integers {
  List* written;
  const Progression* spaced;  // null if it was never kept that way

  [[nodiscard]] int64_t count() const { return spaced ? spaced->count : std::ssize(*written); }
  [[nodiscard]] List list(Planner& planner) const;
  /// A single value is repeated `count` times.
  [[nodiscard]] std::optional<Progression> as_progression(Planner& planner, int64_t count) const;
};

}  // namespace stride0::runtime
