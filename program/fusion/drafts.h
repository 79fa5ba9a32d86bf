// A stage before it has a kernel: expressions over views, which can still be merged with others.
#pragma once

#include "program/fusion/expressions.h"
#include "program/shapes/assembler.h"

namespace stride0 {

/// A kernel may cost this much; beyond it Halide's compile time outgrows what fusion saves.
constexpr int most_kernel_cost = 400;

struct Draft {
  runtime::StageKind kind;
  Register domain;
  // All are real, and cover the domain.
  std::vector<Expression> roots;
  Registers targets;
  bool alone = false;  // it shares no kernel

  std::optional<Fold> fold;
  std::uint64_t reduced = 0;  // a bit for each axis
  std::vector<Expression> starts;
  std::optional<Register> counter;  // the view that gives the position

  std::optional<Sequel> sequel;
  std::string message;  // of a Verify

  Register guard = always;
  Register written_at = 0;  // the registers before this one were defined by then
};

}  // namespace stride0
