// A kernel is the code of a region: a short list of ops over one domain. An op reads the kernel's
// inputs or earlier ops' outputs. What it does not store stays in registers.
#pragma once

#include <memory>
#include <optional>
#include <span>

#include "graph/ir/elimination.h"
#include "graph/ir/scalar_function.h"

namespace stride0 {

struct RegionOp {
  /// What becomes of the outputs of `map`, at each position of the domain.
  enum Kind : std::uint8_t {
    /// They are its results.
    Map,
    /// They are elements, and then start values. `body` takes the accumulators and the elements to
    /// the new accumulators, along the reduced axes. Its results are the last accumulators.
    Reduce,
    /// The same, but it has a result for each position.
    Scan,
    /// `body` takes them, of which the first are states. It gives the next states, and then whether
    /// to take them and go on.
    Loop,
    /// They are elements, then an offset and whether it is valid. `body` takes what lies that far
    /// past the results' elements, and then the elements, and gives what replaces it.
    Scatter,
    /// Only on a GPU, whose kernels walk these tables in their own way. Its map only gives types.
    Sort,
    Solve,
  };
  /// In which it takes its positions. docs/numerics.md defines the fixed ones.
  enum Order : std::uint8_t {
    InSequence,
    InLanes,   // the fixed order of a reduction over the last axis
    InRuns,    // that of one that keeps the last axis, or of a running result
    InChains,  // that of a matrix product; code without tiles is given one chain at a time
    AnyOrder,  // of a scatter in which no two positions have one place
  };

  Kind kind = Map;
  Order order = InSequence;
  ScalarFunction map;
  ScalarFunction body;
  bool selects = false;  // as Reduction::Selection; it starts from the first element
  int counter = -1;      // the input of `map` that is the position, and not memory
  stride0::Solve solve = stride0::Solve::Cholesky;
  bool solves_complex = false;

  // Its place in the kernel.
  std::vector<int> sources;      // for each input: the kernel's, or ~n for result n of all ops
  std::vector<bool> stored;      // for each result
  bool is_over_results = false;  // a Map with one position for each result of the reductions

  /// In a stencil, an op has a box of positions of its own, and passes its results on in *arrays*.
  /// Several ops may each write a part of one. The source ~n is then array n.
  struct Reach {
    std::vector<int64_t> steps;  // a position reads the array at steps * position + shifts
    std::vector<int64_t> shifts;
  };
  std::vector<Reach>
      reaches;              // for each source; an input has none, or steps of 0 if it is one value
  std::vector<int> arrays;  // for each result, unless they are stored
  std::vector<int64_t> corner;  // of its box within those; only an op that reads arrays has one

  [[nodiscard]] bool reduces() const { return kind == Reduce || kind == Scan; }
  [[nodiscard]] bool scans() const { return kind == Scan; }
  /// Whether parts of it can be computed apart, and then reduced with the same body.
  [[nodiscard]] bool is_divisible() const {
    return kind == Reduce && order != InSequence && order != InChains;
  }
  /// What combines its partial results, without a map.
  [[nodiscard]] RegionOp combiner() const;
  /// Whether it merges runs, and gives other bits in another order.
  [[nodiscard]] bool rounds() const;
  /// The one op of its body, if that gives the same bits in any order.
  [[nodiscard]] std::optional<Op> orderless_op() const;
  [[nodiscard]] std::vector<Element> results() const;
  [[nodiscard]] int cost() const;
};

struct Routine;

struct Kernel {
  std::vector<Element> inputs;
  /// Only a GPU's kernels have several: maps and reductions over the same axes, or a stencil's
  /// maps.
  std::vector<RegionOp> ops;
  /// If it has one, that is its code, and its ops are only those of a copy.
  std::shared_ptr<const Routine> routine;
  /// Of a stencil: the extents of what it stores, or 0 where only a call can tell.
  std::vector<int64_t> extents;

  /// It reads all inputs of the op, and stores all its results.
  static Kernel of(RegionOp op);
  static Kernel copy(int bytes);

  /// The op that decides how its loops go: the first that is no Map, or else the first.
  [[nodiscard]] const RegionOp& lead() const;
  /// Of a kernel with one op.
  [[nodiscard]] const ScalarFunction& map() const { return ops.front().map; }
  [[nodiscard]] bool reduces() const { return lead().reduces(); }
  [[nodiscard]] bool is_stencil() const { return !extents.empty(); }
  /// Whether it is one op, whose positions do not depend on each other.
  [[nodiscard]] bool is_elementwise() const {
    return routine == nullptr && ops.size() == 1 && (lead().kind == RegionOp::Map || loops());
  }
  [[nodiscard]] bool loops() const { return lead().kind == RegionOp::Loop; }
  [[nodiscard]] bool scatters() const { return lead().kind == RegionOp::Scatter; }

  /// The types that it stores.
  [[nodiscard]] std::vector<Element> results() const;
  /// The inputs' types, then the results'.
  [[nodiscard]] std::vector<Element> operands() const;
  [[nodiscard]] int cost() const;
  [[nodiscard]] bool counts() const { return map().has(Scalar::Position); }
  /// Whether the input is the position in a reduction, and not memory.
  [[nodiscard]] bool is_counter(size_t input) const;
  [[nodiscard]] bool is_table(size_t input) const;
  /// Of a scatter.
  [[nodiscard]] std::span<const int> offset_and_validity() const {
    return std::span(map().outputs).last(2);
  }
  /// Whether it needs statements, and not only expressions.
  [[nodiscard]] bool needs_statements() const {
    return loops() || scatters() || map().has(Scalar::Lookup);
  }
  /// Whether a tile of its results can stay in registers, where a call has the pattern for that.
  [[nodiscard]] bool suits_tiles() const;
  /// The scalar of an input that has the results' width: its load, or its only conversion.
  [[nodiscard]] std::optional<int> as_wide_as_results(size_t input) const;
};

}  // namespace stride0
