// A kernel: scalar expressions from one element of each input to one element of each output.
// Inputs and outputs are real; a complex tensor comes as two of them.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "graph/ir/ops.h"

namespace stride0 {

struct Scalar {
  /// A Lookup loads as far past its input's element as its one operand says. That input is a
  /// *table*.
  enum Kind : std::uint8_t { Load, Constant, Position, Apply, Lookup };
  Kind kind;
  Element element;
  std::uint64_t payload = 0;  // which input, or the constant's bits
  Op op = Op::Convert;
  std::array<int, 3> operands = {-1, -1, -1};  // earlier scalars

  friend auto operator<=>(const Scalar&, const Scalar&) = default;
  /// In vector instructions for each vector of results, roughly.
  [[nodiscard]] int cost() const {
    if (kind == Lookup) return 10;
    return kind != Apply ? 0 : info(op).cost * (is(element, ComplexKind) ? 3 : 1);
  }
};

struct Fold;
struct Link;
struct Chain;
struct Sequel;

struct Kernel {
  std::vector<Element> inputs;
  std::vector<Scalar> scalars;
  std::vector<int> outputs;
  /// If it has one, the outputs are the elements of a step and then the start values, and what the
  /// kernel stores are the accumulators.
  std::shared_ptr<const Fold> fold;
  /// If it has one, the links do all the work, and `fold` is that of the first link with one.
  std::shared_ptr<const Chain> chain;
  /// If it has one, that takes the outputs and gives what the kernel stores.
  std::shared_ptr<const Sequel> sequel;

  static Kernel copy(int bytes);

  /// The types that it stores.
  [[nodiscard]] std::vector<Element> results() const;
  /// The inputs' types, then the results'.
  [[nodiscard]] std::vector<Element> operands() const;
  [[nodiscard]] int cost() const;
  [[nodiscard]] bool counts() const;
  /// Whether the input is the position in a fold, and not memory.
  [[nodiscard]] bool is_counter(size_t input) const;
  [[nodiscard]] bool is_table(size_t input) const;
  [[nodiscard]] bool scatters() const;
  /// Of a scatter.
  [[nodiscard]] std::span<const int> offset_and_validity() const {
    return std::span(outputs).last(2);
  }
  /// Whether it needs statements, and not only expressions: it has a table or a sequel.
  [[nodiscard]] bool is_stepwise() const;
  /// Those of its chain, or itself as the only one.
  [[nodiscard]] std::vector<Link> links() const;
  /// Whether all links are folds of its inputs, and stored. Only then can it give partial results.
  [[nodiscard]] bool only_reduces() const;
  /// The same for equal kernels, and only for them.
  [[nodiscard]] std::string text() const;
};

/// What a kernel of a reduction or a scan does with its elements.
struct Fold {
  enum Form : std::uint8_t {
    Lanes,       // in the fixed order of a reduction over the last axis
    Runs,        // in that of one that keeps the last axis
    Sequence,    // one position after another
    Scan,        // the same, and it stores every state
    ScanInRuns,  // it stores every state, in the fixed order of a running result
  };
  Form form;
  bool selects = false;  // as Reduction::Selection; it starts from the first element
  int counter = -1;      // the input that is the position, and not memory
  Kernel body;           // from the accumulators and then the elements, to the new accumulators

  /// Whether parts of it can be computed apart, and then folded with the same body.
  [[nodiscard]] bool is_divisible() const { return form == Lanes || form == Runs; }
  [[nodiscard]] bool scans() const { return form == Scan || form == ScanInRuns; }
  /// Whether it merges runs, and gives other bits in another order.
  [[nodiscard]] bool rounds() const {
    return form == ScanInRuns || (is_divisible() && !selects && is(body.inputs[0], Floating));
  }
};

struct Sequel {
  enum Form : std::uint8_t {
    /// The body takes the outputs, of which the first are states. It gives the next states, and
    /// then
    /// whether to take them and go on.
    Loop,
    /// The outputs are elements, then an offset and whether it is valid. The body takes what lies
    /// that far past the results' elements, and then the elements, and gives what replaces it.
    Scatter,
    ScatterOnce,  // the same, where no two positions have one place
  };
  Form form;
  Kernel body;
};

/// One of the stages that a GPU runs as one kernel. runtime/gpu/chain.h has the details.
struct Link {
  Kernel kernel;
  bool is_over_results = false;  // a map with an element for each result of the folds
  std::vector<int> sources;      // for each input: the chain's, or ~n for output n of the links
  std::vector<bool> stored;      // for each output
};

struct Chain {
  std::vector<Link> links;
  // In the numbers of its program's kernels.
  std::vector<std::int32_t> wiring;
  int combiner = -1;
};

}  // namespace stride0
