#include "runtime/shapes/reduction_nest.h"

#include "runtime/abi/reduction_order.h"
#include "runtime/gpu/launcher.h"
#include "runtime/gpu/product_axes.h"
#include "runtime/integers.h"
#include "runtime/shapes/nest.h"
#include "runtime/shapes/product_nest.h"

namespace stride0::runtime {
namespace {

/// Innermost first.
class Axes {
 public:
  Axes(Planner& planner, int64_t capacity) : all_(planner.make<Axis>(capacity)) {}

  void add(const Axis& axis) {
    if (axis.extent > 1) all_[size_++] = axis;
  }
  void add(std::span<const Axis> axes) {
    for (const Axis& axis : axes) add(axis);
  }
  [[nodiscard]] std::span<Axis> get() const { return all_.first(size_); }

 private:
  std::span<Axis> all_;
  size_t size_ = 0;
};

/// A reduction whose axes are still those of its domain.
struct Draft {
  StageKind kind;
  int kernel;
  int combiner;
  int run_shift;
  std::span<const Operand> operands;  // without strides
  std::span<const Axis> reduced;
  std::span<const Axis> kept;
  size_t fixed = 0;  // so many of the kept axes stay the first
};

/// Puts the axes in the order that they have in the largest input, if that moves along them all.
void sort_like_largest_input(std::span<Axis> kept, const Draft& draft, int inputs) {
  int largest = -1;
  int64_t most = 0;
  for (int i = 0; i < inputs; ++i) {
    int64_t elements = 1;
    for (const Axis& axis : draft.reduced) elements *= axis.strides[i] != 0 ? axis.extent : 1;
    for (const Axis& axis : kept) elements *= axis.strides[i] != 0 ? axis.extent : 0;
    if (elements <= most) continue;
    most = elements;
    largest = i;
  }
  if (largest < 0) return;
  const auto stride = [&](const Axis& axis) { return std::abs(axis.strides[largest]); };
  for (auto next = kept.begin(); next != kept.end(); ++next)
    std::rotate(std::ranges::upper_bound(kept.begin(), next, stride(*next), {}, stride), next,
                next + 1);
}

/// Merges neighbours where every operand allows, and pads to `least` axes. The stride along a
/// first axis of padding is dense.
void append_axes(Step& step, std::span<const Axis> axes, int least) {
  const int first = step.rank;
  const std::span<Operand> operands = step.all();
  for (const Axis& axis : axes) {
    const int last = step.rank - 1;
    bool merges = last >= first;
    for (size_t i = 0; i < operands.size() && merges; ++i)
      merges = axis.strides[i] == operands[i].strides[last] * step.extents[last];
    if (merges) {
      step.extents[last] *= axis.extent;
      continue;
    }
    for (size_t i = 0; i < operands.size(); ++i) operands[i].strides[step.rank] = axis.strides[i];
    step.extents[step.rank++] = axis.extent;
  }
  if (step.rank == first)
    for (Operand& operand : operands) operand.strides[first] = operand.bytes;
  step.rank = std::max(step.rank, first + least);
}

/// How the reduced axes are cut into parts of a bounded length: each takes the first `whole` of
/// them, and `piece` positions of the next.
struct Parts {
  size_t whole = 0;
  int64_t piece = 1;

  /// Only the first `trailing` axes may share a part.
  Parts(std::span<const Axis> reduced, size_t trailing, int64_t longest) {
    while (whole < trailing && positions(reduced.first(whole + 1)) <= longest) ++whole;
    if (whole < trailing) piece = longest / positions(reduced.first(whole));
  }
};

ProductNest product_of(Planner& planner, const Draft& draft) {
  const stride0_function& function = *planner.request.function;
  return (function.device != nullptr ? as_a_product_on_a_gpu : as_a_product)(
      planner, function.kernels[draft.kernel], draft.operands, draft.reduced, draft.kept);
}

void append_product_axes(Step& step, const ProductNest& nest, std::span<const Axis> reduced) {
  append_axes(step, nest.columns, 1);
  const int column_axes = step.rank - step.reduction.axes;
  append_axes(step, nest.rows, 1);
  const auto [whole, piece] = Parts(reduced, reduced.size(), longest_chain);
  step.product = {nest.sides,
                  column_axes,
                  step.rank - step.reduction.axes - column_axes,
                  static_cast<int>(nest.rows.size()),
                  positions(reduced.first(whole)) * piece,
                  positions(reduced.first(std::min(whole + 1, reduced.size())))};
  append_axes(step, nest.others, 0);
}

Step& make_step(Planner& planner, const Draft& draft) {
  Step& step = planner.new_step(draft.kind, draft.kernel);
  step.elements = positions(draft.reduced) * positions(draft.kept);
  const int64_t most_axes = std::ssize(draft.reduced) + std::ssize(draft.kept) + max_kernel_rank;
  step.extents = planner.keep<int64_t>(most_axes).data();
  std::fill_n(step.extents, most_axes, 1);
  step.operands = planner.keep<Operand>(step.operand_count()).data();
  std::ranges::copy(draft.operands, step.operands);
  for (Operand& operand : step.all()) operand.strides = planner.keep<int64_t>(most_axes).data();

  Axes kept(planner, std::ssize(draft.kept));
  const ProductNest product = product_of(planner, draft);
  if (product.sides.exist()) {
    kept.add(product.columns);
    kept.add(product.rows);
    kept.add(product.others);
  } else {
    kept.add(draft.kept);
    sort_like_largest_input(kept.get().subspan(draft.fixed), draft, step.kernel->inputs);
  }
  const auto cuts = planner.make<Cut>(std::ssize(kept.get()));
  std::ranges::transform(kept.get(), cuts.rbegin(), [&](const Axis& axis) {
    return Cut{axis.extent, axis.strides[step.kernel->inputs], axis.is_segment};
  });
  append_axes(step, draft.reduced, 1);
  step.reduction = {step.rank, draft.run_shift, draft.combiner, 0, 0, cuts};
  if (product.sides.exist()) {
    append_product_axes(step, product, draft.reduced);
  } else {
    append_axes(step, kept.get(), 2);
  }
  return step;
}

/// Reads an input from a copy in which the reduced axes are one.
void merge_reduced_axes(Planner& planner, const Step& step, Operand& input) {
  const auto shape = planner.make<int64_t>(step.rank);
  for (int axis = 0; axis < step.rank; ++axis)
    shape[step.rank - 1 - axis] =
        axis >= step.reduction.axes && input.strides[axis] == 0 ? 1 : step.extents[axis];
  read_from_copy(planner, input, shape);
}

/// A GPU kernel takes only a few reduced axes, and divides their index in 32 bits.
Step& add_step(Planner& planner, const Draft& draft) {
  Step& step = make_step(planner, draft);
  const int reduced = step.reduction.axes;
  if (planner.request.function->device != nullptr &&
      (reduced > most_reduced_axes || (reduced > 1 && reduction_length(step) > INT32_MAX))) {
    for (Operand& input : step.inputs())
      if (std::count(input.strides, input.strides + reduced, 0) < reduced)
        merge_reduced_axes(planner, step, input);
    step.extents[0] = reduction_length(step);
    const auto close_up = [&](int64_t* values, int64_t filler) {
      std::fill_n(std::copy(values + reduced, values + step.rank, values + 1), reduced - 1, filler);
    };
    close_up(step.extents, 1);
    for (const Operand& operand : step.all()) close_up(operand.strides, 0);
    step.rank -= reduced - 1;
    step.reduction.axes = 1;
  }
  planner.insert(step);
  return step;
}

/// Dense memory for results that are not final, and the reduction that combines them.
class Partials {
 public:
  /// Each result of `whole` has `parts` of them. They lie `together`, or else each with those of
  /// its neighbours.
  Partials(Planner& planner, const Draft& whole, int64_t parts, bool together)
      : planner_(planner),
        whole_(whole),
        inputs_(planner.request.function->kernels[whole.kernel].inputs),
        outputs_(static_cast<int>(whole.operands.size()) - inputs_),
        operands_(planner.make<Operand>(int64_t{2} * outputs_)),
        axes_(planner.make<Axis>(std::ssize(whole.kept) + 1)) {
    const int64_t results = positions(whole.kept);
    axes_[0].extent = parts;
    for (int i = 0; i < outputs_; ++i) {
      const Operand& output = operands_[outputs_ + i] = whole.operands[inputs_ + i];
      operands_[i] = {&new_scratch(planner, results * parts * output.bytes), output.bytes};
      axes_[0].strides[i] = together ? output.bytes : results * output.bytes;
      int64_t stride = together ? parts * output.bytes : output.bytes;
      for (size_t k = 0; k < whole.kept.size(); stride *= whole.kept[k++].extent) {
        axes_[k + 1].extent = whole.kept[k].extent;
        axes_[k + 1].strides[i] = stride;
        axes_[k + 1].strides[outputs_ + i] = whole.kept[k].strides[inputs_ + i];
      }
    }
  }

  [[nodiscard]] Draft combiner() const {
    return {StageKind::Reduce, whole_.combiner, whole_.combiner, 0,
            operands_,         axes_.first(1),  axes_.subspan(1)};
  }

  /// The kept axes of the whole, with the strides of the partial results.
  [[nodiscard]] Axes kept() const {
    Axes kept(planner_, std::ssize(whole_.kept));
    for (size_t k = 0; k < whole_.kept.size(); ++k) {
      Axis axis = whole_.kept[k];
      std::copy_n(axes_[k + 1].strides, outputs_, axis.strides + inputs_);
      kept.add(axis);
    }
    return kept;
  }

  /// A reduced axis as one that steps over `parts` partial results.
  [[nodiscard]] Axis as_segments(Axis axis, int64_t parts) const {
    for (int i = 0; i < outputs_; ++i) axis.strides[inputs_ + i] = parts * axes_[0].strides[i];
    axis.is_segment = true;
    return axis;
  }

  /// The operands of the whole from `index` on along `axis`, writing partial results.
  [[nodiscard]] std::span<Operand> operands_at(const Axis& axis, int64_t index) const {
    const auto operands = planner_.make<Operand>(inputs_ + outputs_);
    std::copy_n(operands_.begin(), outputs_,
                std::copy_n(whole_.operands.begin(), inputs_, operands.begin()));
    for (size_t i = 0; i < operands.size(); ++i) operands[i].offset += index * axis.strides[i];
    return operands;
  }

 private:
  Planner& planner_;
  const Draft& whole_;
  int inputs_;
  int outputs_;
  std::span<Operand> operands_;  // of the combiner
  std::span<Axis> axes_;         // of the combiner: the reduced one, then the kept
};

/// Gives `add` the parts of a reduction, and returns what combines their results if they are
/// several. Those of one result lie `together`, or not.
template <typename Add>
std::optional<Draft> add_in_parts(Planner& planner, const Draft& draft, Parts parts, bool together,
                                  Add add) {
  const size_t whole = parts.whole;
  const int64_t piece = parts.piece;
  if (whole == draft.reduced.size()) {
    add(draft);
    return std::nullopt;
  }

  const Axis& cut = draft.reduced[whole];
  const std::span<const Axis> outer = draft.reduced.subspan(whole + 1);
  const int64_t pieces = divide_up(cut.extent, piece);
  const Partials partials(planner, draft, pieces * positions(outer), together);
  Axis along = partials.as_segments(cut, 1);
  const int inputs = planner.request.function->kernels[draft.kernel].inputs;
  for (int64_t& stride : std::span(along.strides, inputs)) stride *= piece;

  const auto add_pieces = [&](int64_t first, int64_t count, int64_t extent) {
    if (count == 0 || extent == 0) return;
    Axes row(planner, std::ssize(draft.reduced));
    row.add(draft.reduced.first(whole));
    Axis part = cut;
    part.extent = extent;
    row.add(part);
    Axes kept(planner, std::ssize(draft.reduced) + std::ssize(draft.kept));
    along.extent = count;
    kept.add(along);
    for (size_t k = 0; k < outer.size(); ++k)
      kept.add(partials.as_segments(outer[k], pieces * positions(outer.first(k))));
    kept.add(partials.kept().get());
    add({draft.kind, draft.kernel, draft.combiner, draft.run_shift,
         partials.operands_at(along, first), row.get(), kept.get()});
  };
  add_pieces(0, cut.extent / piece, piece);
  add_pieces(cut.extent / piece, 1, cut.extent % piece);
  return partials.combiner();
}

/// On a GPU, a block takes all the segments of a row, unless that would leave most of it idle.
bool add_long_rows(Planner& planner, Draft draft, size_t trailing) {
  // A block reduces so much in about the time of the launches that it saves.
  constexpr int64_t longest_lone_row = 1 << 16;
  // A warp would do little with less.
  constexpr int64_t shortest_segment = 128;
  const auto [whole, piece] = Parts(draft.reduced, trailing, longest_segment);
  if (planner.request.function->device == nullptr || whole == draft.reduced.size()) return false;
  const std::span<const Axis> period = draft.reduced.first(std::min(whole + 1, trailing));
  const std::span<const Axis> outer = draft.reduced.subspan(period.size());
  const int64_t segment = positions(period.first(whole)) * piece;
  const int64_t rows = positions(draft.kept);
  if (period.size() > most_reduced_axes || outer.size() > most_kept_axes ||
      segment < shortest_segment ||
      divide_up(positions(period), segment) * positions(outer) > most_row_segments ||
      (rows < plenty_of_blocks && positions(draft.reduced) > longest_lone_row))
    return false;
  Axes kept(planner, std::ssize(outer) + std::ssize(draft.kept));
  kept.add(outer);
  kept.add(draft.kept);
  draft.reduced = period;
  draft.kept = kept.get();
  draft.fixed = outer.size();
  ReductionPlan& reduction = add_step(planner, draft).reduction;
  reduction.part = segment;
  reduction.periods = positions(outer);
  return true;
}

/// `trailing` of the reduced axes end the domain, and may make a row.
void add_rows(Planner& planner, const Draft& draft, size_t trailing) {
  if (add_long_rows(planner, draft, trailing)) return;
  if (const std::optional<Draft> rest =
          add_in_parts(planner, draft, {draft.reduced, trailing, longest_segment}, true,
                       [&](const Draft& part) { add_step(planner, part); }))
    add_rows(planner, *rest, 1);
}

/// On a GPU, columns that are too long for one team are cut into parts, at branches of the fixed
/// order.
void add_columns(Planner& planner, const Draft& draft) {
  const int64_t length = positions(draft.reduced);
  if (length <= longest_team_column) {
    add_step(planner, draft);
    return;
  }
  // Smaller teams let more of them read side by side.
  const int64_t part = longest_team_column / (positions(draft.kept) >= 64 ? 2 : 1);
  const Partials partials(planner, draft, divide_up(length, part), false);
  add_step(planner, {draft.kind, draft.kernel, draft.combiner, draft.run_shift,
                     partials.operands_at({}, 0), draft.reduced, partials.kept().get()})
      .reduction.part = part;
  add_columns(planner, partials.combiner());
}

/// A GPU shares out the chains of a product whose tiles would leave most of it idle.
bool takes_whole_segments(Planner& planner, const Draft& draft) {
  const ProductNest nest = product_of(planner, draft);
  return nest.sides.exist() && (planner.request.function->device == nullptr ||
                                !gains_from_splitting(nest, positions(draft.reduced)));
}

/// Code with tiles takes a whole segment of a matrix product, and other code one chain.
void add_chains(Planner& planner, const Draft& draft, int64_t longest) {
  const auto add = [&](const Draft& part) {
    if (longest == longest_chain || takes_whole_segments(planner, part)) {
      add_step(planner, part);
    } else {
      add_chains(planner, part, longest_chain);
    }
  };
  const std::optional<Draft> rest =
      add_in_parts(planner, draft, {draft.reduced, draft.reduced.size(), longest}, false, add);
  if (rest && planner.request.function->device != nullptr) return add_columns(planner, *rest);
  if (rest) add_step(planner, *rest);
}

/// A copy in which no axis is split. Axes that expand still do.
View with_whole_axes(Planner& planner, const View& view) {
  const int64_t rank = std::ssize(view.shape);
  const auto shape = planner.make<int64_t>(rank);
  const auto steps = planner.make<int64_t>(rank);
  std::ranges::fill(shape, 1);
  std::ranges::fill(steps, 1);
  for (const Factor& factor : view.factors)
    if (factor.stride != 0) shape[factor.axis] = view.shape[factor.axis];
  const View part = slice_view(planner, view, planner.make<int64_t>(rank), shape, steps);
  return broadcast_view(planner, densify(planner, part), view.shape, nullptr);
}

/// Also gives how many of its reduced axes end the domain.
std::pair<Draft, size_t> draft_of(Planner& planner, const Stage& stage, std::span<View> views) {
  const auto operands = planner.make<Operand>(std::ssize(views));
  for (size_t i = 0; i < views.size(); ++i) {
    if (has_split_axis(views[i])) views[i] = with_whole_axes(planner, views[i]);
    const View& view = views[i];
    operands[i] = {view.memory, view.bytes, view.offset};
    if (view.memory->kind == Memory::Tensor) planner.plan.tensors[view.memory->tensor].used = true;
  }

  const List domain = views.back().shape;
  Axes reduced(planner, std::ssize(domain));
  Axes kept(planner, std::ssize(domain));
  size_t trailing = 0;
  bool is_trailing = true;
  for (int64_t index = std::ssize(domain) - 1; index >= 0; --index) {
    Axis axis{domain[index]};
    for (size_t i = 0; i < views.size(); ++i) axis.strides[i] = stride_of(views[i], index);
    const bool is_reduced = (stage.reduced >> index & 1) != 0;
    (is_reduced ? reduced : kept).add(axis);
    is_trailing &= is_reduced;
    if (is_trailing) trailing = reduced.get().size();
  }

  return {{stage.kind, stage.kernel, stage.combiner, usual_run_shift, operands, reduced.get(),
           kept.get()},
          trailing};
}

}  // namespace

bool add_stage_as_one_step(Planner& planner, const Stage& stage, std::span<View> views) {
  if (planner.request.goal == Goal::Shapes) return true;
  const auto [draft, trailing] = draft_of(planner, stage, views);
  const int64_t length = positions(draft.reduced);
  bool is_whole = length <= longest_team_column;
  switch (planner.request.function->kernels[stage.kernel].order) {
    case ReductionOrder::Lanes:
      if (add_long_rows(planner, draft, trailing)) return true;
      is_whole = length <= longest_segment && trailing == draft.reduced.size();
      break;
    case ReductionOrder::Chains:
      is_whole = length <= longest_segment && takes_whole_segments(planner, draft);
      break;
    default: break;
  }
  if (is_whole) add_step(planner, draft);
  return is_whole;
}

void add_stage(Planner& planner, const Stage& stage, std::span<View> views) {
  if (stage.reduced == 0) {
    if (Step* const step = add_map(planner, stage.kind, stage.kernel, views))
      step->number = stage.number;
    return;
  }
  if (views.back().count == 0 || planner.request.goal == Goal::Shapes) return;
  const auto [draft, trailing] = draft_of(planner, stage, views);
  const stride0_function& function = *planner.request.function;
  const ReductionOrder order = function.kernels[stage.kernel].order;
  if (order == ReductionOrder::Lanes) return add_rows(planner, draft, trailing);
  if (order == ReductionOrder::Chains) return add_chains(planner, draft, longest_segment);
  if (order == ReductionOrder::Runs && function.device != nullptr)
    return add_columns(planner, draft);
  add_step(planner, draft);
}

Step& split_reduction(Planner& planner, Step& step, int64_t parts, int64_t* part_strides) {
  Axis columns{step.extents[1]};
  for (int i = 0; i < step.operand_count(); ++i) columns.strides[i] = step.operands[i].strides[1];
  const Draft whole{step.kind, step.kernel_index, step.reduction.combiner, 0, step.all(),
                    {},        {&columns, 1}};
  const Partials partials(planner, whole, parts, false);
  const Draft draft = partials.combiner();
  for (int i = 0; i < step.kernel->outputs; ++i) {
    Operand& output = step.outputs()[i];
    output = {draft.operands[i].memory, output.bytes, 0, output.strides};
    output.strides[1] = output.bytes;
    part_strides[i] = draft.reduced[0].strides[i];
  }
  return make_step(planner, draft);
}

int64_t reduction_length(const Step& step) {
  int64_t length = 1;
  for (const int64_t extent : List(step.extents, step.reduction.axes)) length *= extent;
  return length;
}

}  // namespace stride0::runtime
