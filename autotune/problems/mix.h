// Scrambles a word, in the same way on every machine: for made-up values and for digests.
#pragma once

#include <cstdint>

namespace stride0 {

constexpr std::uint64_t mix(std::uint64_t x) {
  x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9;
  x = (x ^ x >> 27) * 0x94D049BB133111EB;
  return x ^ x >> 31;
}

}  // namespace stride0
