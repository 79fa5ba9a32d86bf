#include "program/fusion/unrolled_order.h"

#include "graph/ir/fixed_order.h"
#include "runtime/abi/reduction_order.h"

namespace stride0 {
namespace {

/// Turns the order of negative floats around, and back.
Expression flip_negatives(Expressions& all, Element type, Expression bits) {
  const int last = bits_of(type) - 1;
  const Expression signs =
      all.apply(Op::ShiftRightArithmetic, type,
                {bits, all.constant(type, {static_cast<std::uint64_t>(last)})});
  const Expression magnitude = all.constant(type, {(std::uint64_t{1} << last) - 1});
  return all.apply(Op::Xor, type, {bits, all.apply(Op::And, type, {signs, magnitude})});
}

/// NaNs lie at both ends of the order. Adding this wraps those that would lose around to the end
/// that wins.
Expression rotation(Expressions& all, Op op, Element floats, Element keys) {
  const std::uint64_t nans = sign_mask(floats) - 1 - greatest_float(floats);
  return all.constant(keys, {encode_integer(keys, op == Op::Minimum ? nans : 0 - nans)});
}

}  // namespace

Expression combine_in_order(Expressions& expressions, Op op, std::vector<Expression> items,
                            int64_t row) {
  const auto combine = [&](Expression a, Expression b) {
    return expressions.apply(op, expressions.element(a), {a, b});
  };
  const auto in_sequence = [&](std::span<const Expression> all) {
    Expression sum = all[0];
    for (const Expression item : all.subspan(1)) sum = combine(sum, item);
    return sum;
  };

  const size_t part = row == 0 ? 1 << runtime::usual_run_shift : row;
  std::vector<Expression> parts;
  for (size_t first = 0; first < items.size(); first += part) {
    const auto own = std::span(items).subspan(first, std::min(part, items.size() - first));
    parts.push_back(row == 0 ? in_sequence(own) : combine_in_lanes<Expression>(own, combine));
  }
  return combine_in_lanes<Expression>(parts, combine);
}

Expression to_key(Expressions& all, Op op, Expression value) {
  const Element floats = all.element(value);
  const Element keys = integer_type(bits_of(floats), Signed);
  const Expression ordered = flip_negatives(all, keys, all.apply(Op::Bitcast, keys, {value}));
  return all.apply(Op::Add, keys, {ordered, rotation(all, op, floats, keys)});
}

Expression from_key(Expressions& all, Op op, Element type, Expression key) {
  const Element keys = all.element(key);
  const Expression ordered = all.apply(Op::Subtract, keys, {key, rotation(all, op, type, keys)});
  return all.apply(Op::Bitcast, type, {flip_negatives(all, keys, ordered)});
}

}  // namespace stride0
