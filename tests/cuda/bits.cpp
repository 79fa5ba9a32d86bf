// Instructions that move, select and rearrange bits.
#include <bit>

#include "tests/cuda/statement.h"

namespace stride0::stand_in {
namespace {

template <typename T>
constexpr uint32_t width = 8 * sizeof(T);

uint64_t low_bits(uint32_t count) {
  return count >= 64 ? ~uint64_t{0} : (uint64_t{1} << count) - 1;
}

void pack(Thread& thread, const Instruction& self) {
  const int bits = thread.read<int>(self.operands[self.detail + 1]);
  uint64_t whole = 0;
  for (int i = 0; i < self.detail; ++i)
    whole |= (thread.read<uint64_t>(self.operands[i + 1]) & low_bits(bits)) << (i * bits);
  thread.write(self.operands[0], whole);
}

void unpack(Thread& thread, const Instruction& self) {
  const int bits = thread.read<int>(self.operands[self.detail + 1]);
  const auto whole = thread.read<uint64_t>(self.operands[self.detail]);
  for (int i = 0; i < self.detail; ++i) thread.write(self.operands[i], whole >> (i * bits));
}

template <typename T>
void decode_move(Statement& s) {
  const int parts = static_cast<int>(s.operands.size()) - 1;
  if (parts != 2 && parts != 4) return s.computes([](T a) { return a; });
  s.instruction.detail = parts;
  s.append_constant(width<T> / parts);
  s.instruction.run = s.has_several_results ? unpack : pack;
}

uint32_t permute(uint32_t low, uint32_t high, uint32_t selectors) {
  const uint64_t bytes = uint64_t{high} << 32 | low;
  uint32_t result = 0;
  for (int i = 0; i < 4; ++i, selectors >>= 4) {
    uint32_t byte = bytes >> (selectors & 7) * 8 & 0xff;
    if ((selectors & 8) != 0) byte = byte < 0x80 ? 0 : 0xff;
    result |= byte << i * 8;
  }
  return result;
}

template <typename T>
T shift_right(T a, uint32_t count) {
  if (count < width<T>) return a >> count;
  return std::is_signed_v<T> ? a >> (width<T> - 1) : 0;
}

template <typename T>
T extract_field(T a, uint8_t position, uint8_t length) {
  if (length == 0) return 0;
  const uint64_t field = shift_right(a, position) & low_bits(length);
  const bool negative = std::is_signed_v<T> && (shift_right(a, position + length - 1) & 1) != 0;
  return negative ? field | ~low_bits(length) : field;
}

template <typename T>
T insert_field(T field, T base, uint8_t position, uint8_t length) {
  if (position >= width<T>) return base;
  const uint64_t mask = low_bits(length) << position;
  return (base & ~mask) | (static_cast<uint64_t>(+field) << position & mask);
}

void decode_funnel_shift(Statement& s) {
  const int is_left = s.take_one_of({"r", "l"});
  const int clamps = s.take_one_of({"wrap", "clamp"});
  if (is_left < 0 || clamps < 0 || !s.take("b32")) return;
  s.append_constant(is_left);
  s.append_constant(clamps);
  s.computes([](uint32_t low, uint32_t high, uint32_t count, bool left, bool clamp) -> uint32_t {
    const uint64_t both = uint64_t{high} << 32 | low;
    count = clamp ? std::min(count, 32U) : count & 31;
    return both >> (left ? 32 - count : count);
  });
}

template <typename T>
void decode_typed(Statement& s) {
  using Bits = std::make_unsigned_t<T>;
  if (s.name == "mov") decode_move<Bits>(s);
  if (s.name == "selp") s.computes([](Bits a, Bits b, uint8_t p) { return (p & 1) != 0 ? a : b; });
  if (s.name == "and") s.computes([](Bits a, Bits b) -> Bits { return a & b; });
  if (s.name == "or") s.computes([](Bits a, Bits b) -> Bits { return a | b; });
  if (s.name == "xor") s.computes([](Bits a, Bits b) -> Bits { return a ^ b; });
  if (s.name == "not") s.computes([](Bits a) -> Bits { return ~a; });
  if (s.name == "shl")
    s.computes([](Bits a, uint32_t n) -> Bits { return n < width<T> ? uint64_t{a} << n : 0; });
  if (s.name == "shr") s.computes([](T a, uint32_t n) { return shift_right(a, n); });
  if (s.name == "clz") s.computes([](Bits a) { return std::countl_zero(a); });
  if (s.name == "popc") s.computes([](Bits a) { return std::popcount(a); });
  if (s.name == "brev")
    s.computes([](Bits a) {
      Bits reversed = 0;
      for (uint32_t i = 0; i < width<T>; ++i) reversed = reversed << 1 | (a >> i & 1);
      return reversed;
    });
  if (s.name == "bfe")
    s.computes([](T a, uint8_t at, uint8_t length) { return extract_field(a, at, length); });
  if (s.name == "bfi")
    s.computes(
        [](Bits a, Bits b, uint8_t at, uint8_t length) { return insert_field(a, b, at, length); });
}

}  // namespace

void decode_bits(Statement& s) {
  if (s.name == "shf") return decode_funnel_shift(s);
  if (s.name == "prmt" && s.take("b32"))
    return s.computes([](uint32_t a, uint32_t b, uint32_t c) { return permute(a, b, c); });
  for (const char* name : {"mov", "selp", "and", "or", "xor", "not", "shl", "shr", "clz", "popc",
                           "brev", "bfe", "bfi"})
    if (s.name == name) s.with_storage_type([&]<typename T>(T) { decode_typed<T>(s); });
}

}  // namespace stride0::stand_in
