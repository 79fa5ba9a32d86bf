// A value during fusion. It is not stored, but described: as one or more pieces, each a scalar
// expression over views.
#pragma once

#include <algorithm>

#include "program/fusion/expressions.h"
#include "program/shapes/shapes.h"

namespace stride0 {

struct Piece {
  Register guard;                 // it exists only in calls where this is true
  std::vector<ViewOp> placement;  // takes a view of the whole value to a view of the piece
  Register shape;
  Expression expression;
  int layer = 0;  // where pieces overlap, as an update's do, the highest layer counts
  /// The slice of it that higher layers cover, if that is most of it.
  std::optional<ViewOp> hole;
};

/// A single piece is the whole value.
using Pieces = std::vector<Piece>;

inline Register apply_all(const std::vector<ViewOp>& ops, Assembler& code, Register view) {
  for (const ViewOp& op : ops) view = op.apply(code, view);
  return view;
}

/// A reshape can be pushed into a destination only while that is dense.
inline bool needs_dense_destination(const Pieces& pieces) {
  return std::ranges::any_of(pieces, [](const Piece& piece) {
    return std::ranges::count(piece.placement, Opcode::Reshape, &ViewOp::opcode) > 0;
  });
}

inline int top_layer(const Pieces& pieces) {
  return std::ranges::max(pieces, {}, &Piece::layer).layer;
}

}  // namespace stride0
