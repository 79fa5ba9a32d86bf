#include "graph/ir/element.h"

#include <algorithm>
#include <bit>
#include <cmath>

namespace stride0 {

std::uint64_t encode_float(Element type, long double value) {
  if (type == Element::F64) return std::bit_cast<std::uint64_t>(static_cast<double>(value));
  if (type == Element::F32) return std::bit_cast<std::uint32_t>(static_cast<float>(value));
  const int mantissa = info(type).mantissa;
  const std::uint64_t sign = std::signbit(value) ? sign_mask(type) : 0;
  const std::uint64_t overflow = has_infinity(type) ? greatest_float(type) : quiet_nan(type);
  if (std::isnan(value)) return sign | quiet_nan(type);
  if (std::isinf(value)) return sign | overflow;
  const int lowest = 1 - exponent_bias(type);
  const int exponent = value == 0 ? lowest : std::max(std::ilogb(value), lowest);
  const auto steps =
      static_cast<std::uint64_t>(std::nearbyint(std::ldexp(std::fabs(value), mantissa - exponent)));
  return sign |
         std::min((static_cast<std::uint64_t>(exponent - lowest) << mantissa) + steps, overflow);
}

long double decode_float(Element type, std::uint64_t bits) {
  if (type == Element::F64) return std::bit_cast<double>(bits);
  if (type == Element::F32) return std::bit_cast<float>(static_cast<std::uint32_t>(bits));
  if (type == Element::BF16) return std::bit_cast<float>(static_cast<std::uint32_t>(bits << 16));
  const int mantissa = info(type).mantissa;
  const std::uint64_t magnitude = bits & (sign_mask(type) - 1);
  const int field = static_cast<int>(magnitude >> mantissa);
  const int fraction = static_cast<int>(bits) & ((1 << mantissa) - 1);
  long double size =
      std::ldexp(static_cast<long double>(fraction | (field != 0 ? 1 << mantissa : 0)),
                 std::max(field, 1) - exponent_bias(type) - mantissa);
  if (has_infinity(type) && magnitude == greatest_float(type)) size = INFINITY;
  if (magnitude > greatest_float(type)) size = NAN;
  return (bits & sign_mask(type)) != 0 ? -size : size;
}

}  // namespace stride0
