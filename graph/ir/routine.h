// A routine is a whole loop as the code of one function: its control flow, and the loop
// nests of its stages, with all that is known of their extents and strides. Stages that are large
// in a call are left to the runtime, in *segments*. A GPU's routine has none, and neither swaps nor
// verifies.
#pragma once

#include <optional>
#include <set>

#include "graph/ir/kernel.h"

namespace stride0 {

struct Routine {
  /// An integer that is the same throughout a call: a constant, or else the number of a parameter.
  struct Term {
    int64_t value = 0;
    bool is_parameter = false;

    friend bool operator==(const Term&, const Term&) = default;
    [[nodiscard]] std::optional<int64_t> constant() const {
      return is_parameter ? std::nullopt : std::optional(value);
    }
  };

  struct Memory {
    /// Its place in the call's table of addresses; -1 if only the routine knows it.
    int address = -1;
    /// Not 0 if the routine works on a copy, on the stack or in registers.
    int64_t stack_bytes = 0;
    Term exists{1};
    bool is_written = false;
    std::string contents;  // of a small constant
    /// Whether the routine keeps its latest single store in registers, for a look-up that follows.
    bool keeps_latest = false;
  };

  /// In elements.
  struct Access {
    int memory;  // -1: each element is its own index
    Term offset;
    std::vector<Term> strides;

    friend bool operator==(const Access&, const Access&) = default;
  };

  /// It has at least one axis that is kept, and the innermost comes last. A reduction has one more
  /// before those. An input lies in an output's memory only if their accesses are equal.
  struct Nest {
    Kernel kernel;
    std::vector<Term> extents;
    std::vector<Access> operands;

    [[nodiscard]] bool is_single() const { return extents == std::vector{Term{1}}; }
    /// Whether it goes element by element. In a vector, each would wait for the others.
    [[nodiscard]] bool is_scalar() const;
    /// Those that it needs, in order.
    [[nodiscard]] std::set<int> memories() const;
    [[nodiscard]] std::set<int64_t> parameters() const;
  };

  struct Statement {
    enum Kind : std::uint8_t {
      Run,      // nest `number`
      Segment,  // has the runtime run segment `number`, which needs `memories`
      If,       // `body` if `condition` is not 0, and else `otherwise`
      Loop,     // repeats `body`
      Test,     // leaves the innermost loop unless its memory holds true
      Verify,   // refuses the call, with message `number`, unless its memory holds true
      Swap,     // exchanges two memories
    };
    Kind kind;
    int number = 0;
    std::vector<int> memories;
    Term condition;
    std::vector<Statement> body;
    std::vector<Statement> otherwise;
  };

  size_t parameter_count = 0;
  std::vector<Memory> memories;
  std::vector<Nest> nests;
  std::vector<Statement> statements;
};

}  // namespace stride0
