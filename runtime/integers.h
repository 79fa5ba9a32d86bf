// Integer arithmetic of the shape program, shared with the compiler's constant folding.
#pragma once

#include <bit>
#include <cstdint>

namespace stride0::runtime {

// clang-format off
enum class IntegerOp : std::uint8_t {
  Convert, Add, Subtract, Multiply, Divide, Remainder, Power, Minimum, Maximum, And, Or, Xor, Not,
  Negate, Abs, Sign, ShiftLeft, ShiftRightArithmetic, ShiftRightLogical, Popcount, LeadingZeros,
  Equal, NotEqual, Less, LessEqual, Select,
};
// clang-format on

/// An op and the type it works in. Values are held sign- or zero-extended to 64 bits.
struct Arithmetic {
  IntegerOp op = IntegerOp::Convert;
  std::uint8_t bits = 64;
  bool is_signed = true;

  [[nodiscard]] constexpr std::int64_t pack() const {
    return static_cast<int>(op) | bits << 8 | static_cast<int>(is_signed) << 16;
  }
  static constexpr Arithmetic unpack(std::int64_t word) {
    return {static_cast<IntegerOp>(word & 255), static_cast<std::uint8_t>(word >> 8),
            (word >> 16) != 0};
  }

  [[nodiscard]] constexpr std::int64_t operator()(std::int64_t a, std::int64_t b,
                                                  std::int64_t c) const {
    const std::uint64_t raw = unwrapped(a, b, c);
    if (bits == 1) return raw != 0;
    if (!wraps()) return static_cast<std::int64_t>(raw);
    const int spare = 64 - bits;
    return is_signed ? static_cast<std::int64_t>(raw << spare) >> spare
                     : static_cast<std::int64_t>(raw << spare >> spare);
  }

 private:
  /// A comparison gives 0 or 1, and a choice one of its operands, whatever the type.
  [[nodiscard]] constexpr bool wraps() const {
    return op != IntegerOp::Equal && op != IntegerOp::NotEqual && op != IntegerOp::Less &&
           op != IntegerOp::LessEqual && op != IntegerOp::Select;
  }

  [[nodiscard]] constexpr std::uint64_t unwrapped(std::int64_t a, std::int64_t b,
                                                  std::int64_t c) const {
    const std::uint64_t x = a;
    const std::uint64_t y = b;
    const int spare = 64 - bits;
    const std::uint64_t own_bits = x << spare >> spare;
    const bool less = is_signed ? a < b : x < y;
    switch (op) {
      case IntegerOp::Convert: return x;
      case IntegerOp::Add: return x + y;
      case IntegerOp::Subtract: return x - y;
      case IntegerOp::Multiply: return x * y;
      case IntegerOp::Divide:
        if (b == 0) return ~0ULL;
        if (!is_signed) return x / y;
        return b == -1 ? 0 - x : a / b;
      case IntegerOp::Remainder:
        if (b == 0) return x;
        if (!is_signed) return x % y;
        return b == -1 ? 0 : a % b;
      case IntegerOp::Power: {
        if (is_signed && b < 0 && a != 1 && a != -1) return 0;
        std::uint64_t power = 1;
        for (std::uint64_t base = x, rest = y; rest != 0; rest >>= 1, base *= base)
          if (rest & 1) power *= base;
        return power;
      }
      case IntegerOp::Minimum: return less ? x : y;
      case IntegerOp::Maximum: return less ? y : x;
      case IntegerOp::And: return x & y;
      case IntegerOp::Or: return x | y;
      case IntegerOp::Xor: return x ^ y;
      case IntegerOp::Not: return bits == 1 ? x ^ 1 : ~x;
      case IntegerOp::Negate: return 0 - x;
      case IntegerOp::Abs: return is_signed && a < 0 ? 0 - x : x;
      case IntegerOp::Sign: return is_signed && a < 0 ? ~0ULL : a != 0;
      case IntegerOp::ShiftLeft: return y < bits ? x << y : 0;
      case IntegerOp::ShiftRightArithmetic:
        return static_cast<std::int64_t>(x << spare) >> spare >> (y < bits ? y : 63);
      case IntegerOp::ShiftRightLogical: return y < bits ? own_bits >> y : 0;
      case IntegerOp::Popcount: return std::popcount(own_bits);
      case IntegerOp::LeadingZeros: return std::countl_zero(own_bits) - spare;
      case IntegerOp::Equal: return a == b;
      case IntegerOp::NotEqual: return a != b;
      case IntegerOp::Less: return less;
      case IntegerOp::LessEqual: return less || a == b;
      case IntegerOp::Select: return a != 0 ? b : c;
    }
    return 0;
  }
};

/// The elements of a shape, or -1 if an extent is negative or their bytes would overflow.
constexpr std::int64_t count_elements(const std::int64_t* shape, std::int64_t rank) {
  std::int64_t count = 1;
  bool empty = false;
  bool overflow = false;
  for (std::int64_t axis = 0; axis < rank; ++axis) {
    if (shape[axis] < 0) return -1;
    empty |= shape[axis] == 0;
    overflow |= __builtin_mul_overflow(count, shape[axis], &count);
  }
  if (empty) return 0;
  return overflow || count > (std::int64_t{1} << 56) ? -1 : count;
}

/// From DLPack's bits. An element of 4 bits has a byte to itself.
constexpr int bytes_for_bits(int bits) { return (bits + 7) / 8; }

constexpr std::int64_t divide_up(std::int64_t a, std::int64_t b) { return (a + b - 1) / b; }
constexpr std::int64_t round_up(std::int64_t a, std::int64_t b) { return divide_up(a, b) * b; }

}  // namespace stride0::runtime
