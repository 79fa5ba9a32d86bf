// Fuses the graph. A value is a scalar expression over views, so data movement changes only the
// views. Concatenations and branches make a value of several pieces. What cannot be said that way
// is stored in scratch memory by a stage of its own.
#include <algorithm>

#include "program/shapes.h"
#include "program/stages.h"
#include "support/error.h"
#include "support/limits.h"

namespace stride0 {
namespace {

/// Work on a small operand that costs this much is done once, before the operand expands.
constexpr int least_hoisted_cost = 10;
/// Elementwise ops are applied to this many pieces at most; more are joined first.
constexpr size_t most_mapped_pieces = 8;
/// Nested concatenations are joined at these sizes, since each level copies every placement.
constexpr size_t most_nested_pieces = 64;
constexpr size_t longest_placement = 16;
/// An iota up to this long is a table.
constexpr int64_t longest_iota_table = 4096;

struct Piece {
  Register guard;
  std::vector<ViewOp> placement;  // takes a view of the whole value to a view of the piece
  Register shape;
  Expression expression;
};
using Pieces = std::vector<Piece>;

/// A reshape can be pushed into a destination only while that is dense.
bool needs_dense_destination(const Pieces& pieces) {
  return std::ranges::any_of(pieces, [](const Piece& piece) {
    return std::ranges::count(piece.placement, Opcode::Reshape, &ViewOp::opcode) > 0;
  });
}

class Fusion {
 public:
  Fusion(const Graph& graph, Program& program)
      : graph_(graph),
        program_(program),
        code_(program),
        shapes_(graph, code_),
        stages_(program, code_, expressions_),
        fused_(graph.nodes.size()) {}

  void run() {
    const std::vector<bool> live = values_that_results_read();
    for (Value value = 0; value < std::ssize(graph_.nodes); ++value) {
      if (!live[value]) continue;
      const Assembler::Guarded guarded(code_, shapes_.guard(value));
      fused_[value] = fuse(value);
    }
    std::vector<Store> stores;
    for (int64_t i = 0; i < std::ssize(graph_.results); ++i) {
      const Value value = graph_.results[i];
      const Register dense = code_.scalar(needs_dense_destination(fused_[value]) ? 1 : 0);
      add_stores(stores, value, code_.emit(Opcode::ResultView, {shapes_.shape(value), dense}, i));
    }
    stages_.add(stores);
    code_.finish();
  }

 private:
  [[nodiscard]] std::vector<bool> values_that_results_read() const {
    std::vector<bool> live(graph_.nodes.size());
    for (const Value result : graph_.results) live[result] = true;
    for (size_t value = live.size(); value-- > 0;) {
      const Node& node = graph_.nodes[value];
      for (size_t i = 0; i < node.inputs.size() && live[value]; ++i) {
        const bool all = node.kind == NodeKind::Map || node.kind == NodeKind::Concatenate;
        const bool first = node.kind >= NodeKind::Broadcast && node.kind <= NodeKind::Refine;
        if (all || (first && i == 0) || (node.kind == NodeKind::Choose && i > 0))
          live[node.inputs[i]] = true;
      }
    }
    return live;
  }

  Pieces whole(Value value, Expression expression) {
    return {{shapes_.guard(value), {}, shapes_.shape(value), expression}};
  }
  [[nodiscard]] bool is_whole(Value value) const { return fused_[value].size() == 1; }

  Pieces fuse(Value value) {
    const Node& node = graph_.nodes[value];
    switch (node.kind) {
      case NodeKind::Argument:
        return whole(value, expressions_.load(node.element,
                                              code_.emit(Opcode::ArgumentView, {}, node.axis)));
      case NodeKind::Constant: return whole(value, constant(node, node.literal.value()));
      case NodeKind::Iota: return whole(value, iota(value));
      case NodeKind::Map: return map(value);
      case NodeKind::Broadcast: return broadcast(value);
      case NodeKind::Reshape: return reshape(value);
      case NodeKind::BroadcastLikeNumpy:
      case NodeKind::Slice:
      case NodeKind::Reverse:
      case NodeKind::Gather: return whole(value, viewed(node.inputs[0], {shapes_.view_op(value)}));
      case NodeKind::Concatenate: return concatenate(value);
      case NodeKind::Refine: return fused_[node.inputs[0]];
      case NodeKind::Choose: return choose(value);
      default: {
        const Register values = shapes_.values(value);
        if (const auto known = code_.value_of(values))
          return whole(value,
                       expressions_.constant(node.element, {encode_integer(node.element, *known)}));
        const Register view = code_.emit(Opcode::ListView, {values, shapes_.shape(value)});
        return whole(value, expressions_.apply(Op::Convert, node.element,
                                               {expressions_.load(Element::I64, view)}));
      }
    }
  }

  Expression constant(const Node& node, const Tensor& literal) {
    if (literal.count() == 1) return expressions_.constant(literal.element(), literal.at(0));
    std::string& constants = program_.constants;
    const auto [place, added] = constant_offsets_.emplace(
        std::string(literal.bytes().begin(), literal.bytes().end()), constants.size());
    if (added) {
      constants += place->first;
      constants.resize(runtime::round_up(std::ssize(constants), 64));
      if (std::ssize(constants) > limits::constant_bytes)
        refuse(graph_.locations[node.location].say(str(
            "the constants are larger than the limit of ", limits::constant_bytes >> 20, " MiB")));
    }
    const Registers operands = {code_.constant(literal.shape()),
                                code_.scalar(bytes_of(literal.element()))};
    return expressions_.load(literal.element(),
                             code_.emit(Opcode::ConstantView, operands, place->second));
  }

  Expression iota(Value value) {
    const int64_t count = code_.value_of(shapes_.shape(value)).value_or(-1);
    if (count < 0 || count > longest_iota_table) return expressions_.position();
    const Tensor table(Element::I32, {count});
    for (int64_t i = 0; i < count; ++i) table.set(i, {static_cast<std::uint64_t>(i)});
    return constant(graph_.nodes[value], table);
  }

  Register place(Register view, const std::vector<ViewOp>& ops) {
    for (const ViewOp& op : ops) view = op.apply(code_, view);
    return view;
  }

  void add_stores(std::vector<Store>& stores, Value value, Register destination) {
    for (const Piece& piece : fused_[value]) {
      const Assembler::Guarded guarded(code_, piece.guard);
      stores.push_back(
          {piece.guard, piece.shape, place(destination, piece.placement), piece.expression});
    }
  }

  void materialise(Value value) {
    const Assembler::Guarded guarded(code_, shapes_.guard(value));
    const Element type = graph_.nodes[value].element;
    const Register scratch =
        code_.emit(Opcode::ScratchView, {shapes_.shape(value)}, bytes_of(type));
    std::vector<Store> stores;
    add_stores(stores, value, scratch);
    stages_.add(stores);
    fused_[value] = whole(value, expressions_.load(type, scratch));
  }

  /// The whole value, seen through changes of view.
  Expression viewed(Value value, const std::vector<ViewOp>& ops) {
    // A kernel knows its position only along a single, unmoved axis.
    if (!is_whole(value) ||
        (!ops.empty() && expressions_.measure({fused_[value][0].expression}).counts))
      materialise(value);
    if (ops.empty()) return fused_[value][0].expression;
    return expressions_.map_loads(fused_[value][0].expression, [&](Element type, Register view) {
      return expressions_.load(type, place(view, ops));
    });
  }

  Pieces placed_within(Value input, const ViewOp& op) {
    const auto is_deep = [](const Piece& piece) {
      return piece.placement.size() >= longest_placement;
    };
    if ((op.opcode != Opcode::Reshape && needs_dense_destination(fused_[input])) ||
        (op.opcode == Opcode::Slice && (fused_[input].size() > most_nested_pieces ||
                                        std::ranges::any_of(fused_[input], is_deep))))
      materialise(input);
    Pieces pieces = fused_[input];
    for (Piece& piece : pieces) piece.placement.insert(piece.placement.begin(), op);
    return pieces;
  }

  Pieces reshape(Value value) {
    const Value input = graph_.nodes[value].inputs[0];
    if (shapes_.shape(input) == shapes_.shape(value)) return fused_[input];
    if (!is_whole(input)) return placed_within(input, {Opcode::Reshape, {shapes_.shape(input)}});
    return whole(value, viewed(input, {{Opcode::Reshape, {shapes_.shape(value)}}}));
  }

  Pieces broadcast(Value value) {
    const Node& node = graph_.nodes[value];
    const Value input = node.inputs[0];
    const Registers from = shapes_.extents(input);
    const Registers to = shapes_.extents(value);
    Registers kept(to.size(), code_.scalar(1));
    for (size_t axis = 0; axis < from.size(); ++axis) kept[node.axes[axis]] = from[axis];

    if (kept == to && std::ranges::is_sorted(node.axes)) return reshape(value);
    if (kept == to && from.size() == to.size() && !is_whole(input) &&
        !needs_dense_destination(fused_[input])) {
      std::vector<int64_t> inverse(to.size());
      for (size_t axis = 0; axis < to.size(); ++axis)
        inverse[node.axes[axis]] = static_cast<int64_t>(axis);
      return placed_within(input,
                           {Opcode::Broadcast, {shapes_.shape(input), code_.constant(inverse)}});
    }
    // Work on scalars needs no stage: it is hoisted out of the kernel's loops.
    const auto is_one = [&](Register extent) { return code_.value_of(extent) == 1; };
    bool expands = false;
    for (size_t axis = 0; axis < to.size(); ++axis)
      expands |= is_one(kept[axis]) && !is_one(to[axis]);
    if (expands && !std::ranges::all_of(from, is_one) && is_whole(input)) {
      const Expressions::Measure measure = expressions_.measure({fused_[input][0].expression});
      if (measure.cost >= least_hoisted_cost && measure.inputs > 0) materialise(input);
    }
    return whole(value, viewed(input, {shapes_.view_op(value)}));
  }

  Pieces concatenate(Value value) {
    const Node& node = graph_.nodes[value];
    Registers starts(node.rank, code_.scalar(0));
    const Register steps = code_.constant(std::vector<int64_t>(node.rank, 1));
    Pieces all;
    for (const Value input : node.inputs) {
      const Register extent = shapes_.extents(input)[node.axis];
      if (code_.value_of(extent) == 0) continue;
      if (extent == shapes_.extents(value)[node.axis]) return fused_[input];
      for (Piece& piece : placed_within(
               input, {Opcode::Slice, {code_.list(starts), shapes_.shape(input), steps}})) {
        piece.guard = code_.both_guards(piece.guard, shapes_.guard(value));
        all.push_back(std::move(piece));
      }
      starts[node.axis] = code_(IntegerOp::Add, {starts[node.axis], extent});
    }
    if (all.size() > 1) return all;
    // All but at most one operand are empty.
    const auto filled = std::ranges::find_if(node.inputs, [&](Value input) {
      return code_.value_of(shapes_.extents(input)[node.axis]) != 0;
    });
    return fused_[filled == node.inputs.end() ? node.inputs[0] : *filled];
  }

  Pieces choose(Value value) {
    const std::vector<Value>& in = graph_.nodes[value].inputs;
    const Register condition = shapes_.values(in[0]);
    if (const auto known = code_.value_of(condition)) return fused_[in[*known != 0 ? 1 : 2]];
    Pieces all;
    for (const int side : {1, 2}) {
      const Register taken =
          side == 1 ? condition : code_.arithmetic({IntegerOp::Not, 1, false}, {condition});
      if (fused_[in[side]].size() > most_mapped_pieces) materialise(in[side]);
      for (Piece piece : fused_[in[side]]) {
        piece.guard =
            code_.both_guards(piece.guard, code_.both_guards(taken, shapes_.guard(value)));
        all.push_back(std::move(piece));
      }
    }
    return all;
  }

  /// The operand whose pieces the result takes over. Others that are cut differently are joined.
  std::optional<Value> choose_lead(const Node& node) {
    std::optional<Value> lead;
    for (const Value input : node.inputs) {
      if (is_whole(input)) continue;
      const auto same_cut = [](const Piece& a, const Piece& b) {
        return a.guard == b.guard && a.placement == b.placement;
      };
      if (fused_[input].size() > most_mapped_pieces ||
          (graph_.nodes[input].rank == 0 && node.rank != 0) ||
          (lead && !std::ranges::equal(fused_[*lead], fused_[input], same_cut))) {
        materialise(input);
      } else {
        lead = input;
      }
    }
    return lead;
  }

  Pieces map(Value value) {
    const Node& node = graph_.nodes[value];
    const std::optional<Value> lead = choose_lead(node);
    Pieces pieces = lead ? fused_[*lead] : whole(value, 0);
    bool too_large = false;
    for (size_t i = 0; i < pieces.size(); ++i) {
      Piece& piece = pieces[i];
      piece.guard = code_.both_guards(piece.guard, shapes_.guard(value));
      const Assembler::Guarded guarded(code_, piece.guard);
      std::vector<Expression> operands;
      for (const Value input : node.inputs) {
        if (!is_whole(input)) {
          operands.push_back(fused_[input][i].expression);
        } else if (graph_.nodes[input].rank == 0 && node.rank != 0) {
          operands.push_back(viewed(input, {{Opcode::Broadcast, {piece.shape}}}));
        } else {
          operands.push_back(viewed(input, piece.placement));
        }
      }
      piece.expression = expressions_.apply(node.op, node.element, operands);
      const Expressions::Measure measure = expressions_.measure({piece.expression});
      too_large |= measure.cost > most_kernel_cost || measure.inputs > runtime::max_inputs;
    }
    if (!too_large) return pieces;

    const auto weight = [&](Value input) {
      std::vector<Expression> roots;
      for (const Piece& piece : fused_[input]) roots.push_back(piece.expression);
      return expressions_.measure(roots).cost;
    };
    const Value heaviest = std::ranges::max(node.inputs, {}, weight);
    if (weight(heaviest) <= 1) return pieces;
    materialise(heaviest);
    return map(value);
  }

  const Graph& graph_;
  Program& program_;
  Assembler code_;
  Shapes shapes_;
  Expressions expressions_;
  Stages stages_;
  std::vector<Pieces> fused_;  // a single piece is the whole value
  std::map<std::string, int64_t> constant_offsets_;
};

}  // namespace

Program lower(const Graph& graph) {
  Program program;
  program.signature = graph.signature;
  program.location = graph.locations.front();
  const size_t parameters = graph.signature.arguments.size() + graph.signature.results.size();
  if (parameters > runtime::max_parameters)
    refuse(
        program.location.say(str("it has ", parameters, " arguments and results, and the limit is ",
                                 runtime::max_parameters)));
  program.gives_extents.resize(graph.signature.arguments.size());
  Fusion(graph, program).run();
  return program;
}

}  // namespace stride0
