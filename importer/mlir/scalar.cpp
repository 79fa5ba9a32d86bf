// The arith, math and complex dialects, on scalars and on tensors.
#include <llvm/ADT/StringExtras.h>
#include <llvm/ADT/StringMap.h>
#include <mlir/IR/BuiltinAttributes.h>

#include "graph/builder/derived_ops.h"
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

/// An op that is no single row of the graph's table. `x` and `y` are its first and last operands.
struct Composed {
  const Site& site;
  Builder& b;
  Value x;
  Value y;
  Element type;
};

Value ignoring_nan(const Composed& c, Op op) {
  const auto is_nan = [&](Value value) { return c.b.map(Op::NotEqual, {value, value}); };
  const Value both = c.b.map(op, {c.x, c.y});
  return c.b.map(Op::Select, {is_nan(c.x), c.y, c.b.map(Op::Select, {is_nan(c.y), c.x, both})});
}

Value trailing_zeros(const Composed& c) {
  const Value below = c.b.map(Op::Subtract, {c.x, c.b.number(1, c.x)});
  return c.b.map(Op::Popcount, {c.b.map(Op::And, {c.b.map(Op::Not, {c.x}), below})});
}

using Composition = Value (*)(const Composed&);

const llvm::StringMap<Composition>& composed_ops() {
  static const auto table = [] {
    llvm::StringMap<Composition> ops;
    const auto add = [&](llvm::StringRef names, Composition compose) {
      for (const llvm::StringRef name : llvm::split(names, ' ')) ops[name] = compose;
    };
    using C = const Composed&;
    add("cmpi", [](C c) { return compare_integers(c.site); });
    add("cmpf", [](C c) { return compare_floats(c.site); });
    add("extf fptosi truncf", [](C c) {
      if (c.site.find("roundingmode")) c.b.fail("a rounding mode is not supported");
      return c.b.convert(c.x, c.type);
    });
    add("extsi sitofp", [](C c) { return c.b.convert(as_signed(c.b, c.x), c.type); });
    add("extui uitofp", [](C c) { return c.b.convert(as_unsigned(c.b, c.x), c.type); });
    add("trunci index_cast", [](C c) { return truncate(c.b, as_signed(c.b, c.x), c.type); });
    add("index_castui", [](C c) { return truncate(c.b, as_unsigned(c.b, c.x), c.type); });
    add("fptoui", [](C c) {
      return c.b.convert(c.b.convert(c.x, integer_type(bits_of(c.type), Unsigned)), c.type);
    });
    add("floordivsi", [](C c) { return divide_rounding(c.b, c.x, c.y, false); });
    add("ceildivsi", [](C c) { return divide_rounding(c.b, c.x, c.y, true); });
    add("ceildivui", [](C c) {
      return c.b.convert(divide_rounding(c.b, as_unsigned(c.b, c.x), as_unsigned(c.b, c.y), true),
                         c.type);
    });
    add("bitcast", [](C c) { return c.b.reinterpret(c.x, c.type); });
    add("maxnumf", [](C c) { return ignoring_nan(c, Op::Maximum); });
    add("minnumf", [](C c) { return ignoring_nan(c, Op::Minimum); });
    add("copysign", [](C c) { return copy_sign(c.b, c.x, c.y); });
    add("clampf", [](C c) {
      return c.b.map(Op::Maximum, {c.b.map(Op::Minimum, {c.x, c.y}), c.site.operands[1]});
    });
    add("trunc",
        [](C c) { return copy_sign(c.b, c.b.map(Op::Floor, {c.b.map(Op::Abs, {c.x})}), c.x); });
    add("isnan", [](C c) { return c.b.map(Op::NotEqual, {c.x, c.x}); });
    add("isinf", [](C c) { return is_infinite(c.b, c.x, 0); });
    add("cttz", trailing_zeros);
    add("exp2", [](C c) { return c.b.map(Op::Power, {c.b.number(2, c.x), c.x}); });
    add("conj", [](C c) { return conjugate(c.b, c.x); });
    add("fma", [](C c) {
      if (c.type == Element::F64) c.b.fail(unsupported_op, " for elements of type f64");
      return fused_multiply_add(c.b, c.x, c.site.operands[1], c.y);
    });
    add("fpowi", [](C c) {
      // In f64, so that narrower types are rounded as good as once.
      const Values wide = {c.b.convert(c.x, Element::F64), c.b.convert(c.y, Element::F64)};
      return c.b.convert(c.b.map(Op::Power, wide), c.type);
    });
    return ops;
  }();
  return table;
}

Value constant(const Site& s) {
  const auto parts = mlir::dyn_cast<mlir::ArrayAttr>(s.find("value"));
  if (!parts) return s.translator.constant(s.find("value"));
  return s.b.map(Op::Complex, {s.translator.constant(parts[0]), s.translator.constant(parts[1])});
}

Value apply(const Site& s) {
  const Value x = s.operands.front();
  // Widening an i1 would change these counts.
  if (s.b.element(x) == Element::I1) {
    if (s.name == "ctpop") return x;
    if (s.name == "ctlz" || s.name == "cttz") return s.b.map(Op::Not, {x});
  }
  if (const auto direct = direct_ops().find(s.name); direct != direct_ops().end())
    return apply_direct(s, direct->second.first, direct->second.second);
  return composed_ops().at(s.name)({s, s.b, x, s.operands.back(), s.result_type().element});
}

}  // namespace

Rule scalar_rule(llvm::StringRef name) {
  if (name == "constant") return one(constant);
  return direct_ops().contains(name) || composed_ops().contains(name) ? one(apply) : nullptr;
}

}  // namespace stride0
