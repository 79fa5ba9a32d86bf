// The shape program's instruction set. A register holds a list of integers (a scalar is a list of
// one) or a view. Operands are registers unless stated.
#pragma once

#include <cstdint>

namespace stride0::runtime {

enum class Opcode : std::uint8_t {
  Constant,         // the operands are the values
  ArgumentShape,    // of argument `attribute`
  ArgumentValues,   // of argument `attribute`, in row-major order
  Element,          // (list) at `attribute`
  Join,             // (rows, lists...): concatenates each of the lists' rows
  Length,           // (list)
  Count,            // (shape): its elements; -1 if an extent is negative or there are too many
  Sequence,         // (n): 0 to n - 1
  Arithmetic,       // (lists...): see integers.h; a scalar goes with a list of any length
  SameLists,        // (a, b)
  Broadcastable,    // (a, b)
  BroadcastShapes,  // (a, b)
  Choose,           // (condition, a, b)
  Read,             // (view of a list): its values in row-major order
  Stride,           // (plain view) along axis `attribute`, in bytes
  NeedsTheHost,     // whether no stage of a loop may run in a routine: the plan is only to show
  // the patterns of large calls, or else a GPU's call may be cancelled
  Check,  // (condition, values...): else refuse with message `attribute`

  ArgumentView,  // of argument `attribute`
  ResultView,    // (shape, must be dense) of result `attribute`
  ScratchView,   // (shape[, true]) with elements of `attribute` bytes; dense, or else with long
                 // rows that start on cache lines
  ConstantView,  // (shape, element bytes) at offset `attribute`
  ListView,      // (list, shape)
  CounterView,   // (shape): each element is its i32 position along axis `attribute`; only a
                 // reduction reads it
  Component,     // (view of complex numbers): part `attribute`
  Broadcast,     // (view, shape[, axes]); without axes, they are the trailing ones
  Reshape,       // (view, shape)
  Slice,         // (view, starts, shape, steps)
  Gather,        // (view, batch shape, indexed axes, slice shape, indices...): the indices are a
                 // list for each indexed axis, or one list in which the axes take turns
  Windows,       // (view, shape, steps, dilations): the shape is the windows' and then a window's
  Plain,   // (view): the same elements with one stride for each axis; dense if `attribute` is 1
  Table,   // (plain view, shape): that window at index 0, which a kernel may move within the view
  Stored,  // (view): the same view, as the stages so far have left its memory

  Stage,  // number `attribute` of the function's stages. That of a GPU's region takes
          // (condition), then for a stencil each op's (corner, shape), and gives whether its ops
          // must run as stages of their own instead. That of a Test may take (iterations), and its
          // number is then its depth. That of a routine takes its parameters, where one that was
          // skipped is 0
};

}  // namespace stride0::runtime
