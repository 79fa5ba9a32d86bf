// What an op is in the StableHLO specification's terms. The compiler sees only the primitive nodes
// that the op expands to, and the reference evaluator only this, so each checks the other.
#pragma once

#include <cstdint>
#include <vector>

namespace stride0 {

/// The index of the node that defines it.
using Value = int;
constexpr Value no_value = -1;
using Values = std::vector<Value>;
using Axes = std::vector<std::int64_t>;

// NOLINTBEGIN(readability-redundant-member-init): lets designated initialisers leave these out
/// A scatter has the same lists under other names.
struct GatherDimensions {
  Axes offset_dims{};
  Axes collapsed_slice_dims{};
  Axes start_index_map{};
  std::int64_t index_vector_dim = 0;
  Axes operand_batching_dims{};
  Axes start_indices_batching_dims{};
};

struct Definition {
  enum Kind : std::uint8_t {
    Transpose,           // (x): `axes` is the permutation
    Pad,                 // (x, padding value, then low, high and interior for each axis)
    Gather,              // (x, start indices, slice sizes): under `dimensions`
    DynamicSlice,        // (x, slice sizes, starts...)
    DynamicUpdateSlice,  // (x, update, starts...)
    Iota,                // (extents...): along the one axis in `axes`
    Bitcast,             // (x)
  };
  Kind kind;
  Values operands;
  Axes axes{};
  GatherDimensions dimensions{};
};
// NOLINTEND(readability-redundant-member-init)

}  // namespace stride0
