#include "program/loops/nests.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "runtime/abi/reduction_order.h"
#include "runtime/machine.h"
#include "runtime/plan/launch.h"

namespace stride0 {
namespace {

using runtime::StageKind;

/// Threads pay later in a loop than elsewhere, since its states would go back and forth between
/// their caches. This is by FusionKnobs::Inline.
constexpr double most_ns[] = {3 * runtime::any_processor.threads_from_ns, 100, 100'000};
/// A shorter row takes about as long as one of this many elements, or twice that if it is reduced.
constexpr int64_t shortest_row = 8;
/// The runtime's code for a product is worth calling for this much less work.
constexpr int gain_of_tiles = 32;
constexpr int64_t longest_inlined_chain = 32;
/// One block of a GPU takes about as long for so many as a launch does.
constexpr int64_t most_elements_in_a_block[] = {4096, 256, 32768};
/// One of its threads takes a whole column. Where the order is free, a launch would share that out.
constexpr int64_t longest_column_of_a_thread = 1024;
/// What is assumed of a kernel's own loop.
constexpr int usual_iterations = 8;

class Inlining {
 public:
  Inlining(Assembler& code, Expressions& expressions) : code_(code), expressions_(expressions) {}

  std::optional<InlineStage> run(const Draft& draft) && {
    if (runtime::is_the_runtimes_own(draft.kind) || !add(draft)) return std::nullopt;
    const Register is_large = exceeds_a_routine(nests_.front());
    return InlineStage{std::move(nests_), is_large};
  }

 private:
  bool add(const Draft& draft) {
    auto [op, views] = draft.extract(expressions_);
    for (Scalar& scalar : op.map.scalars) {
      if (scalar.kind != Scalar::Position) continue;
      scalar = {Scalar::Load, Element::I32, views.size()};
      op.map.inputs.push_back(Element::I32);
      views.push_back(code_.emit(Opcode::CounterView, {draft.domain}));
    }
    const std::optional<Registers> extents = code_.entries(draft.domain);
    if (!extents) return false;
    NestDraft whole{Kernel::of(op), *extents};
    for (const Registers& side : {views, draft.targets}) {
      for (const Register view : side) {
        const std::optional<AffineView> affine = affine_view(code_, view);
        if (!affine) return false;
        whole.operands.push_back(*affine);
      }
    }
    if (overwrites_its_input(whole)) return add_through_a_copy(draft, whole);

    NestDraft nest = whole;
    nest.extents.clear();
    for (AffineView& operand : nest.operands) operand.strides.clear();
    if (op.reduces()) {
      if (op.order == RegionOp::InLanes && !reduces_only_rows(draft, *extents)) return false;
      append_axes(nest, whole, draft.reduced);
      if (nest.extents.size() > 1 && op.order == RegionOp::InChains) return false;
      if (nest.extents.size() > 1) return add_with_its_elements_stored(draft, *extents);
    }
    append_axes(nest, whole, ~draft.reduced);
    nests_.push_back(std::move(nest));
    return true;
  }

  /// Merges neighbours where every operand allows, and leaves at least one.
  void append_axes(NestDraft& nest, const NestDraft& whole, std::uint64_t axes) {
    const size_t first = nest.extents.size();
    for (size_t axis = 0; axis < whole.extents.size(); ++axis) {
      const Register extent = whole.extents[axis];
      if ((axes >> axis & 1) == 0 || code_.value_of(extent) == 1) continue;
      bool merges = nest.extents.size() > first;
      for (size_t i = 0; i < nest.operands.size() && merges; ++i)
        merges = are_one_run(code_, nest.operands[i].strides.back(),
                             whole.operands[i].strides[axis], extent);
      if (!merges) add_unit_axis(nest);
      nest.extents.back() = code_(IntegerOp::Multiply, {nest.extents.back(), extent});
      for (size_t i = 0; i < nest.operands.size(); ++i)
        nest.operands[i].strides.back() = whole.operands[i].strides[axis];
    }
    if (nest.extents.size() == first) add_unit_axis(nest);
  }

  void add_unit_axis(NestDraft& nest) {
    nest.extents.push_back(code_.scalar(1));
    for (AffineView& operand : nest.operands) operand.strides.push_back(code_.scalar(0));
  }

  /// Other reduced axes would make more segments of the fixed order.
  bool reduces_only_rows(const Draft& draft, const Registers& extents) {
    bool is_trailing = true;
    for (size_t axis = extents.size(); axis-- > 0;) {
      const bool is_reduced = (draft.reduced >> axis & 1) != 0;
      is_trailing &= is_reduced;
      if (is_reduced && !is_trailing && code_.value_of(extents[axis]) != 1) return false;
    }
    return true;
  }

  /// At any position but its own.
  bool overwrites_its_input(const NestDraft& nest) {
    const Kernel& kernel = nest.kernel;
    const auto is_single = [&](Register extent) { return code_.value_of(extent) == 1; };
    for (size_t i = 0; i < kernel.inputs.size(); ++i) {
      const AffineView& input = nest.operands[i];
      for (const AffineView& output : std::span(nest.operands).subspan(kernel.inputs.size())) {
        if (input.memory != output.memory) continue;
        if (kernel.reduces() || kernel.scatters() || kernel.is_table(i) ||
            input.offset != output.offset)
          return true;
        for (size_t axis = 0; axis < nest.extents.size(); ++axis)
          if (input.strides[axis] != output.strides[axis] && !is_single(nest.extents[axis]))
            return true;
      }
    }
    return false;
  }

  bool add_through_a_copy(Draft draft, const NestDraft& nest) {
    if (nest.kernel.reduces() || nest.kernel.scatters()) return false;
    Draft copy{.kind = StageKind::Copy, .domain = draft.domain, .targets = draft.targets};
    for (size_t i = 0; const Element type : nest.kernel.results()) {
      draft.targets[i] = code_.emit(Opcode::ScratchView, {draft.domain}, bytes_of(type));
      copy.roots.push_back(expressions_.load(type, draft.targets[i++]));
    }
    return add(draft) && add(copy);
  }

  /// In a layout where the reduced axes are one run.
  bool add_with_its_elements_stored(Draft draft, const Registers& extents) {
    const auto is_outer = [&](int64_t axis) {
      return ((draft.reduced >> axis & 1) != 0) != (draft.op.order == RegionOp::InLanes);
    };
    std::vector<int64_t> order(extents.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_partition(order, is_outer);
    Registers stored;
    for (const int64_t axis : order) stored.push_back(extents[axis]);
    Draft elements{.kind = StageKind::Map, .domain = draft.domain, .roots = draft.roots};
    for (Expression& root : draft.roots) {
      const Element type = expressions_.element(root);
      const Register memory = code_.emit(Opcode::ScratchView, {code_.list(stored)}, bytes_of(type));
      elements.targets.push_back(
          code_.emit(Opcode::Broadcast, {memory, draft.domain, code_.constant(order)}));
      root = expressions_.load(type, elements.targets.back());
    }
    return !std::exchange(has_stored_elements_, true) && add(elements) && add(draft);
  }

  /// Short chains along dense columns are as quick in a nest.
  bool gains_from_tiles(const NestDraft& nest) {
    const auto is_strided = [&](const AffineView& operand) {
      const std::optional<int64_t> stride = code_.value_of(operand.strides.back());
      return stride != 0 && stride != 1;
    };
    return nest.extents.size() > 2 ||
           code_.value_of(nest.extents[0]).value_or(INT64_MAX) > longest_inlined_chain ||
           std::ranges::any_of(nest.operands, is_strided);
  }

  Register exceeds_a_routine(const NestDraft& nest) {
    const Kernel& kernel = nest.kernel;
    int64_t bytes = 0;
    int widest = 1;
    for (size_t i = 0; const Element type : kernel.operands()) {
      if (code_.value_of(nest.operands[i++].strides.back()) != 0) bytes += bytes_of(type);
      widest = std::max(widest, bytes_of(type));
    }
    const int cost = kernel.cost() * (kernel.loops() ? usual_iterations : 1);
    const bool multiplies = kernel.lead().order == RegionOp::InChains;
    const double ns = most_ns[code_.program().knobs.inlines] /
                      (multiplies && gains_from_tiles(nest) ? gain_of_tiles : 1);
    const bool for_gpu = code_.program().knobs.for_gpu;
    const auto most =
        for_gpu
            ? most_elements_in_a_block[code_.program().knobs.inlines] * (kernel.reduces() ? 8 : 1)
            : static_cast<int64_t>(ns / runtime::ns_for_an_element(cost, widest, bytes));

    Registers rows = nest.extents;
    const bool in_lanes = kernel.lead().order == RegionOp::InLanes;
    const Register row = in_lanes ? rows.front() : rows.back();
    rows.erase(in_lanes ? rows.begin() : rows.end() - 1);
    // As unsigned, a count that has overflowed is large too.
    const auto capped = [&](Register count) {
      return code_.arithmetic({IntegerOp::Minimum, 64, false}, {count, code_.scalar(1 << 24)});
    };
    const Register least = code_.scalar(for_gpu ? 1 : shortest_row * (in_lanes ? 2 : 1));
    const Register elements = code_(
        IntegerOp::Multiply,
        {capped(code_.count(code_.list(rows))), code_(IntegerOp::Maximum, {capped(row), least})});
    const Register is_large =
        code_(IntegerOp::Less, {code_.scalar(std::max(most, 2 * shortest_row)), elements});
    if (!nests_.back().kernel.reduces()) return is_large;
    int64_t longest = multiplies ? runtime::longest_chain : runtime::longest_segment;
    if (for_gpu && kernel.lead().order == RegionOp::InRuns) longest = longest_column_of_a_thread;
    return code_.arithmetic(
        {IntegerOp::Or, 1},
        {is_large, code_(IntegerOp::Less, {code_.scalar(longest), nests_.back().extents[0]})});
  }

  Assembler& code_;
  Expressions& expressions_;
  std::vector<NestDraft> nests_;
  bool has_stored_elements_ = false;
};

}  // namespace

std::optional<InlineStage> inline_stage(const Draft& draft, Assembler& code,
                                        Expressions& expressions) {
  const Assembler::Guarded guarded(code, draft.guard);
  return Inlining(code, expressions).run(draft);
}

}  // namespace stride0
