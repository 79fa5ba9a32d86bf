#include "graph/ir/kernel_words.h"

#include <algorithm>

#include "graph/ir/routine.h"
#include "graph/ir/tensor.h"
#include "support/text.h"

namespace stride0 {
namespace {

constexpr size_t most_named_ops = 2;
constexpr int least_notable_cost = 4;

/// All of a few, or else the costliest.
std::string ops_of(const ScalarFunction& function) {
  std::vector<Op> ops;
  for (const Scalar& scalar : function.scalars)
    if (scalar.kind == Scalar::Apply) ops.push_back(scalar.op);
  if (ops.size() <= most_named_ops) return join(ops, ", ", [](Op op) { return info(op).name; });
  const Op costliest = std::ranges::max(ops, {}, [](Op op) { return info(op).cost; });
  if (info(costliest).cost < least_notable_cost) return counted(ops.size(), "op");
  return str(info(costliest).name, " and ", counted(ops.size() - 1, "op"));
}

/// A value that is long, or needed twice, gets a line of its own.
void add_formulas(const ScalarFunction& function, const char* input,
                  std::vector<std::string>& lines) {
  constexpr size_t longest = 60;
  std::vector<int> uses(function.scalars.size());
  for (const Scalar& scalar : function.scalars)
    for (const int operand : scalar.operands)
      if (operand >= 0) ++uses[operand];
  std::vector<std::string> terms;
  const auto term_of = [&](int scalar) { return terms[scalar]; };
  for (const Scalar& scalar : function.scalars) {
    std::string term = scalar.kind == Scalar::Position ? "position" : str(input, scalar.payload);
    if (scalar.kind == Scalar::Constant) term = describe(scalar.element, {scalar.payload});
    if (scalar.kind == Scalar::Lookup) term += str("[", terms[scalar.operands[0]], "]");
    if (scalar.kind == Scalar::Apply)
      term = str(scalar.op == Op::Convert ? name_of(scalar.element) : info(scalar.op).name, "(",
                 join(std::span(scalar.operands).first(info(scalar.op).arity), ", ", term_of), ")");
    if (scalar.operands[0] >= 0 && (uses[terms.size()] > 1 || term.size() > longest)) {
      lines.push_back(str("  t", terms.size(), " = ", term));
      term = str("t", terms.size());
    }
    terms.push_back(term);
  }
  lines.push_back("  gives " + join(function.outputs, ", ", term_of));
}

}  // namespace

std::vector<std::string> listing_of(const Kernel& kernel) {
  std::vector<std::string> lines;
  if (kernel.routine != nullptr) {
    for (const Routine::Nest& nest : kernel.routine->nests)
      std::ranges::move(listing_of(nest.kernel), std::back_inserter(lines));
    return lines;
  }
  // By RegionOp::Kind.
  constexpr const char* verbs[] = {"map", "reduce", "scan", "loop on", "scatter", "sort", "solve"};
  for (const RegionOp& op : kernel.ops) {
    lines.push_back(str(verbs[op.kind], " (", join(op.map.inputs, ", ", name_of), "):"));
    add_formulas(op.map, "in", lines);
    if (op.body.outputs.empty()) continue;
    lines.emplace_back("with the body:");
    add_formulas(op.body, "x", lines);
  }
  return lines;
}

std::string work_in_words(const Kernel& kernel) {
  if (kernel.ops.size() > 1) return str(kernel.ops.size(), " stages as one kernel");
  std::vector<std::string> parts;
  if (kernel.map().has(Scalar::Lookup)) parts.emplace_back("look-up");
  if (const std::string ops = ops_of(kernel.map()); !ops.empty()) parts.push_back(ops);
  if (kernel.lead().order == RegionOp::InChains) {
    parts.emplace_back("matrix product");
  } else if (kernel.reduces())
    parts.push_back((kernel.lead().scans() ? "running " : "reduce by ") +
                    ops_of(kernel.lead().body));
  if (kernel.loops() || kernel.scatters())
    parts.emplace_back(kernel.scatters() ? "scatter" : "loop");
  return parts.empty() ? "copy" : join(parts, "; ");
}

}  // namespace stride0
