// From views of one shape to a loop nest with as few axes as possible.
#pragma once

#include "runtime/shapes/views.h"

namespace stride0::runtime {

/// Plans a step, unless it is empty. `operands` are the kernel's inputs and then its outputs.
Step* add_map(Planner& planner, StageKind kind, int kernel, std::span<View> operands);
void add_copy(Planner& planner, const View& from, const View& to);

/// Plans a dense copy of a step's input, and points the input at it. `shape` is the step's,
/// outermost axis first, but may be 1 where the input expands.
void read_from_copy(Planner& planner, Operand& input, List shape);

void move_axis(Step& step, int from, int to);
/// Puts the axes in the first output's order in memory, and merges those that every operand allows.
void order_and_merge(Step& step);

/// An operand's bytes, with those that repeat counted once.
int64_t distinct_bytes(const Step& step, const Operand& operand);
/// The same for all of a step's, of which inputs that are shifts of one another count once.
int64_t touched_bytes(const Step& step, std::optional<Memory::Kind> left_out = std::nullopt);
/// Whether it has such inputs, as a stencil does.
bool reads_shifts(const Step& step);
/// Whether another input has read nearly all of this one's elements a little earlier.
bool trails_a_shift(const Step& step, int input);

}  // namespace stride0::runtime
