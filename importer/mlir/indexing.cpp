// The HLO ops that take indices.
#include <mlir/IR/BuiltinAttributes.h>

#include "graph/movement.h"
#include "importer/mlir/translator.h"

namespace stride0 {
namespace {

Value gather(const Site& s, Value slice_shape) {
  const auto fields = mlir::dyn_cast_or_null<mlir::DictionaryAttr>(s.find("dimension_numbers"));
  if (!fields) s.b.fail("it needs the attribute 'dimension_numbers'");
  const auto field = [&](llvm::StringRef key) {
    return fields.get(key) ? s.integers(fields.get(key), key) : Axes{};
  };
  if (!field("operand_batching_dims").empty()) s.b.fail("batching dimensions are not supported");
  const Axes vector_axis = field("index_vector_dim");
  return gather_slices(s.b, s.operands[0], s.operands[1], slice_shape,
                       {field("offset_dims"), field("collapsed_slice_dims"),
                        field("start_index_map"), vector_axis.empty() ? 0 : vector_axis[0]});
}

/// The operands from `first` on: one start for each axis of operand 0.
Values starts_from(const Site& s, size_t first) {
  s.exactly(first + (s.operands.empty() ? 0 : s.b.rank(s.operands[0])));
  return {s.operands.begin() + static_cast<int64_t>(first), s.operands.end()};
}

}  // namespace

Value translate_gather(const Site& s) {
  if (s.name == "dynamic_gather") return gather(s, s.exactly(3)[2]);
  s.exactly(2);
  return gather(s, s.b.integers(s.integers("slice_sizes")));
}

Value translate_dynamic_slice(const Site& s) {
  const Values starts = starts_from(s, 1);
  return dynamic_slice(s.b, s.operands[0], starts,
                       s.b.integers(s.integers("slice_sizes", "sizes")));
}

Value translate_dynamic_update_slice(const Site& s) {
  const Values starts = starts_from(s, 2);
  return dynamic_update_slice(s.b, s.operands[0], s.operands[1], starts);
}

}  // namespace stride0
