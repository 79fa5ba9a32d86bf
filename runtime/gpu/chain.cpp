#include "runtime/gpu/chain.h"

#include "runtime/abi/fold_call.h"
#include "runtime/gpu/grid_call.h"
#include "runtime/shapes/fold_nest.h"
#include "runtime/shapes/nest.h"

namespace stride0::runtime {

struct Postponed {
  Stage stage;
  std::span<View> views;
};

namespace {

constexpr int most_links = 12;
/// A thread runs each link for up to 17 vectors, and all of that is written out.
constexpr int most_chain_cost = 600;
/// A chain looks this many steps ahead of its first reduction.
constexpr int horizon = 48;

/// Visits the memory of each operand, and says whether it is written.
template <typename Visit>
void for_each_memory(const Step& step, Visit visit) {
  for (int i = 0; i < step.operand_count(); ++i)
    visit(step.postponed ? step.postponed->views[i].memory : step.operands[i].memory,
          i >= step.kernel->inputs);
}

/// Arguments that results overwrite need no thought here: remove_hazards comes later.
bool must_keep_order(const Step& a, const Step& b) {
  bool found = steers(a.kind) || steers(b.kind);
  for_each_memory(a, [&](const Memory* own, bool writes) {
    for_each_memory(b, [&](const Memory* theirs, bool they_write) {
      found |= own == theirs && (writes || they_write);
    });
  });
  return found;
}

bool are_equal(const View& a, const View& b) {
  return a.memory == b.memory && a.offset == b.offset && a.bytes == b.bytes &&
         std::ranges::equal(a.factors, b.factors, {}, &Factor::stride, &Factor::stride);
}

class Chain {
 public:
  Chain(Planner& planner, const Step& anchor)
      : planner_(planner),
        anchor_(*anchor.postponed),
        domain_(anchor_.views.back().shape),
        kept_(planner.make<int64_t>(std::ssize(domain_))),
        inputs_(planner.make<View>(max_operands).first(0)),
        outputs_(planner.make<View>(int64_t{most_links} * max_outputs).first(0)),
        wiring_(planner.make<int32_t>(int64_t{most_links} * (max_operands + 2)).first(0)) {
    bool is_trailing = true;
    bool are_trailing = true;
    for (int64_t axis = std::ssize(domain_) - 1; axis >= 0; --axis) {
      const bool is_reduced = (anchor_.stage.reduced >> axis & 1) != 0;
      kept_[axis] = is_reduced ? 1 : domain_[axis];
      is_trailing &= is_reduced;
      if (!is_reduced || domain_[axis] == 1) continue;
      length_ *= domain_[axis];
      ++reduced_axes_;
      are_trailing &= is_trailing;
    }
    is_whole_ = anchor.kernel->folding == Folding::Lanes
                    ? are_trailing && length_ <= longest_segment
                    : length_ <= longest_team_column;
  }

  [[nodiscard]] std::span<Step* const> links() const { return {links_, link_count_}; }
  [[nodiscard]] bool has(const Step* step) const { return std::ranges::count(links(), step) > 0; }

  /// A link after the first must read what the chain reads or computes.
  bool admit(Step& step) {
    if (step.postponed == nullptr || steers(step.kind) || step.kernel->is_stepwise ||
        step.kernel->counts || step.kernel->wires != 0 || link_count_ == most_links ||
        cost_ + step.kernel->cost > most_chain_cost || length_ == 1 ||
        reduced_axes_ > most_reduced_axes)
      return false;
    View views[max_operands];
    if (!over_the_domain(step, views)) return false;
    const size_t known_inputs = inputs_.size();
    const size_t known_wires = wiring_.size();
    if (!wire(step, views)) {
      inputs_ = inputs_.first(known_inputs);
      wiring_ = wiring_.first(known_wires);
      return false;
    }
    for (int i = step.kernel->inputs; i < step.operand_count(); ++i) {
      append(outputs_, views[i]);
      append(wiring_, 1);
    }
    cost_ += step.kernel->cost;
    links_[link_count_++] = &step;
    return true;
  }

  /// The one stage that does the work of all links, if there is a kernel for it.
  Step* fused() {
    if (link_count_ < 2) return nullptr;
    std::span<View> views = inputs_;
    const size_t inputs = views.size();
    size_t wire = 0;
    const View* output = outputs_.data();
    for (const Step* link : links()) {
      wire += 2 + link->kernel->inputs;
      for (int i = 0; i < link->kernel->outputs; ++i, ++output) {
        const bool is_stored = is_needed_outside(output->memory);
        wiring_[wire++] = is_stored ? 1 : 0;
        if (is_stored && views.size() == inputs + max_outputs) return nullptr;
        if (is_stored) append(views, *output);
      }
    }
    if (views.size() == inputs) return nullptr;
    const stride0_function& function = *planner_.request.function;
    for (int index = 0; index < function.kernel_count; ++index) {
      const stride0_kernel& kernel = function.kernels[index];
      if (!std::ranges::equal(std::span(kernel.wiring, kernel.wires), wiring_)) continue;
      Postponed& whole = planner_.make<Postponed>(1)[0] = {anchor_.stage, views};
      whole.stage.kernel = index;
      whole.stage.combiner = kernel.combiner;
      return &(planner_.make<Step>(1)[0] = {.kernel = &kernel, .postponed = &whole});
    }
    Plan& plan = planner_.plan;
    plan.missing_chains = &(planner_.make<Wiring>(1)[0] = {plan.missing_chains, wiring_});
    return nullptr;
  }

 private:
  /// The lists have room behind their ends.
  template <typename T>
  static void append(std::span<T>& list, const std::type_identity_t<T>& item) {
    list = {list.data(), list.size() + 1};
    list.back() = item;
  }

  [[nodiscard]] bool is_over_results(const Step& step) const {
    return step.postponed->views.back().count != anchor_.views.back().count;
  }

  /// Gives the stage's views the domain's shape, if it is of the domain's size or its results'.
  bool over_the_domain(const Step& step, View* views) {
    const auto& [stage, own] = *step.postponed;
    const int64_t count = own.back().count;
    const int64_t elements = anchor_.views.back().count;
    if (stage.reduced != 0) {
      if (stage.reduced != anchor_.stage.reduced || step.kernel->folding == Folding::Sequence ||
          !std::ranges::equal(own.back().shape, domain_))
        return false;
    } else if (!is_whole_ || (count != elements && count != elements / length_)) {
      return false;
    }
    for (size_t i = 0; i < own.size(); ++i) {
      const std::optional<View> shaped =
          reshape_in_place(planner_, own[i], count == elements ? domain_ : kept_);
      if (!shaped || has_split_axis(*shaped)) return false;
      views[i] = broadcast_view(planner_, *shaped, domain_, nullptr);
    }
    return true;
  }

  bool wire(const Step& step, const View* views) {
    append(wiring_, step.kernel_index);
    append(wiring_, is_over_results(step) ? 1 : 0);
    const auto find = [](std::span<View> list, const View& view) {
      return static_cast<int>(
          std::ranges::find_if(list, [&](const View& own) { return are_equal(own, view); }) -
          list.begin());
    };
    const auto touches = [](std::span<View> list, const View& view) {
      return std::ranges::count(list, view.memory, &View::memory) > 0;
    };
    const std::span<View> earlier_inputs = inputs_;
    bool is_related = link_count_ == 0;
    for (const View& input : std::span(views, step.kernel->inputs)) {
      if (touches(outputs_, input)) {
        const int output = find(outputs_, input);
        if (!is_whole_ || output == std::ssize(outputs_)) return false;
        append(wiring_, ~output);
        is_related = true;
        continue;
      }
      const int own = find(inputs_, input);
      if (own == max_inputs) return false;
      if (own == std::ssize(inputs_)) append(inputs_, input);
      append(wiring_, own);
      is_related |= step.postponed->stage.reduced != 0 && touches(earlier_inputs, input);
    }
    return is_related && std::none_of(views + step.kernel->inputs, views + step.operand_count(),
                                      [&](const View& output) {
                                        return touches(inputs_, output) ||
                                               touches(outputs_, output);
                                      });
  }

  [[nodiscard]] bool is_needed_outside(const Memory* memory) const {
    const Plan& plan = planner_.plan;
    bool found = memory->kind != Memory::Scratch || !is_whole_ ||
                 std::ranges::count(plan.tensors, plan.tensors + planner_.tensor_memory.size(),
                                    memory, &TensorPlan::relay) > 0;
    for (const Step* step = plan.steps; step != nullptr && !found; step = step->next)
      if (!has(step))
        for_each_memory(*step, [&](const Memory* own, bool) { found |= own == memory; });
    return found;
  }

  Planner& planner_;
  const Postponed& anchor_;
  List domain_;
  std::span<int64_t> kept_;  // the domain, with 1 for each reduced axis
  int64_t length_ = 1;
  int reduced_axes_ = 0;
  bool is_whole_;  // one team takes a reduction to its end, so later links can use the result
  std::span<View> inputs_;
  std::span<View> outputs_;
  std::span<int32_t> wiring_;
  Step* links_[most_links];
  size_t link_count_ = 0;
  int cost_ = 0;
};

/// Replaces the chain that starts at `*place` with one step. The steps between its links move
/// before or behind it. False if there is no such chain.
bool fuse_chain(Planner& planner, Step** place, Step& anchor) {
  Chain chain(planner, anchor);
  if (!chain.admit(**place) || (*place != &anchor && !chain.admit(anchor))) return false;
  Step* before[horizon];
  Step* behind[horizon];
  Step** before_end = before;
  Step** behind_end = behind;
  Step* next = anchor.next;
  for (int seen = 0; next != nullptr && seen < horizon; ++seen, next = next->next) {
    const auto binds = [&](const Step* other) { return must_keep_order(*next, *other); };
    const bool is_free = std::none_of(behind, behind_end, binds);
    if (is_free && chain.admit(*next)) continue;
    *(is_free && std::ranges::none_of(chain.links(), binds) ? before_end : behind_end)++ = next;
  }
  Step* const fused = chain.fused();
  if (fused == nullptr) return false;
  for (Step* step : std::span(before, before_end)) place = &(*place = step)->next;
  place = &(*place = fused)->next;
  for (Step* step : std::span(behind, behind_end)) place = &(*place = step)->next;
  *place = next;
  return true;
}

bool starts_a_chain(const Step* step) {
  return step != nullptr && step->postponed != nullptr && step->postponed->stage.reduced != 0 &&
         step->kernel->wires == 0;
}

}  // namespace

void postpone_stage(Planner& planner, const Stage& stage, std::span<View> views) {
  if (views.back().count == 0 || planner.request.goal == Goal::Shapes) return;
  planner.insert(
      planner.make<Step>(1)[0] = {.kind = stage.kind,
                                  .kernel_index = stage.kernel,
                                  .kernel = &planner.request.function->kernels[stage.kernel],
                                  .postponed = &(planner.make<Postponed>(1)[0] = {stage, views})});
}

void form_chains(Planner& planner) {
  for (Step** place = &planner.plan.steps; *place != nullptr;) {
    Step& step = **place;
    // A map may compute the elements of the reduction that follows it.
    Step* const anchor = starts_a_chain(&step) ? &step : step.next;
    const bool feeds = step.kernel->folding == Folding::None && starts_a_chain(anchor) &&
                       must_keep_order(step, *anchor);
    if (!(anchor == &step || feeds) || !fuse_chain(planner, place, *anchor)) place = &step.next;
  }
  for (Step** place = &planner.plan.steps; *place != nullptr;) {
    const Postponed* const postponed = (*place)->postponed;
    if (postponed == nullptr) {
      place = &(*place)->next;
      continue;
    }
    *place = (*place)->next;
    planner.next_step = place;
    add_stage(planner, postponed->stage, postponed->views);
  }
}

}  // namespace stride0::runtime
