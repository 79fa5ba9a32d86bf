// A stage, as the compiler writes it and the runtime reads it. tables.h has its fields.
#pragma once

#include <cstdint>
#include <span>

#include "runtime/abi/tables.h"

namespace stride0::runtime {

enum class StageKind : std::uint8_t {
  Map,     // each output element follows from the inputs' elements at the same position
  Copy,    // a map whose outputs are its inputs, so it is idle where they are the same memory
  Reduce,  // a reduction whose outputs have stride 0 along the reduced axes, and get its last state
  Scan,    // a reduction whose outputs get every state
  Scatter,  // its outputs are tables; positions that lie at one place of them keep their order
  Solve,    // reads triangles, writes pivots, and changes matrices; on a CPU its kernel is a matrix
            // product
  Sort,  // reads rows of keys, and writes the positions of the smallest; on a CPU its kernel does
         // not run
  Stencil,  // on a GPU: several maps, each over its own box of the same axes
  // These have no loop nest. Their operand is a flag.
  Enter,   // a loop's iterations start here
  Test,    // leaves the loop unless the flag is set
  Repeat,  // goes back to the loop's start
  Verify,  // refuses the call unless the flag is set
  Swap,    // has two intermediate values instead, which exchange their memory
  // On a CPU, a routine (routine_call.h) takes the place of all Tests between an Enter and its
  // Repeat. These three have its table of addresses for a flag.
  Bind,     // has a memory instead, whose address goes into that table
  Routine,  // runs its kernel, and leaves the loop
  Segment,  // the stages from here to the next Segment run when the routine asks for them
};

/// graph/ir/elimination.h defines these.
enum class SolveKind : std::uint8_t { Cholesky, Lu, Forward, UnitForward };
/// A stage has this beside its kind, since a view does not tell complex<f32> from f64.
constexpr int solves_complex = 4;

constexpr int most_swaps = 32;

constexpr bool is_control_flow(StageKind kind) { return kind >= StageKind::Enter; }
/// The runtime's own code does it, on whole tensors.
constexpr bool is_the_runtimes_own(StageKind kind) {
  return kind == StageKind::Solve || kind == StageKind::Sort;
}
constexpr bool has_a_kernel(StageKind kind) {
  return !is_control_flow(kind) || kind == StageKind::Routine;
}

/// The order in which a kernel walks the reduced axes. docs/numerics.md has the details.
enum class ReductionOrder : std::uint8_t {
  None,      // the kernel is a map
  Lanes,     // deals the elements of a row to lanes; its vectors run along the row
  Runs,      // short runs, then pairwise; its vectors run across columns
  Sequence,  // one after another; its vectors run across columns
  Chains,    // of a matrix product: as Sequence for a few hundred terms, and then pairwise
};

/// Where a region keeps a value whose readers need rows on either side. The numbers index the words
/// that spell them.
enum class InnerValues : std::uint8_t {
  SlidingRows = 0,  // the rows that two blocks share stay in a window
  Tiles = 1,        // each block computes them anew
  Stored = 2,       // whole
};

using Stage = stride0_stage;

inline std::span<const std::int32_t> reads(const Stage& stage) {
  return std::span(stage.reads).first(stage.read_count);
}
inline std::span<const std::int32_t> writes(const Stage& stage) {
  return std::span(stage.writes).first(stage.write_count);
}

constexpr int max_inputs = STRIDE0_MAX_READS;
constexpr int max_outputs = STRIDE0_MAX_WRITES;
constexpr int max_operands = max_inputs + max_outputs;
constexpr int max_parameters = 8192;
constexpr int copy_kernel_count = 4;

}  // namespace stride0::runtime
