// The HLO ops that take indices.
#include "graph/builder/indexing.h"

#include <mlir/IR/BuiltinAttributes.h>
#include <mlir/Interfaces/FunctionInterfaces.h>

#include "graph/builder/movement.h"
#include "importer/mlir/translator.h"

namespace stride0 {
namespace {

/// `keys` name the members in their order.
GatherDimensions dimensions_of(const Site& s, llvm::StringRef name,
                               const std::array<llvm::StringRef, 6>& keys) {
  const auto fields = mlir::dyn_cast_or_null<mlir::DictionaryAttr>(s.find(name));
  if (!fields) s.b.fail("it needs the attribute '", name.str(), "'");
  for (const mlir::NamedAttribute field : fields)
    if (!llvm::is_contained(keys, field.getName()))
      s.b.fail("'", name.str(), "' has no field '", field.getName().str(), "'");
  const auto field = [&](size_t i) {
    return fields.get(keys[i]) ? s.integers(fields.get(keys[i]), keys[i]) : Axes{};
  };
  return {field(0), field(1), field(2), field(3).empty() ? 0 : field(3)[0], field(4), field(5)};
}

Value gather(const Site& s, Value slice_shape) {
  return gather_slices(
      s.b, s.operands[0], s.operands[1], slice_shape,
      dimensions_of(s, "dimension_numbers",
                    {"offset_dims", "collapsed_slice_dims", "start_index_map", "index_vector_dim",
                     "operand_batching_dims", "start_indices_batching_dims"}));
}

void require_equal_shapes(Builder& b, const Values& tensors) {
  for (const Value tensor : llvm::drop_begin(tensors)) {
    if (b.rank(tensor) != b.rank(tensors[0]))
      b.fail("the operands have ranks ", b.rank(tensors[0]), " and ", b.rank(tensor));
    const Values shapes = {b.shape_of(tensors[0]), b.shape_of(tensor)};
    b.require(b.on_shapes(NodeKind::SameShapes, shapes), unequal_shapes, shapes);
  }
}

/// JAX marks its modules so. Its gradients count on XLA's scatter, which is not the
/// specification's.
bool is_for_xla(mlir::Operation* op) {
  const auto is_mark = [](mlir::NamedAttribute attribute) {
    const llvm::StringRef name = attribute.getName();
    return name.starts_with("jax.") || name == "mhlo.num_partitions";
  };
  while ((op = op->getParentOp()) != nullptr) {
    if (llvm::any_of(op->getAttrs(), is_mark)) return true;
    auto function = mlir::dyn_cast<mlir::FunctionOpInterface>(op);
    if (function && function.getNumResults() > 0 && function.getResultAttr(0, "jax.result_info"))
      return true;
  }
  return false;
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
  return gather(s, s.shape("slice_sizes"));
}

Value translate_dynamic_slice(const Site& s) {
  const Values starts = starts_from(s, 1);
  return dynamic_slice(s.b, s.operands[0], starts, s.shape("slice_sizes", "sizes"));
}

Value translate_dynamic_update_slice(const Site& s) {
  const Values starts = starts_from(s, 2);
  return dynamic_update_slice(s.b, s.operands[0], s.operands[1], starts);
}

Values translate_scatter(const Site& s) {
  Builder& b = s.b;
  if (s.operands.size() < 3 || s.operands.size() % 2 == 0 || s.op->getNumRegions() != 1)
    b.fail("it needs operands, indices, an update for each operand, and one region");
  const int64_t count = std::ssize(s.operands) / 2;
  Values operands(s.operands.begin(), s.operands.begin() + count);
  Values updates(s.operands.end() - count, s.operands.end());
  require_equal_shapes(b, operands);
  require_equal_shapes(b, updates);

  mlir::Region& region = s.op->getRegion(0);
  if (region.getNumArguments() != 2 * count)
    b.fail("its body takes ", counted(region.getNumArguments(), "argument"), ", but gets ",
           2 * count);
  Values parameters;
  for (const mlir::Type declared : region.getArgumentTypes()) {
    const int64_t i = std::ssize(parameters);
    Value& tensor = i < count ? operands[i] : updates[i - count];
    const Element given = b.element(tensor);
    const TensorType type = s.translator.type_of(declared);
    if (type.extents != Shape{} ||
        !is(type.element, is(given, Integer) ? Integer : info(given).kind) ||
        bits_of(type.element) < bits_of(given))
      b.fail("argument ", i, " of its body is ", to_string(type), ", but must be one ",
             name_of(given), ", or of a wider type of that kind");
    tensor = b.convert(tensor, type.element);
    parameters.push_back(placeholder(b, type.element));
  }
  const Values results = s.translator.inline_region(region, parameters);
  if (std::ssize(results) != count)
    b.fail("its body gives ", counted(results.size(), "result"), ", but must give ", count);
  for (int64_t i = 0; i < count; ++i)
    if (b.rank(results[i]) != 0 || b.element(results[i]) != b.element(operands[i]))
      b.fail("result ", i, " of its body must be one ", name_of(b.element(operands[i])));

  const auto unique = mlir::dyn_cast_or_null<mlir::BoolAttr>(s.find("unique_indices"));
  return scatter_slices(
      b, trace(b, parameters, results), operands, s.operands[count], updates,
      dimensions_of(s, "scatter_dimension_numbers",
                    {"update_window_dims", "inserted_window_dims", "scatter_dims_to_operand_dims",
                     "index_vector_dim", "input_batching_dims", "scatter_indices_batching_dims"}),
      {.once = unique && unique.getValue(), .whole_windows = is_for_xla(s.op)});
}

}  // namespace stride0
