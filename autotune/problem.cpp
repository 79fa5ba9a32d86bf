#include "autotune/problem.h"

#include <algorithm>
#include <cstring>

#include "autotune/mix.h"

namespace stride0 {
namespace {

/// Floats lie between -2 and 2 and away from 0, where no op is unusually slow.
std::uint64_t random_part(Element type, std::uint64_t seed) {
  const std::uint64_t random = mix(seed);
  if (is(type, Logical)) return encode_integer(type, random);
  const long double size = 0.25L + static_cast<long double>(random % 4096) * (1.75L / 4096);
  return encode_float(type, (random >> 32) % 4 == 0 ? -size : size);
}

}  // namespace

std::vector<Tensor> make_arguments(const stride0_function& function, const CallShapes& shapes) {
  // A prime period, so that no two rows or tiles look alike.
  constexpr int64_t period = 65521;
  std::vector<Tensor> arguments;
  for (const auto& [shape, values] : shapes) {
    const Element type = element_of(function.parameters[arguments.size()]);
    const Tensor& tensor = arguments.emplace_back(values ? Tensor::of_integers(type, shape, *values)
                                                         : Tensor(type, shape));
    if (values) continue;
    for (int64_t i = 0; i < std::min(tensor.count(), period); ++i) {
      const std::uint64_t seed = arguments.size() << 32 | 2 * i;
      tensor.set(i, {random_part(part_of(type), seed), random_part(part_of(type), seed + 1)});
    }
    const std::span<char> bytes = tensor.bytes();
    for (size_t size = period * bytes_of(type), at = size; at < bytes.size(); at += size)
      std::memcpy(&bytes[at], bytes.data(), std::min(size, bytes.size() - at));
  }
  return arguments;
}

}  // namespace stride0
