// Element types, and their values as bits.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace stride0 {

enum class Element : std::uint8_t {
  I1,
  I8,
  I16,
  I32,
  I64,
  U8,
  U16,
  U32,
  U64,
  F16,
  BF16,
  F32,
  F64,
  C64,
  C128,
  I4,
  U4,
  F8E4M3FN,
  F8E5M2
};

/// A set of these says what an op accepts.
enum Kind : std::uint8_t {
  Boolean = 1,
  Signed = 2,
  Unsigned = 4,
  Floating = 8,
  ComplexKind = 16,
  Integer = Signed | Unsigned,
  Logical = Boolean | Integer,
  Inexact = Floating | ComplexKind,
  Numeric = Integer | Inexact,
  AnyKind = Boolean | Numeric,
};

struct ElementInfo {
  Element element;
  std::string_view name;
  Kind kind;
  int bits;
  int mantissa;  // stored bits, of a float or of a complex number's part
  int dlpack_code;
};

inline constexpr auto element_table = std::to_array<ElementInfo>({
    {Element::I1, "i1", Boolean, 1, 0, 6},
    {Element::I8, "i8", Signed, 8, 0, 0},
    {Element::I16, "i16", Signed, 16, 0, 0},
    {Element::I32, "i32", Signed, 32, 0, 0},
    {Element::I64, "i64", Signed, 64, 0, 0},
    {Element::U8, "ui8", Unsigned, 8, 0, 1},
    {Element::U16, "ui16", Unsigned, 16, 0, 1},
    {Element::U32, "ui32", Unsigned, 32, 0, 1},
    {Element::U64, "ui64", Unsigned, 64, 0, 1},
    {Element::F16, "f16", Floating, 16, 10, 2},
    {Element::BF16, "bf16", Floating, 16, 7, 4},
    {Element::F32, "f32", Floating, 32, 23, 2},
    {Element::F64, "f64", Floating, 64, 52, 2},
    {Element::C64, "complex<f32>", ComplexKind, 64, 23, 5},
    {Element::C128, "complex<f64>", ComplexKind, 128, 52, 5},
    {Element::I4, "i4", Signed, 4, 0, 0},
    {Element::U4, "ui4", Unsigned, 4, 0, 1},
    {Element::F8E4M3FN, "f8E4M3FN", Floating, 8, 3, 10},
    {Element::F8E5M2, "f8E5M2", Floating, 8, 2, 12},
});
static_assert(
    [] {
      for (size_t i = 0; i < element_table.size(); ++i)
        if (static_cast<size_t>(element_table[i].element) != i) return false;
      return true;
    }(),
    "an element's number is its row");

constexpr const ElementInfo& info(Element element) {
  return element_table[static_cast<size_t>(element)];
}
constexpr std::string_view name_of(Element element) { return info(element).name; }
constexpr bool is(Element element, int kinds) { return (info(element).kind & kinds) != 0; }
constexpr int bits_of(Element element) { return info(element).bits; }
/// An element of under 8 bits has a byte to itself.
constexpr int bytes_of(Element element) { return (bits_of(element) + 7) / 8; }
constexpr int dlpack_bits(Element element) { return element == Element::I1 ? 8 : bits_of(element); }

/// It lies in the low half of a byte, whose high half is ignored when read.
constexpr bool is_nibble(Element element) { return bits_of(element) == 4; }
/// Its arithmetic is done in f32.
constexpr bool is_narrow_float(Element element) {
  return is(element, Floating) && bits_of(element) < 32;
}

// Of real floats.
constexpr bool has_infinity(Element type) { return type != Element::F8E4M3FN; }
constexpr int exponent_bias(Element type) {
  return (1 << (bits_of(type) - info(type).mantissa - 2)) - 1;
}
constexpr std::uint64_t sign_mask(Element type) { return std::uint64_t{1} << (bits_of(type) - 1); }
/// Infinity, or else the largest finite number. Every magnitude with greater bits is a NaN.
constexpr std::uint64_t greatest_float(Element type) {
  return sign_mask(type) - (has_infinity(type) ? std::uint64_t{1} << info(type).mantissa : 2);
}
constexpr std::uint64_t quiet_nan(Element type) {
  return greatest_float(type) | (has_infinity(type) ? 1ULL << (info(type).mantissa - 1) : 1);
}

/// The type of a complex number's parts; any other type itself.
constexpr Element part_of(Element element) {
  if (element == Element::C64) return Element::F32;
  return element == Element::C128 ? Element::F64 : element;
}

/// `bits` is 1, 4, 8, 16, 32 or 64.
constexpr Element integer_type(int bits, Kind kind) {
  for (const ElementInfo& row : element_table)
    if (row.bits == bits && row.kind == kind) return row.element;
  return Element::I1;
}

/// One element as it is stored, zero-extended.
struct Bits {
  std::uint64_t real = 0;
  std::uint64_t imaginary = 0;
  friend bool operator==(const Bits&, const Bits&) = default;
};

/// Rounds once, to nearest even. A type without an infinity overflows to NaN.
std::uint64_t encode_float(Element type, long double value);
long double decode_float(Element type, std::uint64_t bits);

constexpr std::uint64_t encode_integer(Element type, std::uint64_t value) {
  return value << (64 - bits_of(type)) >> (64 - bits_of(type));
}
constexpr std::int64_t decode_integer(Element type, std::uint64_t bits) {
  const int spare = is(type, Signed) ? 64 - bits_of(type) : 0;
  return static_cast<std::int64_t>(bits << spare) >> spare;
}

}  // namespace stride0
