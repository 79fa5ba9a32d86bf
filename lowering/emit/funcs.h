// A kernel as Halide Funcs over buffers, ready to be scheduled.
#pragma once

#include <Halide.h>

#include "graph/ir/kernel.h"

namespace stride0 {

/// How an input is indexed along one axis.
enum class Indexing : std::uint8_t {
  Plain,    // an axis that expands at run time has stride 0
  Omitted,  // it is known to expand
  Clamped,  // to the buffer's extent, which is 1 if it expands
};

struct KernelFuncs {
  std::vector<Halide::Var> axes;     // innermost first
  std::vector<Halide::Func> inputs;  // inlined unless a schedule stages them
  Halide::Func output;               // a tuple with a value for each output
};

/// The type of an element in a buffer.
Halide::Type storage_of(Element element);

/// A kernel's outputs from one element of each input, both as they are stored.
std::vector<Halide::Expr> evaluate(const ScalarFunction& function,
                                   const std::vector<Halide::Expr>& inputs,
                                   const std::vector<Halide::Expr>& position,
                                   const Halide::Target& target);

struct InputBuffer {
  Halide::ImageParam buffer;
  std::vector<Indexing> indexing;  // for each axis
};

/// With `interleave`, the outputs take turns along the first axis of a single one.
KernelFuncs make_funcs(const Kernel& kernel, const std::vector<InputBuffer>& inputs, int rank,
                       bool interleave, const Halide::Target& target);

}  // namespace stride0
