// The arith, math and complex dialects, on scalars and on tensors.
#include <llvm/ADT/StringExtras.h>
#include <llvm/ADT/StringMap.h>
#include <mlir/IR/BuiltinAttributes.h>

#include "graph/derived_ops.h"
#include "importer/mlir/translator.h"

namespace stride0 {
namespace {

Value as_unsigned(Builder& b, Value x) {
  return b.convert(x, integer_type(bits_of(b.element(x)), Unsigned));
}

/// In these dialects a true i1 is -1 when read as signed.
Value as_signed(Builder& b, Value x) {
  return b.element(x) == Element::I1 ? b.map(Op::Negate, {b.convert(x, Element::I8)}) : x;
}

/// Keeps the low bits, also for i1.
Value truncate(Builder& b, Value x, Element type) {
  return b.convert(type == Element::I1 ? b.map(Op::And, {x, b.number(1, x)}) : x, type);
}

enum Reading : std::uint8_t { AsIs, AsUnsigned };

const llvm::StringMap<std::pair<Op, Reading>>& direct_ops() {
  static const auto table = [] {
    llvm::StringMap<std::pair<Op, Reading>> ops;
    const auto add = [&](Op op, llvm::StringRef names, Reading reading = AsIs) {
      for (const llvm::StringRef name : llvm::split(names, ' ')) ops[name] = {op, reading};
    };
    add(Op::Add, "addf addi add");
    add(Op::Subtract, "subf subi sub");
    add(Op::Multiply, "mulf muli mul");
    add(Op::Divide, "divf divsi div");
    add(Op::Divide, "divui", AsUnsigned);
    add(Op::Remainder, "remf remsi");
    add(Op::Remainder, "remui", AsUnsigned);
    add(Op::Maximum, "maximumf maxsi");
    add(Op::Maximum, "maxui", AsUnsigned);
    add(Op::Minimum, "minimumf minsi");
    add(Op::Minimum, "minui", AsUnsigned);
    add(Op::Power, "powf ipowi pow");
    add(Op::And, "andi");
    add(Op::Or, "ori");
    add(Op::Xor, "xori");
    add(Op::ShiftLeft, "shli");
    add(Op::ShiftRightArithmetic, "shrsi");
    add(Op::ShiftRightLogical, "shrui");
    add(Op::Negate, "negf neg");
    add(Op::Abs, "absf absi");
    add(Op::Popcount, "ctpop");
    add(Op::LeadingZeros, "ctlz");
    add(Op::Exp, "exp");
    add(Op::Expm1, "expm1");
    add(Op::Log1p, "log1p");
    add(Op::Sin, "sin");
    add(Op::Cos, "cos");
    add(Op::RoundAway, "round");
    add(Op::RoundEven, "roundeven");
    add(Op::IsFinite, "isfinite");
    add(Op::Complex, "create");
    add(Op::Real, "re");
    add(Op::Imag, "im");
    add(Op::Equal, "eq");
    add(Op::NotEqual, "neq");
    for (const OpInfo& row : op_table) ops.try_emplace(row.name, row.op, AsIs);
    return ops;
  }();
  return table;
}

Value apply_direct(const Site& s, Op op, Reading reading) {
  Values operands = s.operands;
  const bool wraps = s.b.element(operands.back()) == Element::I1 && op != Op::Select &&
                     op != Op::And && op != Op::Or && op != Op::Xor;
  for (Value& operand : operands) {
    if (wraps)
      operand = reading == AsUnsigned ? s.b.convert(operand, Element::I8) : as_signed(s.b, operand);
    if (reading == AsUnsigned) operand = as_unsigned(s.b, operand);
  }
  const Value result = s.b.map(op, operands);
  return wraps || reading == AsUnsigned ? truncate(s.b, result, s.result_type().element) : result;
}

Value compare_integers(const Site& s) {
  constexpr std::string_view directions[] = {"EQ", "NE", "LT", "LE", "GT",
                                             "GE", "LT", "LE", "GT", "GE"};
  const int64_t predicate = s.integer("predicate");
  const auto read = predicate >= 6 ? as_unsigned : as_signed;
  const Value a = read(s.b, s.operands[0]);
  return compare(s.b, directions[predicate], a, read(s.b, s.operands[1]));
}

/// The predicates are false, six ordered ones, "ordered", six unordered ones, "unordered" and true.
Value compare_floats(const Site& s) {
  constexpr std::string_view directions[] = {"EQ", "GT", "GE", "LT", "LE", "NE"};
  Builder& b = s.b;
  const Value x = s.operands[0];
  const Value y = s.operands[1];
  const int64_t predicate = s.integer("predicate");
  const Value unordered = b.map(Op::Or, {b.map(Op::NotEqual, {x, x}), b.map(Op::NotEqual, {y, y})});
  const Value ordered = b.map(Op::Not, {unordered});
  if (predicate == 0 || predicate == 15)
    return b.map(predicate == 0 ? Op::And : Op::Or, {ordered, unordered});
  if (predicate == 7 || predicate == 14) return predicate == 7 ? ordered : unordered;
  const Value plain = compare(b, directions[(predicate - 1) % 7], x, y);
  if (predicate == 6) return b.map(Op::And, {plain, ordered});
  return predicate < 7 || predicate == 13 ? plain : b.map(Op::Or, {plain, unordered});
}

Value divide_rounding(Builder& b, Value x, Value y, bool up) {
  const Value zero = b.number(0, x);
  const Value rest = b.map(Op::Remainder, {x, y});
  const Value side = b.map(up ? Op::Equal : Op::NotEqual,
                           {b.map(Op::Less, {rest, zero}), b.map(Op::Less, {y, zero})});
  const Value step =
      b.convert(b.map(Op::And, {b.map(Op::NotEqual, {rest, zero}), side}), b.element(x));
  return b.map(up ? Op::Add : Op::Subtract, {b.map(Op::Divide, {x, y}), step});
}

std::optional<Value> composed(const Site& s) {
  Builder& b = s.b;
  const llvm::StringRef name = s.name;
  const Value x = s.operands.front();
  const Value y = s.operands.back();
  const Element type = s.result_type().element;
  if (name == "cmpi") return compare_integers(s);
  if (name == "cmpf") return compare_floats(s);
  if (name == "extf" || name == "fptosi" || (name == "truncf" && !s.find("roundingmode")))
    return b.convert(x, type);
  if (name == "extsi" || name == "sitofp") return b.convert(as_signed(b, x), type);
  if (name == "extui" || name == "uitofp") return b.convert(as_unsigned(b, x), type);
  if (name == "trunci" || name == "index_cast") return truncate(b, as_signed(b, x), type);
  if (name == "index_castui") return truncate(b, as_unsigned(b, x), type);
  if (name == "fptoui") return b.convert(b.convert(x, integer_type(bits_of(type), Unsigned)), type);
  if (name == "bitcast") return b.reinterpret(x, type);
  if (name == "floordivsi" || name == "ceildivsi")
    return divide_rounding(b, x, y, name == "ceildivsi");
  if (name == "ceildivui")
    return b.convert(divide_rounding(b, as_unsigned(b, x), as_unsigned(b, y), true), type);
  if (name == "maxnumf" || name == "minnumf") {
    const Value both = b.map(name == "maxnumf" ? Op::Maximum : Op::Minimum, {x, y});
    return b.map(Op::Select, {b.map(Op::NotEqual, {x, x}), y,
                              b.map(Op::Select, {b.map(Op::NotEqual, {y, y}), x, both})});
  }
  if (name == "copysign") return copy_sign(b, x, y);
  if (name == "clampf") return b.map(Op::Maximum, {b.map(Op::Minimum, {x, y}), s.operands[1]});
  if (name == "trunc") return copy_sign(b, b.map(Op::Floor, {b.map(Op::Abs, {x})}), x);
  if (name == "isnan") return b.map(Op::NotEqual, {x, x});
  if (name == "isinf") return is_infinite(b, x, 0);
  if (name == "cttz")
    return b.map(Op::Popcount,
                 {b.map(Op::And, {b.map(Op::Not, {x}), b.map(Op::Subtract, {x, b.number(1, x)})})});
  if (name == "exp2") return b.map(Op::Power, {b.number(2, x), x});
  if (name == "conj") return conjugate(b, x);
  if (name == "fma" && type != Element::F64) return fused_multiply_add(b, x, s.operands[1], y);

  // In f64, so that narrower types are rounded as good as once.
  const auto wide = [&](Value value) { return b.convert(value, Element::F64); };
  if (name == "fpowi") return b.convert(b.map(Op::Power, {wide(x), wide(y)}), type);
  return std::nullopt;
}

}  // namespace

std::optional<Values> translate_scalar(const Site& site) {
  if (site.name == "constant") {
    const auto parts = mlir::dyn_cast<mlir::ArrayAttr>(site.find("value"));
    if (parts)
      return Values{site.b.map(
          Op::Complex, {site.translator.constant(parts[0]), site.translator.constant(parts[1])})};
    return Values{site.translator.constant(site.find("value"))};
  }
  if (site.operands.empty() || site.op->getNumResults() != 1) return std::nullopt;
  // Widening an i1 would change these counts.
  if (site.b.element(site.operands[0]) == Element::I1) {
    if (site.name == "ctpop") return site.operands;
    if (site.name == "ctlz" || site.name == "cttz")
      return Values{site.b.map(Op::Not, site.operands)};
  }
  if (const auto direct = direct_ops().find(site.name); direct != direct_ops().end())
    return Values{apply_direct(site, direct->second.first, direct->second.second)};
  if (const std::optional<Value> value = composed(site)) return Values{*value};
  return std::nullopt;
}

}  // namespace stride0
