#include "schedules/families/routine/masks.h"

#include <algorithm>

namespace stride0 {
namespace {

/// For each scalar, whether it follows from unchanging integers and from single numbers alone.
std::vector<bool> find_regular(const Routine& routine, const Routine::Nest& nest) {
  std::vector<bool> regular;
  for (const Scalar& scalar : nest.kernel.map().scalars) {
    bool is_regular =
        scalar.kind != Scalar::Lookup &&
        std::ranges::all_of(scalar.operands, [&](int i) { return i < 0 || regular[i]; });
    if (scalar.kind == Scalar::Load) {
      const auto& [memory, offset, strides] = nest.operands[scalar.payload];
      is_regular =
          std::ranges::count(strides, Routine::Term{}) == std::ssize(strides) ||
          (is(scalar.element, Integer) && (memory < 0 || !routine.memories[memory].is_written));
    }
    regular.push_back(is_regular);
  }
  return regular;
}

}  // namespace

std::vector<std::optional<Mask>> masks_of(const Routine& routine, const Routine::Nest& nest) {
  const ScalarFunction& map = nest.kernel.map();
  std::vector<std::optional<Mask>> inputs(map.inputs.size());
  const std::vector<bool> regular = find_regular(routine, nest);
  std::vector<std::optional<Mask>> masks(map.scalars.size());
  std::vector<bool> is_used(map.scalars.size());
  const auto use = [&](int scalar, std::optional<Mask> mask) {
    masks[scalar] = !is_used[scalar] || masks[scalar] == mask ? mask : std::nullopt;
    is_used[scalar] = true;
  };
  for (const int output : map.outputs) use(output, std::nullopt);
  for (size_t i = map.scalars.size(); i-- > 0;) {
    const Scalar& scalar = map.scalars[i];
    const int condition = scalar.operands[0];
    const bool selects =
        scalar.kind == Scalar::Apply && scalar.op == Op::Select && regular[condition];
    for (size_t k = 0; k < scalar.operands.size() && scalar.operands[k] >= 0; ++k)
      use(scalar.operands[k], selects && k > 0 && !masks[i] ? Mask{condition, k == 1} : masks[i]);
  }
  // Several look-ups may read one table.
  std::vector<bool> is_read(inputs.size());
  for (size_t i = 0; i < map.scalars.size(); ++i) {
    const Scalar& scalar = map.scalars[i];
    if (regular[i] || (scalar.kind != Scalar::Load && scalar.kind != Scalar::Lookup)) continue;
    std::optional<Mask>& own = inputs[scalar.payload];
    own = !is_read[scalar.payload] || own == masks[i] ? masks[i] : std::nullopt;
    is_read[scalar.payload] = true;
  }
  return inputs;
}

}  // namespace stride0
