#include "lowering/emit/runs.h"

#include "lowering/emit/funcs.h"

namespace stride0 {

Accumulators::Accumulators(Statements& code, const std::vector<Element>& types, int size,
                           int levels)
    : code_(code) {
  for (const Element type : types)
    tables_.push_back(
        {code.allocate(storage_of(type), size * levels), storage_of(type), index_of(size)});
}

Vectors Accumulators::load(int lanes, const Expr& index, const Expr& level) const {
  Vectors values;
  for (const auto& [buffer, type, pitch] : tables_)
    values.push_back(code_.let(Statements::load(type, buffer, level * pitch + index, lanes)));
  return values;
}

void Accumulators::store(const Vectors& values, const Expr& index, const Expr& level) const {
  for (size_t i = 0; i < tables_.size(); ++i)
    code_.store(tables_[i].buffer, level * tables_[i].pitch + index, values[i]);
}

Expr levels_due(const Expr& run) { return run & ~(run + 1); }

Expr level_after(const Expr& run) { return Halide::popcount(levels_due(run)); }

void for_each_level(Statements& code, const Expr& levels,
                    const std::function<void(const Expr&)>& body) {
  const std::string rest = code.allocate(Halide::Int(64), 1);
  code.store(rest, index_of(0), levels);
  code.loop(Halide::popcount(levels), [&](const Expr&) {
    const Expr own = code.let(Statements::load(Halide::Int(64), rest, index_of(0), 1));
    code.store(rest, index_of(0), own & (own - 1));
    body(code.let(Halide::popcount(~own & (own - 1))));
  });
}

void merge_runs(KernelCode& code, const RegionOp& reduction, const Accumulators& sum, int lanes,
                const Expr& run, const Expr& is_last, const Accumulators& waiting,
                const Expr& index, int first_level) {
  for_each_level(code, code.let(select(is_last, run, levels_due(run))), [&](const Expr& level) {
    sum.store(
        code.combined(reduction, waiting.load(lanes, index, level + first_level), sum.load(lanes)));
  });
}

}  // namespace stride0
