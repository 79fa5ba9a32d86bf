#include "graph/loops/induction.h"

#include <algorithm>

namespace stride0 {
namespace {

bool is_map(const Node& node, Op op) { return node.kind == NodeKind::Map && node.op == op; }

}  // namespace

std::optional<Induction> Induction::of(const Builder& b, const Iteration& iteration) {
  const Node& test = b.node(unrefined(b, iteration.condition));
  if (!is_map(test, Op::Less)) return std::nullopt;
  Induction induction(b, iteration);
  induction.type_ = b.element(test.inputs[0]);
  if (!induction.counts_from_zero(unrefined(b, test.inputs[0]))) return std::nullopt;
  induction.iterations_ = known_integer(b, test.inputs[1]);
  for (Value value = 0; value < iteration.first; ++value) {
    const Node& node = b.node(value);
    if (node.kind != NodeKind::Assert || node.guard != no_value) continue;
    if (const Node& claim = b.node(unrefined(b, node.inputs[0])); is_map(claim, Op::Equal))
      induction.asserted_equal_.emplace_back(known_integer(b, claim.inputs[0]),
                                             known_integer(b, claim.inputs[1]));
  }
  return induction;
}

bool Induction::counts(size_t state) const {
  const Node& next = b_.node(unrefined(b_, iteration_.next[state]));
  if (next.rank != 0 || !is_map(next, Op::Add) ||
      (next.element != Element::I32 && next.element != Element::I64))
    return false;
  const auto adds_one_to = [&](int side) {
    return unrefined(b_, next.inputs[side]) == iteration_.carried[state] &&
           known_integer(b_, next.inputs[1 - side]).constant() == 1;
  };
  return adds_one_to(0) || adds_one_to(1);
}

bool Induction::counts_from_zero(Value value) const {
  const size_t state = std::ranges::find(iteration_.carried, value) - iteration_.carried.begin();
  return state < iteration_.carried.size() && counts(state) && b_.element(value) == type_ &&
         known_integer(b_, iteration_.initials[state]).constant() == 0;
}

/// JAX asserts that each extent equals the first one that had its symbol.
KnownInteger Induction::settled(KnownInteger known) const {
  for (const auto& [later, first] : asserted_equal_)
    if (known.unknown && known.unknown == later.unknown && later.offset == 0 && first.offset == 0)
      known.unknown = first.unknown;
  return known;
}

bool Induction::are_equal(const KnownInteger& a, const KnownInteger& b, int64_t less) const {
  return settled(a).equals(settled(b), less);
}

std::optional<Direction> Induction::reads(Value value) const {
  const std::optional<Definition>& read = b_.node(value).definition;
  if (!read || read->operands.size() < 3) return std::nullopt;
  const Values& operands = read->operands;
  const auto sizes_in = [&](Value vector) {
    return [this, vector](int64_t axis) { return known_entry(b_, vector, axis); };
  };
  if (read->kind == Definition::DynamicSlice)
    return direction_of(operands[0], operands[2], sizes_in(operands[1]));
  // JAX writes x[i] so where the rows are of a symbolic length.
  const GatherDimensions& dimensions = read->dimensions;
  if (read->kind == Definition::Gather && dimensions.start_index_map == Axes{0} &&
      dimensions.index_vector_dim == 0 && dimensions.operand_batching_dims.empty())
    return direction_of(operands[0], operands[1], sizes_in(operands[2]));
  return std::nullopt;
}

std::optional<Direction> Induction::writes(Value value) const {
  const std::optional<Definition>& write = b_.node(value).definition;
  if (!write || write->kind != Definition::DynamicUpdateSlice || write->operands.size() < 3)
    return std::nullopt;
  const Values& operands = write->operands;
  return direction_of(operands[0], operands[2],
                      [&](int64_t axis) { return known_extent(b_, operands[1], axis); });
}

std::optional<Direction> Induction::direction_of(
    Value rows, Value start, const std::function<KnownInteger(int64_t)>& size) const {
  if (size(0).constant() != 1 || !are_equal(known_extent(b_, rows, 0), iterations_))
    return std::nullopt;
  // The other starts are then clamped to 0.
  for (int64_t axis = 1; axis < b_.rank(rows); ++axis)
    if (!are_equal(size(axis), known_extent(b_, rows, axis))) return std::nullopt;
  int steps_left = 256;
  const std::optional<Row> row = row_in(start, steps_left);
  return row && row->offset == 0 ? std::optional(row->direction) : std::nullopt;
}

std::optional<Induction::Row> Induction::row_in(Value value, int& steps_left) const {
  const Node& node = b_.node(value);
  const Values& in = node.inputs;
  if (--steps_left < 0 || node.rank < 0 || node.rank > 1) return std::nullopt;
  switch (node.kind) {
    case NodeKind::Carried:
      return counts_from_zero(value) ? std::optional(Row{Direction::Forward}) : std::nullopt;
    case NodeKind::Refine:
    case NodeKind::Broadcast:
    case NodeKind::Reshape: return row_in(in[0], steps_left);
    case NodeKind::Slice:
      if (known_entry(b_, in[1], 0).constant() != 0) return std::nullopt;
      return row_in(in[0], steps_left);
    case NodeKind::Concatenate:
      if (known_extent(b_, in[0], 0).constant() != 1) return std::nullopt;
      return row_in(in[0], steps_left);
    case NodeKind::Map: return computed_row(node, steps_left);
    default: return std::nullopt;
  }
}

/// Follows `n - i - 1`, and the clamps and wraps that change no row's number.
std::optional<Induction::Row> Induction::computed_row(const Node& node, int& steps_left) const {
  const auto known = [&](Value value) { return known_integer(b_, value); };
  const auto exact = [&](Value value) {
    const std::optional<Row> row = row_in(value, steps_left);
    return row && row->offset == 0 ? row : std::nullopt;
  };
  const Values& in = node.inputs;
  switch (node.op) {
    case Op::Convert: return node.element == Element::I64 ? exact(in[0]) : std::nullopt;
    case Op::Maximum:
      if (known(in[0]).constant() == 0) return exact(in[1]);
      return known(in[1]).constant() == 0 ? exact(in[0]) : std::nullopt;
    case Op::Minimum: return are_equal(known(in[1]), iterations_, 1) ? exact(in[0]) : std::nullopt;
    case Op::Select: {
      const Node& test = b_.node(unrefined(b_, in[0]));
      const bool is_never_true =
          is_map(test, Op::Less) && known(test.inputs[1]).constant() == 0 && exact(test.inputs[0]);
      return is_never_true ? row_in(in[2], steps_left) : std::nullopt;
    }
    case Op::Subtract: {
      if (known(in[1]).constant() == 1) {
        const std::optional<Row> row = row_in(in[0], steps_left);
        return row ? std::optional(Row{row->direction, row->offset - 1}) : std::nullopt;
      }
      const std::optional<Row> row = exact(in[1]);
      if (!row || row->direction != Direction::Forward) return std::nullopt;
      for (const int64_t less : {0, 1})
        if (are_equal(known(in[0]), iterations_, less)) return Row{Direction::Backward, 1 - less};
      return std::nullopt;
    }
    default: return std::nullopt;
  }
}

}  // namespace stride0
