// Arithmetic, comparisons and conversions.
#include <bit>
#include <cfenv>
#include <cmath>
#include <limits>

#include "tests/cuda/statement.h"

namespace stride0::stand_in {
namespace {

/// Holds any sum or product of two T.
template <typename T>
using Wide = std::conditional_t<std::is_signed_v<T>, __int128, unsigned __int128>;

/// Unsigned, so that it wraps.
template <typename T>
uint64_t wrapping(T value) {
  return static_cast<uint64_t>(+value);
}

template <typename T>
T high_product(T a, T b) {
  return static_cast<Wide<T>>(+a) * b >> 8 * sizeof(T);
}

/// a * b + c, or c - a * b, through the carry flag. The last operand says which half of the
/// product.
template <typename T, int sign>
void accumulate_with_carry(Thread& thread, const Instruction& self) {
  using Bits = std::make_unsigned_t<T>;
  const auto& [result, a, b, c, carry_in, carry_out, is_high] = self.operands;
  const T x = thread.read<T>(a);
  const T y = thread.read<T>(b);
  const Bits product = thread.read<bool>(is_high) ? high_product(x, y) : wrapping(x) * wrapping(y);
  const __int128 total =
      thread.read<Bits>(c) + sign * (__int128{product} + (thread.read<int>(carry_in) & 1));
  thread.write(result, static_cast<Bits>(total));
  thread.write(carry_out, total != static_cast<Bits>(total));
}

template <typename T>
void decode_carrying(Statement& s, bool sets_carry) {
  int is_high = 0;
  if (s.name.starts_with("mad"))
    is_high = s.take_one_of({"lo", "hi"});
  else if (s.operands.size() == 3)
    s.operands = {s.operands[0], s.operands[2], {Zero, 1}, s.operands[1]};
  if (is_high < 0) return;
  s.operands.push_back({s.name.ends_with('c') ? Carry : Zero});
  s.operands.push_back({sets_carry ? Carry : Discarded});
  s.append_constant(is_high);
  s.runs(7, s.name.starts_with("sub") ? accumulate_with_carry<T, -1> : accumulate_with_carry<T, 1>);
}

template <typename T>
void decode_integer(Statement& s) {
  for (const std::string name : {"add", "sub", "mad"})
    if (s.name == name + 'c' || (s.name == name && std::ranges::count(s.modifiers, "cc") != 0))
      return decode_carrying<T>(s, s.take("cc"));
  if (s.name == "add") s.computes([](T a, T b) -> T { return wrapping(a) + wrapping(b); });
  if (s.name == "sub") s.computes([](T a, T b) -> T { return wrapping(a) - wrapping(b); });
  if (s.name == "neg") s.computes([](T a) -> T { return -wrapping(a); });
  if (s.name == "abs") s.computes([](T a) -> T { return a > 0 ? wrapping(a) : -wrapping(a); });
  if (s.name == "min") s.computes([](T a, T b) { return std::min(a, b); });
  if (s.name == "max") s.computes([](T a, T b) { return std::max(a, b); });
  // Division by zero gives an unspecified value, and does not trap.
  if (s.name == "div")
    s.computes([](T a, T b) -> T { return b == 0 ? -1 : static_cast<Wide<T>>(+a) / b; });
  if (s.name == "rem")
    s.computes([](T a, T b) -> T { return b == 0 ? -1 : static_cast<Wide<T>>(+a) % b; });
  if (s.name != "mul" && s.name != "mad") return;
  if (s.name == "mul") s.append_constant(0);
  if (s.take("lo"))
    s.computes([](T a, T b, uint64_t c) -> T { return wrapping(a) * wrapping(b) + c; });
  else if (s.take("hi"))
    s.computes([](T a, T b, uint64_t c) -> T { return wrapping(high_product(a, b)) + c; });
  else if (sizeof(T) < 8 && s.take("wide"))
    s.computes([](T a, T b, uint64_t c) { return wrapping(a) * wrapping(b) + c; });
}

/// Takes a rounding mode, if there is one, and applies it to the handler.
void take_rounding(Statement& s) {
  constexpr int modes[] = {FE_TONEAREST, FE_TOWARDZERO, FE_DOWNWARD, FE_UPWARD};
  const int mode = s.take_one_of({"rn", "rz", "rm", "rp"});
  if (mode <= 0 || s.instruction.run == nullptr) return;
  s.instruction.detail = modes[mode];
  s.instruction.inner = s.instruction.run;
  s.instruction.run = [](Thread& thread, const Instruction& self) {
    std::fesetround(self.detail);
    self.inner(thread, self);
    std::fesetround(FE_TONEAREST);
  };
}

/// A NaN loses to a number, and -0 is less than +0.
template <typename T>
T extreme(T a, T b, bool wants_less) {
  if (__builtin_isnan(a) || __builtin_isnan(b)) return __builtin_isnan(a) ? b : a;
  const bool is_less = a == b ? std::signbit(static_cast<double>(a)) : a < b;
  return is_less == wants_less ? a : b;
}

/// The coarse f64 approximations read and write only the upper word.
double upper_word(double value) {
  if (std::fpclassify(value) == FP_SUBNORMAL) return value * 0;
  if (std::isnan(value)) return value;
  return std::bit_cast<double>(std::bit_cast<uint64_t>(value) >> 32 << 32);
}

template <typename T>
void decode_approximation(Statement& s) {
  if (sizeof(T) == 8 && s.instruction.flushes_subnormals) {
    if (s.name == "rcp") s.computes([](double a) { return upper_word(1 / upper_word(a)); });
    if (s.name == "rsqrt")
      s.computes([](double a) { return upper_word(1 / std::sqrt(upper_word(a))); });
    return;
  }
  if (s.name == "div") s.computes([](T a, T b) -> T { return a * (1 / b); });
  // As wrong as it may be: it rounds the other way.
  if (s.name == "rcp")
    s.computes([](T a) -> T {
      const double exact = 1 / double{a};
      const T nearest = static_cast<T>(exact);
      if constexpr (std::is_same_v<T, float>)
        if (nearest != exact && std::isnormal(nearest))
          return std::nextafter(nearest, nearest < exact ? INFINITY : -INFINITY);
      return nearest;
    });
  if (s.name == "sqrt") s.computes([](T a) -> T { return std::sqrt(double{a}); });
  if (s.name == "rsqrt") s.computes([](T a) -> T { return 1 / std::sqrt(double{a}); });
  if (s.name == "ex2") s.computes([](T a) -> T { return std::exp2(double{a}); });
  if (s.name == "lg2") s.computes([](T a) -> T { return std::log2(double{a}); });
  if (s.name == "sin") s.computes([](T a) -> T { return std::sin(double{a}); });
  if (s.name == "cos") s.computes([](T a) -> T { return std::cos(double{a}); });
}

template <typename T>
void decode_float(Statement& s) {
  using Host = std::conditional_t<std::is_same_v<T, float>, float, double>;
  s.instruction.flushes_subnormals = sizeof(T) > 2 && s.take("ftz");
  s.instruction.saturates = s.take("sat");
  if (s.take("approx")) return decode_approximation<T>(s);
  if (s.name == "neg") return s.computes([](T a) -> T { return -a; });
  if (s.name == "abs") return s.computes([](T a) -> T { return std::fabs(Host{a}); });
  if ((s.name == "min" || s.name == "max") && s.take("NaN")) {
    s.least_capability = 80;
    s.append_constant(s.name == "min" ? 1 : 0);
    return s.computes([](T a, T b, bool wants_less) -> T {
      return __builtin_isunordered(a, b) ? a + b : extreme(a, b, wants_less);
    });
  }
  if (s.name == "min") return s.computes([](T a, T b) { return extreme(a, b, true); });
  if (s.name == "max") return s.computes([](T a, T b) { return extreme(a, b, false); });
  if (s.name == "copysign")
    return s.computes([](uint64_t sign, uint64_t magnitude) {
      constexpr uint64_t sign_bit = uint64_t{1} << (8 * sizeof(T) - 1);
      return (sign & sign_bit) | (magnitude & (sign_bit - 1));
    });
  if (s.name == "add") s.computes([](T a, T b) -> T { return a + b; });
  if (s.name == "sub") s.computes([](T a, T b) -> T { return a - b; });
  if (s.name == "mul") s.computes([](T a, T b) -> T { return a * b; });
  if (s.name == "div") s.computes([](T a, T b) -> T { return a / b; });
  if (s.name == "rcp") s.computes([](T a) -> T { return 1 / a; });
  if (s.name == "sqrt") s.computes([](T a) -> T { return std::sqrt(Host{a}); });
  if (s.name == "fma" || s.name == "mad")
    s.computes([](T a, T b, T c) -> T { return std::fma(Host{a}, Host{b}, Host{c}); });
  take_rounding(s);
}

template <typename T>
void decode_comparison(Statement& s, uint64_t truth) {
  // A relation's position here is the set of outcomes that it accepts.
  enum Outcome : uint8_t { Less = 1, Equal = 2, Greater = 4, Unordered = 8 };
  int accepted = 1 + s.take_one_of({"lt", "eq", "le", "gt", "ne", "ge", "num", "nan", "ltu", "equ",
                                    "leu", "gtu", "neu", "geu"});
  if (accepted == 0 && std::is_unsigned_v<T>)
    accepted = 1 + s.take_one_of({"lo", "eq", "ls", "hi", "ne", "hs"});
  if (accepted == 0) return;
  s.instruction.flushes_subnormals = std::is_same_v<T, float> && s.take("ftz");
  s.append_constant(accepted);
  s.append_constant(truth);
  s.computes([](T a, T b, int outcomes, uint64_t if_true) {
    const Outcome outcome = a < b ? Less : a == b ? Equal : a > b ? Greater : Unordered;
    return (outcome & outcomes) != 0 ? if_true : 0;
  });
}

template <typename T>
void decode_class_test(Statement& s) {
  // Zero counts as normal.
  constexpr int normal = 1 << FP_ZERO | 1 << FP_NORMAL;
  constexpr int finite = normal | 1 << FP_SUBNORMAL;
  constexpr int classes[] = {finite,      1 << FP_INFINITE, finite | 1 << FP_INFINITE,
                             1 << FP_NAN, normal,           1 << FP_SUBNORMAL};
  const int test =
      s.take_one_of({"finite", "infinite", "number", "notanumber", "normal", "subnormal"});
  if (test < 0) return;
  s.append_constant(classes[test]);
  s.computes([](T a, int accepted) { return accepted >> std::fpclassify(a) & 1; });
}

double round_to_integer(double value, int mode) {
  switch (mode) {
    case 0: return std::nearbyint(value);
    case 1: return std::trunc(value);
    case 2: return std::floor(value);
    default: return std::ceil(value);
  }
}

template <typename To, typename From>
To saturate(From value) {
  using Limits = std::numeric_limits<To>;
  if (value <= static_cast<From>(Limits::min())) return Limits::min();
  return value >= static_cast<From>(Limits::max()) ? Limits::max() : static_cast<To>(value);
}

template <typename To, typename From>
void decode_conversion(Statement& s) {
  const bool saturates = s.instruction.saturates = s.take("sat");
  s.instruction.flushes_subnormals = s.take("ftz");
  if constexpr (std::is_integral_v<From> && std::is_integral_v<To>) {
    if (saturates) return s.computes([](From a) { return saturate<To, __int128>(+a); });
    return s.computes([](From a) { return static_cast<To>(wrapping(a)); });
  } else if constexpr (!std::is_integral_v<From>) {
    if (const int mode = s.take_one_of({"rni", "rzi", "rmi", "rpi"}); mode >= 0) {
      s.append_constant(mode);
      return s.computes([](From a, int direction) -> To {
        const double whole = round_to_integer(a, direction);
        if constexpr (std::is_integral_v<To>) {
          if (!std::isnan(whole)) return saturate<To>(whole);
          return sizeof(From) == 8 || sizeof(To) == 8 ? uint64_t{1} << (8 * sizeof(To) - 1) : 0;
        } else {
          return whole;
        }
      });
    }
  }
  if constexpr (!std::is_integral_v<To>) {
    s.computes([](From a) { return static_cast<To>(a); });
    take_rounding(s);
  }
}

/// Runs an f16 handler on each half of its operands.
void on_both_halves(Thread& thread, const Instruction& self) {
  uint32_t both = 0;
  for (const int shift : {0, 16}) {
    Instruction half = self;
    for (Operand& operand : half.operands)
      operand = {Zero, thread.read<uint32_t>(operand) >> shift};
    half.operands[0] = {Discarded};
    self.inner(thread, half);
    both |= uint32_t{thread.read<uint16_t>({Discarded})} << shift;
  }
  thread.write(self.operands[0], both);
}

/// Runs an f16 comparison for each of two predicates. The second is the last operand.
void compare_both_halves(Thread& thread, const Instruction& self) {
  Instruction upper = self;
  upper.operands[0] = self.operands[5];
  for (const int i : {1, 2})
    upper.operands[i] = {Zero, thread.read<uint32_t>(self.operands[i]) >> 16};
  self.inner(thread, self);
  self.inner(thread, upper);
}

void decode_pair(Statement& s) {
  const bool compares = s.name == "setp" && s.has_several_results;
  if (compares) {
    const Operand second = s.operands[1];
    s.operands.erase(s.operands.begin() + 1);
    decode_comparison<Half>(s, 1);
    s.operands.push_back(second);
  } else {
    decode_float<Half>(s);
  }
  // A rounding mode would have taken `inner`, and pairs only round to nearest.
  const Handler single = std::exchange(s.instruction.run, nullptr);
  if (single == nullptr || s.instruction.inner != nullptr) return;
  s.instruction.inner = single;
  s.instruction.run = compares ? compare_both_halves : on_both_halves;
}

uint16_t to_bf16(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  return std::isnan(value) ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

uint16_t to_f16(float value) {
  return std::isnan(value) ? 0x7fff : std::bit_cast<uint16_t>(static_cast<Half>(value));
}

/// False if it is none of the conversions that came with compute capability 8.0.
bool decode_newer_conversion(Statement& s) {
  const int type = s.take_one_of({"bf16", "bf16x2", "f16x2"});
  if (type < 0) return false;
  s.least_capability = 80;
  if (!s.take("rn") || !s.take("f32")) return true;
  if (type == 0) s.computes([](float a) { return to_bf16(a); });
  if (type == 1)
    s.computes([](float a, float b) { return uint32_t{to_bf16(a)} << 16 | to_bf16(b); });
  if (type == 2) s.computes([](float a, float b) { return uint32_t{to_f16(a)} << 16 | to_f16(b); });
  return true;
}

}  // namespace

void decode_arithmetic(Statement& s) {
  if (s.name == "cvt" && decode_newer_conversion(s)) return;
  if (s.take("f16x2")) {
    decode_pair(s);
  } else if (s.name == "cvt") {
    s.with_type([&]<typename From>(From) {
      s.with_type([&]<typename To>(To) { decode_conversion<To, From>(s); });
    });
  } else if (s.name == "setp") {
    s.with_type([&]<typename T>(T) { decode_comparison<T>(s, 1); });
  } else if (s.name == "set") {
    s.with_type([&]<typename T>(T) {
      const int type = s.take_one_of({"f32", "u32", "s32"});
      if (type >= 0) decode_comparison<T>(s, type == 0 ? std::bit_cast<uint32_t>(1.0F) : ~0U);
    });
  } else if (s.name == "testp") {
    if (s.take("f32"))
      decode_class_test<float>(s);
    else if (s.take("f64"))
      decode_class_test<double>(s);
  } else if (s.is_float()) {
    s.with_float_type([&]<typename T>(T) { decode_float<T>(s); });
  } else {
    s.with_integer_type([&]<typename T>(T) { decode_integer<T>(s); });
  }
}

}  // namespace stride0::stand_in
