// A function as plain data: tensor ops in order, with calls inlined. Shapes are values too, as
// vectors of i64.
#pragma once

#include "graph/definition.h"
#include "graph/ops.h"
#include "graph/tensor.h"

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
  Refine,              // (x): checks that its shape is `axes`, where that is static
  ShapeOf,             // (x)
  Extent,              // (x): of `axis`
  Count,               // (shape): its elements
  SameShapes,          // (a, b)
  Broadcastable,       // (a, b)
  BroadcastShapes,     // (a, b)
  Assert,              // (condition, values...): else refuses with `message`, where {0} is a value
  Choose,              // (condition, a, b): a whole tensor, chosen on the host
};

/// What the module promises about one axis of a broadcast's operand.
enum class AxisRule : std::uint8_t { Either, Expands, Keeps, Checked };

/// Where an op is written.
struct Location {
  std::string position;  // file:line:column
  std::string op;
  std::string origin;  // the source that the module was traced from, if it says

  [[nodiscard]] std::string say(std::string_view text) const;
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
  std::optional<Definition> definition{};  // of the op whose expansion ends here
  Value guard = no_value;  // the node is in a branch that is taken when this is true
  int location = 0;
};
// NOLINTEND(readability-redundant-member-init)

/// The inputs whose elements kernels read for this node's elements.
std::span<const Value> data_inputs(const Node& node);

struct Signature {
  std::string name;
  std::vector<TensorType> arguments;
  std::vector<TensorType> results;
};

struct Graph {
  Signature signature;
  std::vector<Node> nodes;
  std::vector<Value> results;
  std::vector<Location> locations;  // the first is the function's own
};

}  // namespace stride0
