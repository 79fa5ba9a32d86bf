// The scalar ops. To add one: a row here, its meaning in reference/ops.cpp, and its lowering under
// lowering. The importer and the property tests follow from the row.
#pragma once

#include <optional>

#include "graph/ir/element.h"

namespace stride0 {

enum class Yields : std::uint8_t { Same, Bool, Part, Pair, Given };

// Name, HLO spelling, operands, kinds accepted, result, cost in vector instructions for f32, and
// whether real results are correctly rounded.
// clang-format off
#define STRIDE0_OPS(ROW)                                                                  \
  ROW(Convert,              "convert",                1, AnyKind,  Given, 2,   true)      \
  ROW(Add,                  "add",                    2, AnyKind,  Same,  1,   true)      \
  ROW(Subtract,             "subtract",               2, Numeric,  Same,  1,   true)      \
  ROW(Multiply,             "multiply",               2, AnyKind,  Same,  1,   true)      \
  ROW(MultiplyAdd,          "fma",                    3, Floating, Same,  1,   true)      \
  ROW(Divide,               "divide",                 2, Numeric,  Same,  10,  true)      \
  ROW(Remainder,            "remainder",              2, Integer | Floating, Same, 40, true) \
  ROW(Power,                "power",                  2, Numeric,  Same,  100, false)     \
  ROW(Minimum,              "minimum",                2, AnyKind,  Same,  3,   true)      \
  ROW(Maximum,              "maximum",                2, AnyKind,  Same,  3,   true)      \
  ROW(And,                  "and",                    2, Logical,  Same,  1,   true)      \
  ROW(Or,                   "or",                     2, Logical,  Same,  1,   true)      \
  ROW(Xor,                  "xor",                    2, Logical,  Same,  1,   true)      \
  ROW(Not,                  "not",                    1, Logical,  Same,  1,   true)      \
  ROW(Negate,               "negate",                 1, Numeric,  Same,  1,   true)      \
  ROW(Abs,                  "abs",                    1, Numeric,  Part,  1,   true)      \
  ROW(Sign,                 "sign",                   1, Numeric,  Same,  4,   true)      \
  ROW(ShiftLeft,            "shift_left",             2, Integer,  Same,  2,   true)      \
  ROW(ShiftRightArithmetic, "shift_right_arithmetic", 2, Integer,  Same,  2,   true)      \
  ROW(ShiftRightLogical,    "shift_right_logical",    2, Integer,  Same,  2,   true)      \
  ROW(Popcount,             "popcnt",                 1, Integer,  Same,  6,   true)      \
  ROW(LeadingZeros,         "count_leading_zeros",    1, Integer,  Same,  12,  true)      \
  ROW(Equal,                "compare EQ",             2, AnyKind,  Bool,  1,   true)      \
  ROW(NotEqual,             "compare NE",             2, AnyKind,  Bool,  1,   true)      \
  ROW(Less,                 "compare LT",             2, AnyKind,  Bool,  1,   true)      \
  ROW(LessEqual,            "compare LE",             2, AnyKind,  Bool,  1,   true)      \
  ROW(Select,               "select",                 3, AnyKind,  Same,  1,   true)      \
  ROW(Bitcast,              "bitcast_convert",        1, Logical | Floating, Given, 0, true) \
  ROW(Complex,              "complex",                2, Floating, Pair,  0,   true)      \
  ROW(Real,                 "real",                   1, Inexact,  Part,  0,   true)      \
  ROW(Imag,                 "imag",                   1, Inexact,  Part,  0,   true)      \
  ROW(IsFinite,             "is_finite",              1, Floating, Bool,  2,   true)      \
  ROW(Floor,                "floor",                  1, Floating, Same,  1,   true)      \
  ROW(Ceil,                 "ceil",                   1, Floating, Same,  1,   true)      \
  ROW(RoundEven,            "round_nearest_even",     1, Floating, Same,  1,   true)      \
  ROW(RoundAway,            "round_nearest_afz",      1, Floating, Same,  5,   true)      \
  ROW(Square,               "square",                 1, Numeric,  Same,  1,   true)      \
  ROW(Sqrt,                 "sqrt",                   1, Inexact,  Same,  14,  true)      \
  ROW(Rsqrt,                "rsqrt",                  1, Inexact,  Same,  24,  false)     \
  ROW(Cbrt,                 "cbrt",                   1, Inexact,  Same,  80,  false)     \
  ROW(Exp,                  "exponential",            1, Inexact,  Same,  20,  false)     \
  ROW(Expm1,                "exponential_minus_one",  1, Inexact,  Same,  26,  false)     \
  ROW(Log,                  "log",                    1, Inexact,  Same,  34,  false)     \
  ROW(Log1p,                "log_plus_one",           1, Inexact,  Same,  48,  false)     \
  ROW(Log2,                 "log2",                   1, Floating, Same,  70,  false)     \
  ROW(Log10,                "log10",                  1, Floating, Same,  70,  false)     \
  ROW(Logistic,             "logistic",               1, Inexact,  Same,  34,  false)     \
  ROW(Tanh,                 "tanh",                   1, Inexact,  Same,  30,  false)     \
  ROW(Sin,                  "sine",                   1, Inexact,  Same,  36,  false)     \
  ROW(Cos,                  "cosine",                 1, Inexact,  Same,  36,  false)     \
  ROW(Tan,                  "tan",                    1, Inexact,  Same,  60,  false)     \
  ROW(Atan2,                "atan2",                  2, Inexact,  Same,  70,  false)     \
  ROW(Asin,                 "asin",                   1, Inexact,  Same,  60,  false)     \
  ROW(Acos,                 "acos",                   1, Inexact,  Same,  60,  false)     \
  ROW(Atan,                 "atan",                   1, Inexact,  Same,  60,  false)     \
  ROW(Sinh,                 "sinh",                   1, Inexact,  Same,  60,  false)     \
  ROW(Cosh,                 "cosh",                   1, Inexact,  Same,  60,  false)     \
  ROW(Asinh,                "asinh",                  1, Inexact,  Same,  60,  false)     \
  ROW(Acosh,                "acosh",                  1, Inexact,  Same,  60,  false)     \
  ROW(Atanh,                "atanh",                  1, Inexact,  Same,  60,  false)     \
  ROW(Erf,                  "erf",                    1, Floating, Same,  32,  false)     \
  ROW(Erfc,                 "erfc",                   1, Floating, Same,  70,  false)     \
  ROW(ErfInv,               "erf_inv",                1, Floating, Same,  200, false)     \
  ROW(Lgamma,               "lgamma",                 1, Floating, Same,  100, false)     \
  ROW(Digamma,              "digamma",                1, Floating, Same,  200, false)     \
  ROW(BesselI1e,            "bessel_i1e",             1, Floating, Same,  200, false)     \
  ROW(Zeta,                 "zeta",                   2, Floating, Same,  200, false)     \
  ROW(Polygamma,            "polygamma",              2, Floating, Same,  300, false)
// clang-format on

enum class Op : std::uint8_t {
#define STRIDE0_ENUMERATOR(name, ...) name,
  STRIDE0_OPS(STRIDE0_ENUMERATOR)
#undef STRIDE0_ENUMERATOR
};

struct OpInfo {
  Op op;
  std::string_view name;
  int arity;
  int kinds;
  Yields yields;
  int cost;
  bool exact;
};

inline constexpr auto op_table = std::to_array<OpInfo>({
#define STRIDE0_ROW(op, name, arity, kinds, yields, cost, exact) \
  {Op::op, name, arity, kinds, Yields::yields, cost, exact},
    STRIDE0_OPS(STRIDE0_ROW)
#undef STRIDE0_ROW
});

constexpr const OpInfo& info(Op op) { return op_table[static_cast<size_t>(op)]; }

constexpr std::optional<Op> op_named(std::string_view name) {
  for (const OpInfo& row : op_table)
    if (row.name == name) return row.op;
  return std::nullopt;
}

/// Whether every correct implementation gives the same bits for operands of this type.
constexpr bool is_exact(Op op, Element operand) {
  if (is(operand, ComplexKind) &&
      (op == Op::Divide || op == Op::Abs || op == Op::Sign || op == Op::Sqrt || op == Op::Square))
    return false;
  return info(op).exact || is(operand, Logical);
}

}  // namespace stride0
