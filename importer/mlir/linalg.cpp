// Structured linalg ops whose loops are all parallel: broadcast, transpose, fill, map, generic and
// the named elementwise ones. Each has indexing maps and a body, so one rule serves all.
#include <mlir/Dialect/Linalg/IR/LinalgInterfaces.h>

#include "graph/movement.h"
#include "importer/mlir/translator.h"

namespace stride0 {
namespace {

/// An operand without its constant-indexed axes, and the loop of each axis that is left.
struct Access {
  Value value;
  Axes loops;
};

Access access(Builder& b, Value value, mlir::AffineMap map) {
  Axes loops;
  Values kept;
  for (const auto [axis, index] : llvm::enumerate(map.getResults())) {
    const auto position = static_cast<int64_t>(axis);
    if (const auto loop = mlir::dyn_cast<mlir::AffineDimExpr>(index)) {
      if (llvm::is_contained(loops, loop.getPosition()))
        b.fail("an indexing map uses a loop twice; diagonals are not supported");
      loops.push_back(loop.getPosition());
      kept.push_back(b.extent(value, position));
    } else if (const auto fixed = mlir::dyn_cast<mlir::AffineConstantExpr>(index)) {
      const Value start = b.integer(fixed.getValue());
      value = slice_axis(b, value, position, start, b.map(Op::Add, {start, b.integer(1)}));
    } else {
      b.fail("an indexing map computes an index; only loop indices and constants are supported");
    }
  }
  return {reshape_to(b, value, kept), loops};
}

}  // namespace

std::optional<Values> translate_linalg(const Site& site) {
  Builder& b = site.b;
  if (site.name == "index" && site.translator.is_elementwise())
    return Values{iota_along(b, site.translator.domain(), site.integer("dim"), Element::I64)};
  auto op = mlir::dyn_cast<mlir::linalg::LinalgOp>(site.op);
  if (!op || op.getNumReductionLoops() != 0) return std::nullopt;

  std::vector<Access> accesses;
  Values extents(op.getNumLoops(), no_value);
  for (mlir::OpOperand& operand : site.op->getOpOperands()) {
    const Access& added = accesses.emplace_back(
        access(b, site.operands[operand.getOperandNumber()], op.getMatchingIndexingMap(&operand)));
    for (int64_t axis = 0; axis < std::ssize(added.loops); ++axis)
      extents[added.loops[axis]] = b.extent(added.value, axis);
    if (op.isDpsInit(&operand) && !op.getMatchingIndexingMap(&operand).isPermutation())
      b.fail("the indexing map of an output must use each loop exactly once");
  }
  if (llvm::is_contained(extents, no_value)) b.fail("a loop indexes no operand");

  // Unlike HLO, linalg never expands an extent of 1.
  Values arguments;
  for (const Access& operand : accesses)
    arguments.push_back(b.broadcast(operand.value, b.vector(extents),
                                    static_cast<int>(extents.size()), operand.loops,
                                    {AxisRule::Keeps}));
  arguments.resize(op.getBlock()->getNumArguments());
  Values results = site.translator.inline_elementwise(site.op->getRegion(0), arguments, extents);
  for (size_t i = 0; i < results.size(); ++i)
    results[i] = transpose(b, results[i], accesses[op.getNumDpsInputs() + i].loops);
  return results;
}

}  // namespace stride0
