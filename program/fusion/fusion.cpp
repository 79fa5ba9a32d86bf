#include "program/fusion/fusion.h"

#include "program/fusion/constants.h"
#include "program/fusion/indexing.h"
#include "program/fusion/kernels.h"
#include "program/fusion/loops.h"
#include "program/fusion/reductions.h"
#include "program/fusion/runtime_stages.h"
#include "program/fusion/siblings.h"
#include "program/fusion/unit_axes.h"
#include "program/loops/routines.h"

namespace stride0 {
namespace {

// These are by the values of the knobs.
/// Work on a small operand that costs this much is done once, before the operand expands.
constexpr int least_hoisted_cost[] = {10, 1, INT32_MAX};
/// So is any work on operands of several shapes, if it would be repeated this often.
constexpr double least_hoisted_repeats[] = {1024, 16, INT32_MAX};
/// The same for a scatter, where each row would wait for the arithmetic of its index.
constexpr int least_scattered_cost[] = {3, 1, INT32_MAX};
/// Work that costs this much is stored if a reduction and another stage both need it.
constexpr int least_shared_cost[] = {20, 3, INT32_MAX};
/// A value that is read at several shifts is stored if computing it for each costs this much more.
constexpr double least_saved_by_a_window[] = {6, 0.1, INT32_MAX};
/// Part of an expression that costs more is stored.
constexpr int most_fused_cost[] = {most_kernel_cost, 100, 40};
constexpr int most_repeated_cost_on_a_gpu = 100;
/// Elementwise ops are applied to this many pieces at most; more are joined first.
constexpr size_t most_mapped_pieces = 8;
/// Nested concatenations are joined at these sizes, since each level copies every placement.
constexpr size_t most_nested_pieces = 64;
constexpr size_t longest_placement = 16;
/// An iota up to this long is a table.
constexpr int64_t longest_iota_table = 4096;

class Fusion {
 public:
  Fusion(const Graph& graph, FusionKnobs knobs, Program& program)
      : graph_(graph),
        program_(program),
        knobs_(knobs),
        uses_(graph),
        code_(program),
        shapes_(graph, code_),
        sharing_(graph, uses_, shapes_, code_),
        constants_(program, code_, expressions_),
        stages_(code_, expressions_),
        values_(graph, uses_, sharing_, shapes_, code_, expressions_, stages_),
        factors_(graph, uses_, shapes_, code_, expressions_, values_),
        reductions_(graph, uses_, shapes_, code_, expressions_, stages_, values_, factors_,
                    knobs.for_gpu),
        indexing_(graph, shapes_, code_, expressions_, stages_, values_),
        runtime_stages_(graph, shapes_, code_, expressions_, stages_, values_),
        loops_(graph, uses_, shapes_, code_, stages_, values_),
        unit_axes_(graph, shapes_, code_, expressions_, values_) {}

  void run() {
    for (Value value = 0; value < std::ssize(graph_.nodes); ++value) {
      const Assembler::Guarded guarded(code_, shapes_.guard(value));
      expressions_.location = graph_.nodes[value].location;
      values_.define(value, uses_.is_live(value) ? pieces_of(value) : Pieces{});
      if (would_be_computed_twice(value)) values_.store(value);
      factors_.store_if_needed(value);
      loops_.store_before_it_expands(value);
    }
    values_.store_results();
    merge_siblings(stages_.drafts(), most_fused_cost[knobs_.split], code_, expressions_);
    form_routines(stages_.drafts(), program_, code_, expressions_);
    std::vector<GpuRegion> regions;
    if (knobs_.for_gpu) regions = form_gpu_regions(stages_.drafts(), code_, expressions_);
    write_stages(stages_.drafts(), regions, graph_.locations, program_, code_, expressions_);
  }

 private:
  [[nodiscard]] bool would_be_computed_twice(Value value) const {
    const Node& node = graph_.nodes[value];
    // Work on scalars is hoisted out of each kernel's loops.
    const double shifts = sharing_.shifts(value);
    if ((!sharing_.is_fork(value) && shifts == 1) || node.kind != NodeKind::Map || node.rank == 0)
      return false;
    const Expressions::Measure work = values_.measure(value);
    // Each shift then loads the value itself. The loads that it saves are mostly shared anyway.
    double saved = (shifts - 1) * (work.cost + work.inputs / 3.0) - shifts;
    // The window of a volume holds whole planes, which may not fit the cache.
    if (sharing_.long_axes(value) > 2) saved /= 4;
    return work.inputs > 0 &&
           ((sharing_.is_fork(value) && work.cost >= least_shared_cost[knobs_.store]) ||
            saved >= least_saved_by_a_window[knobs_.store]);
  }

  Pieces pieces_of(Value value) {
    const Node& node = graph_.nodes[value];
    const auto whole = [&](Expression expression) { return values_.whole(value, expression); };
    switch (node.kind) {
      case NodeKind::Argument: return whole(argument(value));
      case NodeKind::Constant:
        return whole(constants_.expression(node.literal.value(), graph_.locations[node.location]));
      case NodeKind::Iota: return whole(iota(value));
      case NodeKind::Map: return map(value);
      case NodeKind::Broadcast: return broadcast(value);
      case NodeKind::Reshape: return reshape(value);
      case NodeKind::BroadcastLikeNumpy:
      case NodeKind::Slice:
      case NodeKind::Reverse:
      case NodeKind::Windows: return moved(value);
      case NodeKind::Gather: return gather(value);
      case NodeKind::Reduce:
      case NodeKind::Scan: return whole(reductions_.expression(value));
      case NodeKind::Lookup: return whole(indexing_.looked_up(value));
      case NodeKind::Scatter: return whole(indexing_.scattered(value));
      case NodeKind::Solve: return whole(runtime_stages_.solve(value));
      case NodeKind::Argsort: return whole(runtime_stages_.argsort(value));
      case NodeKind::Iterate: return whole(loops_.iterated(value));
      case NodeKind::Carried: return whole(loops_.carried(value));
      case NodeKind::Repeat: return whole(loops_.repeated(value));
      case NodeKind::Test:
      case NodeKind::Verify: loops_.test(value); return {};
      case NodeKind::Concatenate: return concatenate(value);
      case NodeKind::Update: return update(value);
      case NodeKind::Refine: return values_.pieces(node.inputs[0]);
      case NodeKind::Choose: return choose(value);
      default: return whole(from_the_host(value));
    }
  }

  // Values without operands.

  Expression argument(Value value) {
    const Node& node = graph_.nodes[value];
    const Register view = code_.emit(Opcode::ArgumentView, {}, node.axis);
    return expressions_.load(node.element, loops_.reaches_a_routine(value)
                                               ? code_.emit(Opcode::Plain, {view}, 1)
                                               : view);
  }

  Expression iota(Value value) {
    const int64_t count = code_.value_of(shapes_.shape(value)).value_or(-1);
    if (count < 0 || count > longest_iota_table) return expressions_.position();
    const Tensor table(Element::I32, {count});
    for (int64_t i = 0; i < count; ++i) table.set(i, {static_cast<std::uint64_t>(i)});
    return constants_.expression(table, graph_.locations[graph_.nodes[value].location]);
  }

  /// An extent or a shape that is used as data.
  Expression from_the_host(Value value) {
    const Element type = graph_.nodes[value].element;
    const Register integers = shapes_.values(value);
    if (const auto known = code_.value_of(integers))
      return expressions_.constant(type, {encode_integer(type, *known)});
    const Register view = code_.emit(Opcode::ListView, {integers, shapes_.shape(value)});
    return expressions_.apply(Op::Convert, type, {expressions_.load(Element::I64, view)});
  }

  // Data movement. A whole value moves by changing the views that it loads. A value of pieces moves
  // by changing where they will be placed, which only some ops allow.

  Pieces moved(Value value) {
    return values_.whole(value,
                         values_.viewed(graph_.nodes[value].inputs[0], {shapes_.view_op(value)}));
  }

  /// One that takes all of its operand, once, is a reshape.
  Pieces gather(Value value) {
    const Value input = graph_.nodes[value].inputs[0];
    const Registers operands = shapes_.view_op(value).operands;
    if (code_.value_of(code_.count(operands[0])) != 1 || operands[2] != shapes_.shape(input))
      return moved(value);
    return values_.whole(value, values_.viewed(input, {{Opcode::Reshape, {shapes_.shape(value)}}}));
  }

  /// `op` takes a view of a new value to the view of `input` within it.
  [[nodiscard]] Pieces placed_within(Value input, const ViewOp& op) const {
    Pieces pieces = values_.pieces(input);
    for (Piece& piece : pieces) piece.placement.insert(piece.placement.begin(), op);
    return pieces;
  }

  /// Stores a value whose pieces could not, or should not, become part of a larger one.
  void prepare_for_nesting(Value value) {
    const Pieces& pieces = values_.pieces(value);
    const auto is_deep = [](const Piece& piece) {
      return piece.placement.size() >= longest_placement;
    };
    if (needs_dense_destination(pieces) || pieces.size() > most_nested_pieces ||
        std::ranges::any_of(pieces, is_deep))
      values_.store(value);
  }

  Pieces reshape(Value value) {
    const Value input = graph_.nodes[value].inputs[0];
    if (shapes_.shape(input) == shapes_.shape(value)) return values_.pieces(input);
    if (!values_.is_whole(input))
      return placed_within(input, {Opcode::Reshape, {shapes_.shape(input)}});
    if (const std::optional<Expression> kept = unit_axes_.reshaped(value))
      return values_.whole(value, *kept);
    return values_.whole(value, values_.viewed(input, {{Opcode::Reshape, {shapes_.shape(value)}}}));
  }

  Pieces broadcast(Value value) {
    const Node& node = graph_.nodes[value];
    const Value input = node.inputs[0];
    const Registers from = shapes_.extents(input);
    const Registers to = shapes_.extents(value);
    Registers unexpanded(to.size(), code_.scalar(1));
    for (size_t axis = 0; axis < from.size(); ++axis) unexpanded[node.axes[axis]] = from[axis];

    if (unexpanded == to && std::ranges::is_sorted(node.axes)) return reshape(value);
    const bool transposes = unexpanded == to && from.size() == to.size();
    if (transposes && !values_.is_whole(input) && !needs_dense_destination(values_.pieces(input))) {
      std::vector<int64_t> inverse(to.size());
      for (size_t axis = 0; axis < to.size(); ++axis)
        inverse[node.axes[axis]] = static_cast<int64_t>(axis);
      return placed_within(input,
                           {Opcode::Broadcast, {shapes_.shape(input), code_.constant(inverse)}});
    }
    if (repeats_costly_work(value, unexpanded, to)) values_.store(input);
    return moved(value);
  }

  bool repeats_costly_work(Value value, const Registers& from, const Registers& to) {
    const Value input = graph_.nodes[value].inputs[0];
    const auto is_one = [&](Register extent) { return code_.value_of(extent) == 1; };
    bool expands = false;
    for (size_t axis = 0; axis < to.size(); ++axis)
      expands |= is_one(from[axis]) && !is_one(to[axis]);
    if (expands && values_.measure(input).looks_up) return true;
    // Work on scalars needs no stage: it is hoisted out of the kernel's loops.
    if (!expands || std::ranges::all_of(from, is_one) || !values_.is_whole(input)) return false;
    const Expressions::Measure work = values_.measure(input);
    // A launch, and a pass over memory, cost a GPU more than a little work that is repeated.
    if (knobs_.for_gpu && knobs_.store == FusionKnobs::IfCostly &&
        work.cost * repeats(from, to, INT32_MAX) <= most_repeated_cost_on_a_gpu)
      return false;
    const bool feeds_a_scatter = std::ranges::any_of(uses_.readers(value), [&](Value reader) {
      return graph_.nodes[reader].kind == NodeKind::Scatter;
    });
    const int least = (feeds_a_scatter ? least_scattered_cost : least_hoisted_cost)[knobs_.store];
    return (work.cost >= least && work.inputs > 0) || reductions_.is_unrolled(input) ||
           (work.inputs > 1 && joins_other_shapes(input) &&
            repeats(from, to, 1) >= least_hoisted_repeats[knobs_.store]);
  }

  /// Its operands would each keep axes apart that the kernel could otherwise take as one.
  bool joins_other_shapes(Value value) {
    return std::ranges::any_of(
        expressions_.views({values_.pieces(value)[0].expression}), [&](Register view) {
          for (std::optional<Register> next = view; next; next = code_.view_behind(*next))
            if (code_.opcode_of(*next) == Opcode::Broadcast) return true;
          return false;
        });
  }

  /// A dynamic extent counts as `unknown`.
  double repeats(const Registers& from, const Registers& to, int64_t unknown) {
    double all = 1;
    for (size_t axis = 0; axis < to.size(); ++axis)
      if (code_.value_of(from[axis]) == 1)
        all *= double(code_.value_of(to[axis]).value_or(unknown));
    return all;
  }

  // Ops that add pieces.

  /// Appends pieces that exist only when `guard` is true too.
  void append(Pieces& all, Pieces more, Register guard) {
    for (Piece& piece : more) {
      piece.guard = code_.both_guards(piece.guard, guard);
      all.push_back(std::move(piece));
    }
  }

  Pieces concatenate(Value value) {
    const Node& node = graph_.nodes[value];
    const auto extent = [&](Value of) { return shapes_.extents(of)[node.axis]; };
    std::vector<size_t> filled;
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      if (code_.value_of(extent(node.inputs[i])) == 0) continue;
      if (extent(node.inputs[i]) == extent(value)) return values_.pieces(node.inputs[i]);
      filled.push_back(i);
    }
    if (filled.size() <= 1) return values_.pieces(node.inputs[filled.empty() ? 0 : filled[0]]);

    for (const size_t i : filled) prepare_for_nesting(node.inputs[i]);
    const std::vector<ViewOp> places = shapes_.operand_places(value);
    Pieces all;
    for (const size_t i : filled)
      append(all, placed_within(node.inputs[i], places[i]), shapes_.guard(value));
    return all;
  }

  Pieces update(Value value) {
    const Value base = graph_.nodes[value].inputs[0];
    const Value window = graph_.nodes[value].inputs[1];
    if (shapes_.shape(window) == shapes_.shape(base)) return values_.pieces(window);
    prepare_for_nesting(window);
    prepare_for_nesting(base);
    Pieces above = placed_within(window, shapes_.view_op(value));
    for (Piece& piece : above) piece.layer += top_layer(values_.pieces(base)) + 1;
    Pieces all;
    append(all, values_.pieces(base), shapes_.guard(value));
    if (all.size() == 1 && sharing_.replaces_most(value)) all[0].hole = shapes_.view_op(value);
    append(all, above, shapes_.guard(value));
    return all;
  }

  Pieces choose(Value value) {
    const std::vector<Value>& in = graph_.nodes[value].inputs;
    const Register condition = shapes_.values(in[0]);
    if (const auto known = code_.value_of(condition))
      return values_.pieces(in[*known != 0 ? 1 : 2]);
    for (const Value side : {in[1], in[2]})
      if (values_.pieces(side).size() > most_mapped_pieces) values_.store(side);
    const Register opposite = code_.arithmetic({IntegerOp::Not, 1, false}, {condition});
    Pieces all;
    append(all, values_.pieces(in[1]), code_.both_guards(condition, shapes_.guard(value)));
    append(all, values_.pieces(in[2]), code_.both_guards(opposite, shapes_.guard(value)));
    return all;
  }

  // Elementwise ops. The result is cut into pieces as its operands are.

  /// Stores operands until all that have several pieces are cut alike, and gives one of those.
  std::optional<Value> agree_on_cut(const Node& node) {
    const auto same_cut = [](const Piece& a, const Piece& b) {
      return a.guard == b.guard && a.placement == b.placement && a.layer == b.layer;
    };
    std::optional<Value> lead;
    for (const Value input : node.inputs) {
      if (values_.is_whole(input)) continue;
      const Pieces& own = values_.pieces(input);
      if (own.size() > most_mapped_pieces || (graph_.nodes[input].rank == 0 && node.rank != 0) ||
          (lead && !std::ranges::equal(values_.pieces(*lead), own, same_cut))) {
        values_.store(input);
        return agree_on_cut(node);
      }
      lead = input;
    }
    return lead;
  }

  /// The part of an operand that lies under piece number `index` of the result.
  Expression operand_under(const Node& node, Value input, const Piece& piece, size_t index) {
    if (!values_.is_whole(input)) return values_.pieces(input)[index].expression;
    if (graph_.nodes[input].rank == 0 && node.rank != 0)
      return values_.viewed(input, {{Opcode::Broadcast, {piece.shape}}});
    return values_.viewed(input, piece.placement);
  }

  [[nodiscard]] bool outgrows_a_kernel(const Piece& piece) const {
    const Expressions::Measure size = expressions_.measure({piece.expression});
    return size.cost > most_fused_cost[knobs_.split] || size.inputs > runtime::max_inputs;
  }

  /// A kernel with a table has no position, and a single look-up is not made for every element.
  void set_look_ups_apart(const Node& node) {
    const auto looks_up = [&](Value input) { return values_.measure(input).looks_up; };
    if (std::ranges::none_of(node.inputs, looks_up)) return;
    for (const Value input : node.inputs)
      if (values_.measure(input).counts ||
          (looks_up(input) && graph_.nodes[input].rank == 0 && node.rank != 0))
        values_.store(input);
  }

  Pieces map(Value value) {
    const Node& node = graph_.nodes[value];
    set_look_ups_apart(node);
    const std::optional<Value> lead = agree_on_cut(node);
    Pieces pieces = lead ? values_.pieces(*lead) : values_.whole(value, 0);
    for (size_t i = 0; i < pieces.size(); ++i) {
      Piece& piece = pieces[i];
      piece.guard = code_.both_guards(piece.guard, shapes_.guard(value));
      const Assembler::Guarded guarded(code_, piece.guard);
      std::vector<Expression> operands;
      operands.reserve(node.inputs.size());
      for (const Value input : node.inputs)
        operands.push_back(operand_under(node, input, piece, i));
      piece.expression = expressions_.apply(node.op, node.element, operands);
    }
    if (std::ranges::none_of(pieces, [&](const Piece& piece) { return outgrows_a_kernel(piece); }))
      return pieces;
    const auto cost = [&](Value input) { return values_.measure(input).cost; };
    const Value heaviest = std::ranges::max(node.inputs, {}, cost);
    if (cost(heaviest) <= 1) return pieces;
    values_.split_off(heaviest);
    return map(value);
  }

  const Graph& graph_;
  Program& program_;
  FusionKnobs knobs_;
  Uses uses_;
  Assembler code_;
  Shapes shapes_;
  Sharing sharing_;
  Expressions expressions_;
  Constants constants_;
  Stages stages_;
  Storage values_;
  Factors factors_;
  Reductions reductions_;
  Indexing indexing_;
  RuntimeStages runtime_stages_;
  Loops loops_;
  UnitAxes unit_axes_;
};

}  // namespace

void fuse(const Graph& graph, FusionKnobs knobs, Program& program) {
  Fusion(graph, knobs, program).run();
}

}  // namespace stride0
