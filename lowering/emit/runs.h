// The runs of a reduction are combined pairwise as they come, like the digits of a binary counter:
// the sum of 2^k runs waits at level k until another like it is complete.
#pragma once

#include "lowering/emit/kernel_code.h"

namespace stride0 {

/// A table for each accumulator.
class Accumulators {
 public:
  struct Table {
    std::string buffer;
    Halide::Type type;
    Expr pitch;  // from one level to the next
  };
  Accumulators(Statements& code, std::vector<Table> tables)
      : code_(code), tables_(std::move(tables)) {}
  /// On the stack, with `levels` times `size` of each.
  Accumulators(Statements& code, const std::vector<Element>& types, int size, int levels);

  [[nodiscard]] Vectors load(int lanes, const Expr& index = index_of(0),
                             const Expr& level = index_of(0)) const;
  void store(const Vectors& values, const Expr& index = index_of(0),
             const Expr& level = index_of(0)) const;

 private:
  Statements& code_;
  std::vector<Table> tables_;
};

/// The levels that are combined with run number `run` once it is complete, a bit for each. Before
/// that, the levels that wait are the bits of `run` itself.
Expr levels_due(const Expr& run);
/// Where that sum then waits.
Expr level_after(const Expr& run);
/// From the lowest, which holds the latest runs.
void for_each_level(Statements& code, const Expr& levels,
                    const std::function<void(const Expr&)>& body);

/// With `sum` of run number `run`, combines the earlier runs that are due: all of them if it is the
/// last. Their levels count from `first_level`.
void merge_runs(KernelCode& code, const RegionOp& reduction, const Accumulators& sum, int lanes,
                const Expr& run, const Expr& is_last, const Accumulators& waiting,
                const Expr& index = index_of(0), int first_level = 0);

}  // namespace stride0
