// A function as plain data: tensor ops in order, with calls inlined. Shapes are values too, as
// vectors of i64.
#pragma once

#include <map>

#include "graph/ir/definition.h"
#include "graph/ir/ops.h"
#include "graph/ir/scalar_function.h"
#include "graph/ir/tensor.h"

namespace stride0 {

enum class NodeKind : std::uint8_t {
  Argument,            // number `axis`
  Constant,            // `literal`
  Iota,                // (n): 0 to n - 1, as i32
  Map,                 // (operands...): `op` on equal shapes; a rank-0 operand goes with any shape
  Broadcast,           // (x, shape): x's axes go to `axes`, under `rules`
  BroadcastLikeNumpy,  // (x, shape): x's axes go last; the shapes are already checked
  Reshape,             // (x, shape)
  Slice,               // (x, starts, limits, steps)
  Reverse,             // (x): along `axes`
  Concatenate,         // (operands...): along `axis`
  Gather,              // (x, indices, slice shape): for each row of the indices, the slice that
                       // starts there on `axes`; its shape is the rows' and then the slice's
  Update,              // (x, update, starts): x with the window at `starts` replaced; the starts
                       // are already clamped, so the window fits
  Windows,             // (x, sizes, steps, dilations): a view of twice the rank, whose element
                       // [o..., w...] is x[o * step + w * dilation]
  Reduce,              // (elements..., initials...): accumulator `axis` of `reduction` over the
                       // sorted `axes`; an initial has rank 0 or the result's shape
  Scan,                // the same along one axis, with every state on the way; in sequence, unless
                       // it is Associative. An initial that is not of rank 0 repeats along the axis
  Lookup,         // (x, indices..., shape): x at clamped indices along `axes`, plus the position
                  // along `places`; each index has the result's shape. `axis` is 1 if it
                  // likely picks few of x's elements
  Scatter,        // (operands..., elements..., indices...): operand `axis`, after `reduction` has
                  // combined each position's elements, in row-major order, with what a Lookup
                  // would find, unless that had to clamp
  Iterate,        // (states..., elements...): state `axis`, after each position has repeated
                  // `reduction` while that body's last output is true
  Solve,          // (matrices[, triangles]): the first, of rank 3, after the Solve in `axes`. If
                  // `axis` is 1, the pivots of an LU instead, as i32
  Argsort,        // (keys, count): for each row of a matrix of ui32, the positions of its smallest
                  // so many, as i32; of equal keys the earlier comes first
  Carried,        // (initial): a state of a loop, at the start of an iteration. If `axis` is 1,
                  // the initial gives only its shape
  Test,           // (condition, carried...): the loop ends here unless the condition holds. If
                  // `axis` is 1, that is at most once
  Repeat,         // (test, next states...): ends the loop's nodes; its state `axis` in the end
  Verify,         // (condition): as Assert, but kernels compute the condition
  Side,           // (condition): a mark in a branch on data. Where `axis` is 0, the nodes for true
                  // start; at 1, those for false; at 2, a Select for each result; 3 ends it
  Refine,         // (x): checks that its shape is `axes`, where that is static
  ShapeOf,        // (x)
  Extent,         // (x): of `axis`
  Count,          // (shape): its elements
  SameShapes,     // (a, b)
  Broadcastable,  // (a, b)
  BroadcastShapes,  // (a, b)
  Assert,           // (condition, values...): else refuses with `message`, where {0} is a value
  Choose,           // (condition, a, b): a whole tensor, chosen on the host
};

/// What the module promises about one axis of a broadcast's operand.
enum class AxisRule : std::uint8_t { Either, Expands, Keeps, Checked };

struct SourceLine {
  std::string file;
  int number = 0;
  friend auto operator<=>(const SourceLine&, const SourceLine&) = default;
};

/// Where an op is written.
struct Location {
  std::string position;  // file:line:column
  std::string op;
  std::string origin;  // the source that the module was traced from, if it says

  [[nodiscard]] std::string say(std::string_view text) const;
  /// In the origin, if it has one.
  [[nodiscard]] SourceLine line() const;
};

/// The nodes of one reduction, one for each accumulator, are consecutive. Unless it runs in
/// sequence, a Reduce's initials are only what it gives when it is empty.
struct Reduction {
  enum Order : std::uint8_t {
    InSequence,   // positions in row-major order, from the initials
    Commutative,  // one accumulator and one element: Add, Multiply, Minimum, Maximum, And, Or, Xor
    Selection,    // as argmax: accumulators and elements are both (value, index), and the body is
                  // associative if its accumulators come from earlier positions
    Associative,  // of a Scan, which then goes in runs: its elements are like its accumulators, and
                  // its initials may be combined any number of times
    Products,     // one accumulator, from 0, and two elements whose product the body adds to it
    Once,         // of a Scatter: the module promises that no two positions have one place
  };
  Order order;
  ScalarFunction body;  // from the accumulators and then the elements, to the new accumulators
  std::uint64_t only_last =
      0;  // of a Scan: a bit for each accumulator whose last row alone is read
};

constexpr int unranked = -1;

// NOLINTBEGIN(readability-redundant-member-init): lets designated initialisers leave these out
struct Node {
  NodeKind kind;
  Element element = Element::I64;
  int rank = 0;
  std::vector<Value> inputs{};
  Op op = Op::Convert;
  int axis = 0;
  std::vector<int64_t> axes{};
  std::vector<AxisRule> rules{};
  std::optional<Tensor> literal{};
  std::string message{};
  int reduction = -1;
  std::optional<Definition> definition{};  // of the op whose expansion ends here
  Value guard = no_value;  // the node is in a branch that is taken when this is true
  int location = 0;
  std::vector<int64_t> places{};  // for each axis of x: the axis that walks it, or -1
  bool may_be_empty = false;  // of a Lookup: an indexed axis of x, if the same one of the result is
  Value loop = no_value;      // the first Carried of the innermost loop that holds the node
};
// NOLINTEND(readability-redundant-member-init)

/// The inputs whose elements kernels read for this node's elements.
std::span<const Value> data_inputs(const Node& node);

struct Signature {
  std::string name;
  std::vector<TensorType> arguments;
  std::vector<TensorType> results;
  /// What the source calls each argument, and then each result. Any text, or empty.
  std::vector<std::string> names;
  /// Likewise, how it spells their shapes, as in "batch, 768".
  std::vector<std::string> shapes;
};

struct Graph {
  Signature signature;
  std::vector<Node> nodes;
  std::vector<Value> results;
  std::vector<Location> locations;  // the first is the function's own
  std::vector<Reduction> reductions;
  std::vector<std::string> notes;  // advice for the user, each with its place

  /// The two parts of the inputs of a Reduce or a Scan.
  [[nodiscard]] std::span<const Value> elements_of(const Node& node) const;
  [[nodiscard]] std::span<const Value> initials_of(const Node& node) const;
  /// The values that the body of a Scatter or an Iterate changes.
  [[nodiscard]] std::span<const Value> states_of(const Node& node) const;
  /// For the first node of each loop that runs, its first Repeat. Other loops were only traced.
  [[nodiscard]] std::map<Value, Value> loop_ends() const;
};

}  // namespace stride0
