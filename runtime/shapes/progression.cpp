#include "runtime/shapes/progression.h"

namespace stride0::runtime {
namespace {

/// No progression has a value or a step beyond this, so sums of them cannot overflow.
constexpr int64_t largest_value = int64_t{1} << 60;

__extension__ using Wide = __int128;

struct Range {
  Wide low;
  Wide high;

  [[nodiscard]] bool within(Wide least, Wide most) const { return low >= least && high <= most; }
};

Range range_of(const Progression& values, int64_t scale = 1) {
  Range range{Wide{values.offset} * scale, Wide{values.offset} * scale};
  for (const Factor& factor : values.factors) {
    const Wide reach = Wide{factor.stride * (factor.extent - 1)} * scale;
    (reach < 0 ? range.low : range.high) += reach;
  }
  return range;
}

bool is_modest(Range range) { return range.within(-largest_value, largest_value); }

bool is_constant(const Progression& values) {
  return std::ranges::all_of(values.factors, [](const Factor& f) { return f.stride == 0; });
}

bool fits(const Progression& values, Arithmetic type) {
  const Wide size = Wide{1} << (type.is_signed ? type.bits - 1 : type.bits);
  return range_of(values).within(type.is_signed ? -size : 0, size - 1);
}

/// a * a_scale + b * b_scale.
std::optional<Progression> combine(Planner& planner, const Progression& a, int64_t a_scale,
                                   const Progression& b, int64_t b_scale) {
  if (!is_modest(range_of(a, a_scale)) || !is_modest(range_of(b, b_scale))) return std::nullopt;
  Progression sum = progression(planner, a.offset * a_scale + b.offset * b_scale, 0, a.count);
  const auto factors = planner.make<Factor>(std::ssize(a.factors) + std::ssize(b.factors));
  size_t first = factors.size();
  Runs a_runs(a.factors);
  Runs b_runs(b.factors);
  for (int64_t left = a.count; left > 1; left /= factors[first].extent) {
    const Factor x = a_runs.current();
    const Factor y = b_runs.current();
    const int64_t extent = std::min(x.extent, y.extent);
    if (!a_runs.take(extent) || !b_runs.take(extent)) return std::nullopt;
    factors[--first] = {extent, x.stride * a_scale + y.stride * b_scale, 0};
  }
  sum.factors = factors.subspan(first);
  return is_modest(range_of(sum)) ? std::optional(sum) : std::nullopt;
}

/// For the ops that depend on the order of a and b, where that is the same at every position.
std::optional<Progression> by_order(Planner& planner, IntegerOp op, const Progression& a,
                                    const Progression& b) {
  const std::optional<Progression> difference = combine(planner, a, 1, b, -1);
  if (!difference) return std::nullopt;
  const auto [low, high] = range_of(*difference);
  const auto truth = [&](bool value) { return progression(planner, value ? 1 : 0, 0, a.count); };
  if (op == IntegerOp::Minimum && (high <= 0 || low >= 0)) return high <= 0 ? a : b;
  if (op == IntegerOp::Maximum && (high <= 0 || low >= 0)) return high <= 0 ? b : a;
  if (op == IntegerOp::Less && (high < 0 || low >= 0)) return truth(high < 0);
  if (op == IntegerOp::LessEqual && (high <= 0 || low > 0)) return truth(high <= 0);
  const bool same = low == 0 && high == 0;
  if ((op == IntegerOp::Equal || op == IntegerOp::NotEqual) && (same || high < 0 || low > 0))
    return truth(same == (op == IntegerOp::Equal));
  return std::nullopt;
}

/// As if the type were wide enough for every value.
std::optional<Progression> without_wrapping(Planner& planner, IntegerOp op, const Progression& a,
                                            const Progression& b) {
  const auto times = [&](const Progression& values, int64_t scale) {
    return combine(planner, values, scale, values, 0);
  };
  const Range range = range_of(a);
  switch (op) {
    case IntegerOp::Convert: return a;
    case IntegerOp::Add: return combine(planner, a, 1, b, 1);
    case IntegerOp::Subtract: return combine(planner, a, 1, b, -1);
    case IntegerOp::Negate: return times(a, -1);
    case IntegerOp::Multiply:
      if (is_constant(a)) return times(b, a.offset);
      return is_constant(b) ? times(a, b.offset) : std::nullopt;
    case IntegerOp::Abs:
      return range.low >= 0 || range.high <= 0 ? times(a, range.low >= 0 ? 1 : -1) : std::nullopt;
    case IntegerOp::Remainder:
      return is_constant(b) && range.within(0, b.offset - 1) ? std::optional(a) : std::nullopt;
    default: return by_order(planner, op, a, b);
  }
}

}  // namespace

Progression progression(Planner& planner, int64_t first, int64_t step, int64_t count) {
  const auto shape = planner.make<int64_t>(1);
  shape[0] = count;
  Progression values = dense_view(planner, nullptr, first, 1, shape);
  for (Factor& factor : values.factors) factor.stride = step;
  return values;
}

std::optional<Progression> progression_of(Planner& planner, List values) {
  if (values.empty()) return std::nullopt;
  for (size_t i = 0; i < values.size(); ++i)
    if (!is_modest({values[i], values[i]}) ||
        (i >= 2 && values[i] - values[i - 1] != values[1] - values[0]))
      return std::nullopt;
  return progression(planner, values[0], values.size() > 1 ? values[1] - values[0] : 0,
                     std::ssize(values));
}

std::optional<Progression> apply(Planner& planner, Arithmetic op,
                                 std::span<const Progression> operands) {
  const Progression& a = operands.front();
  if (op.op == IntegerOp::Select)
    return is_constant(a) ? std::optional(operands[a.offset != 0 ? 1 : 2]) : std::nullopt;
  const Progression& b = operands.back();
  if (is_constant(a) && is_constant(b)) {
    const int64_t value = op(a.offset, b.offset, 0);
    return is_modest({value, value}) ? std::optional(progression(planner, value, 0, a.count))
                                     : std::nullopt;
  }
  if (!fits(a, op) || !fits(b, op)) return std::nullopt;
  const std::optional<Progression> result = without_wrapping(planner, op.op, a, b);
  return result && fits(*result, op) ? result : std::nullopt;
}

List Integers::list(Planner& planner) const {
  if (spaced != nullptr && written->empty()) {
    const auto values = planner.make<int64_t>(spaced->count);
    for (int64_t i = 0; i < spaced->count; ++i) values[i] = offset_of(*spaced, i);
    *written = values;
  }
  return *written;
}

std::optional<Progression> Integers::as_progression(Planner& planner, int64_t count) const {
  if (spaced != nullptr) return *spaced;
  const std::optional<Progression> values = progression_of(planner, *written);
  return values && values->count == 1 ? progression(planner, values->offset, 0, count) : values;
}

}  // namespace stride0::runtime
