// HLO's reduce and reduce_window, and JAX's dynamic form of the latter.
#include "graph/builder/reductions.h"

#include <mlir/IR/BuiltinAttributes.h>

#include "graph/builder/movement.h"
#include "graph/builder/windows.h"
#include "importer/dialects/dialects.h"
#include "importer/mlir/translator.h"

namespace stride0 {
namespace {

/// The specification lets a body work in a wider type of the same kind.
bool is_promotable(Element from, Element to) {
  const int kind = is(from, Integer) ? Integer : info(from).kind;
  return is(to, kind) && bits_of(from) <= bits_of(to);
}

/// What every reduction starts with: tensors of one shape, then a scalar start for each.
struct Inputs {
  Values operands;
  Values starts;

  Inputs(const Site& s, size_t other_operands) {
    Builder& b = s.b;
    if (s.translator.is_elementwise()) b.fail(reduction_in_elementwise_body);
    const int64_t count = std::ssize(s.translator.types_of(s.op->getResultTypes()));
    if (count == 0) b.fail("it needs at least one result");
    const auto first = s.exactly(2 * count + other_operands).begin();
    operands.assign(first, first + count);
    starts.assign(first + count, first + 2 * count);
    for (int64_t i = 0; i < count; ++i) {
      if (b.rank(starts[i]) != 0 || b.element(starts[i]) != b.element(operands[i]))
        b.fail("start value ", i, " must be one ", name_of(b.element(operands[i])));
      if (b.rank(operands[i]) != b.rank(operands[0]))
        b.fail("the operands have ranks ", b.rank(operands[0]), " and ", b.rank(operands[i]));
      if (i == 0) continue;
      const Values shapes = {b.shape_of(operands[0]), b.shape_of(operands[i])};
      b.require(b.on_shapes(NodeKind::SameShapes, shapes), unequal_shapes, shapes);
    }
  }

  /// Traces a body that takes these types, and converts the inputs to them.
  Body adopt(const Site& s, const std::vector<TensorType>& types,
             llvm::function_ref<Values(const Values&)> build) {
    Builder& b = s.b;
    const size_t count = operands.size();
    if (types.size() != 2 * count)
      b.fail("its body takes ", counted(types.size(), "argument"), ", but gets ", 2 * count);
    for (size_t i = 0; i < types.size(); ++i) {
      const Element given = b.element(operands[i % count]);
      if (types[i].extents != Shape{} || types[i].element != types[i % count].element ||
          !is_promotable(given, types[i].element))
        b.fail("argument ", i, " of its body is ", to_string(types[i]), ", but must be one ",
               name_of(i < count ? given : types[i - count].element),
               i < count ? ", or of a wider type of that kind" : "");
    }
    for (size_t i = 0; i < count; ++i) {
      operands[i] = b.convert(operands[i], types[i].element);
      starts[i] = b.convert(starts[i], types[i].element);
    }
    Values parameters;
    for (const TensorType& type : types) parameters.push_back(placeholder(b, type.element));
    const Values results = build(parameters);
    if (results.size() != count)
      b.fail("its body gives ", counted(results.size(), "result"), ", but must give ", count);
    for (size_t i = 0; i < count; ++i)
      if (b.rank(results[i]) != 0 || b.element(results[i]) != types[i].element)
        b.fail("result ", i, " of its body must be one ", name_of(types[i].element));
    return trace(b, parameters, results);
  }
};

Body region_body(const Site& s, Inputs& inputs) {
  if (s.op->getNumRegions() != 1) s.b.fail("it needs one region");
  mlir::Region& region = s.op->getRegion(0);
  return inputs.adopt(
      s, s.translator.types_of(region.getArgumentTypes()),
      [&](const Values& parameters) { return s.translator.inline_region(region, parameters); });
}

/// `applies stablehlo.add`
Body named_body(const Site& s, Inputs& inputs, llvm::StringRef name) {
  const auto [dialect, own_name] = name.split('.');
  const std::optional<Op> op = op_named(own_name);
  if (!llvm::is_contained(hlo_prefixes, dialect) || !op || info(*op).arity != 2)
    s.b.fail("it applies ", name.str(), ", which is not an elementwise op of two operands");
  if (inputs.operands.size() != 1) s.b.fail("with 'applies' it must have one operand");
  const TensorType type = {s.b.element(inputs.operands[0]), Shape{}};
  return inputs.adopt(s, {type, type},
                      [&](const Values& parameters) { return Values{s.b.map(*op, parameters)}; });
}

/// An attribute with `count` entries, which are all `usual` if it is absent.
Values window_attribute(const Site& s, llvm::StringRef key, size_t count,
                        std::optional<int64_t> usual) {
  const Axes given = usual && !s.find(key) ? Axes(count, *usual) : s.integers(key);
  if (given.size() != count)
    s.b.fail("'", key.str(), "' must have ", counted(count, "value"), ", but has ", given.size());
  return s.translator.symbols.sizes(given);
}

/// Of the sizes, strides, base dilations, window dilations and pairs of paddings.
std::vector<WindowAxis> window_axes(const std::array<Values, 5>& lists) {
  const auto& [sizes, steps, base_dilations, dilations, padding] = lists;
  std::vector<WindowAxis> window(sizes.size());
  for (size_t i = 0; i < window.size(); ++i)
    window[i] = {sizes[i],     steps[i],       base_dilations[i],
                 dilations[i], padding[2 * i], padding[2 * i + 1]};
  return window;
}

}  // namespace

Values translate_reduce(const Site& s) {
  Inputs inputs(s, 0);
  const std::string applied = s.op->getNumRegions() == 0 ? s.text("applies") : "";
  const Body body = applied.empty() ? region_body(s, inputs) : named_body(s, inputs, applied);
  return reduce(s.b, body, inputs.operands, inputs.starts, s.integers("dimensions"));
}

Values translate_reduce_window(const Site& s) {
  Inputs inputs(s, 0);
  const size_t rank = s.b.rank(inputs.operands[0]);
  const auto padding = mlir::dyn_cast_or_null<mlir::ElementsAttr>(s.find("padding"));
  if (padding &&
      (padding.getShapedType().getRank() != 2 || padding.getShapedType().getDimSize(1) != 2))
    s.b.fail("'padding' must have a pair of values for each dimension");
  const std::vector<WindowAxis> window =
      window_axes({window_attribute(s, "window_dimensions", rank, std::nullopt),
                   window_attribute(s, "window_strides", rank, 1),
                   window_attribute(s, "base_dilations", rank, 1),
                   window_attribute(s, "window_dilations", rank, 1),
                   window_attribute(s, "padding", 2 * rank, 0)});
  const Body body = region_body(s, inputs);
  return reduce_windows(s.b, body, inputs.operands, inputs.starts, window);
}

Values translate_dynamic_reduce_window(const Site& s) {
  Builder& b = s.b;
  std::array<Values, 5> lists;
  Inputs inputs(s, lists.size());
  const int64_t rank = b.rank(inputs.operands[0]);
  for (size_t i = 0; i < lists.size(); ++i) {
    const size_t number = 2 * inputs.operands.size() + i;
    const Value given = s.operands[number];
    const bool pairs = i + 1 == lists.size();
    const TensorType type = {b.element(given), pairs ? Shape{rank, 2} : Shape{rank}};
    if (!is(type.element, Integer) || b.rank(given) != std::ssize(*type.extents))
      b.fail("operand ", number, " must be integers of shape ", to_string(*type.extents));
    const int64_t count = pairs ? 2 * rank : rank;
    const Value flat = reshape_to(b, b.as_index(b.refine(given, type)), {b.integer(count)});
    for (int64_t k = 0; k < count; ++k) lists[i].push_back(b.entry(flat, k));
  }
  const auto called = mlir::dyn_cast_or_null<mlir::ArrayAttr>(s.find("called_computations"));
  if (!called || called.size() != 1) b.fail("'called_computations' must name one function");
  mlir::Operation* const function = s.translator.find_function(s.op, called[0]);
  const Body body = inputs.adopt(
      s, s.translator.types_of(function->getRegion(0).getArgumentTypes()),
      [&](const Values& parameters) { return s.translator.inline_function(function, parameters); });
  return reduce_windows(b, body, inputs.operands, inputs.starts, window_axes(lists));
}

}  // namespace stride0
