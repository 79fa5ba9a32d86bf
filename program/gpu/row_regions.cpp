#include "program/gpu/row_regions.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "runtime/abi/reduction_order.h"
#include "runtime/gpu/grid_call.h"

namespace stride0 {
namespace {

using runtime::StageKind;

constexpr size_t most_ops = 12;
/// A thread runs each op for up to 17 vectors, and all of that is written out.
constexpr int most_cost = 600;
/// A region looks this many stages ahead of its first.
constexpr size_t horizon = 48;

/// A region while it is being formed. Unless it has gaps, its domain counts as three axes: outer,
/// reduced and inner.
class Rows {
 public:
  Rows(const Draft& anchor, Assembler& code, const Expressions& expressions)
      : code_(code),
        expressions_(expressions),
        guard_(anchor.guard),
        multiplies_(anchor.op.order == RegionOp::InChains),
        region_{0, 0, code.scalar(1), anchor.domain, anchor.reduced} {
    const Registers extents = code.entries(anchor.domain).value();
    const int first = std::countr_zero(anchor.reduced);
    const int end = std::bit_width(anchor.reduced);
    Registers parts[2];  // the kept extents, and the reduced ones
    for (size_t axis = 0; axis < extents.size(); ++axis)
      parts[anchor.reduced >> axis & 1].push_back(extents[axis]);
    results_ = product(parts[0]);
    length_ = product(parts[1]);
    inner_ = product(std::span(extents).subspan(end));
    elements_ = code.count(anchor.domain);
    int64_t longest = multiplies_ ? runtime::longest_segment : runtime::longest_team_column;
    if (anchor.op.order == RegionOp::InLanes)
      longest = runtime::longest_segment * runtime::most_row_segments;
    require(code(IntegerOp::Less, {code.scalar(1), length_}));
    require(code(IntegerOp::LessEqual, {length_, code.scalar(longest)}));
    require(code(IntegerOp::Less, {code.scalar(0), elements_}));
    has_gaps_ = std::cmp_less(parts[1].size(), end - first);
    if (parts[1].size() > runtime::most_reduced_axes && anchor.op.order != RegionOp::InLanes)
      require(code.scalar(0));
  }

  /// An op after the first must read what the region reads or computes.
  bool admit(const Draft& draft) {
    const Rows before = *this;
    if (try_to_admit(draft)) return true;
    region_ = before.region_;
    values_ = before.values_;
    inputs_ = before.inputs_;
    return false;
  }

  [[nodiscard]] size_t size() const { return region_.kernel.ops.size(); }

  /// `readers` counts, for each memory, the drafts that read it.
  std::optional<GpuRegion> finish(const Readers& readers) {
    auto value = values_.begin();
    for (RegionOp& op : region_.kernel.ops) {
      for (size_t i = 0; i < op.results().size(); ++i, ++value) {
        const Register memory = code_.memory_of(value->target);
        const auto all = readers.find(memory);
        const bool is_stored = code_.opcode_of(memory) != Opcode::ScratchView ||
                               (all != readers.end() && all->second > readers_[memory]);
        op.stored.push_back(is_stored);
        if (is_stored) region_.writes.push_back(value->target);
      }
    }
    if (size() < 2 || region_.writes.empty() || region_.writes.size() > runtime::max_outputs)
      return std::nullopt;
    return region_;
  }

 private:
  struct Value {
    Register target;
    Register place;  // what its readers' views are made from
    bool is_result;  // it has one element for each row
  };
  struct Input {
    Register origin;
    bool is_over_results;
    friend bool operator==(const Input&, const Input&) = default;
  };

  bool try_to_admit(const Draft& draft) {
    auto [op, views] = draft.extract(expressions_);
    const bool reduces = draft.kind == StageKind::Reduce;
    const bool is_plain = draft.kind == StageKind::Map || draft.kind == StageKind::Copy;
    const bool suits =
        multiplies_ ? size() == 0 && Kernel::of(op).suits_tiles() && op.order == RegionOp::InChains
                    : op.is_divisible();
    if (!(reduces ? suits && draft.reduced == region_.reduced
                  : is_plain && op.kind == RegionOp::Map) ||
        draft.guard != guard_ || op.map.has(Scalar::Position) || op.map.has(Scalar::Lookup) ||
        size() == most_ops || region_.kernel.cost() + op.cost() > most_cost ||
        meet(draft.writes, reads_) || meet(draft.writes, writes_) ||
        meet(draft.writes, draft.reads))
      return false;

    const auto is_of_elements = [&](Register view) {
      const Value* const value = value_in(view);
      return value != nullptr ? !value->is_result
                              : std::ranges::count(inputs_, Input{origin_of(view), false}) > 0;
    };
    const bool is_related = std::ranges::any_of(views, is_of_elements);
    const bool reads_results = std::ranges::any_of(views, [&](Register view) {
      return value_in(view) != nullptr && !expanding_broadcast(view);
    });
    const Register count = code_.count(draft.domain);
    op.is_over_results = !reduces && !is_related && reads_results;
    const bool is_continued =
        std::ranges::any_of(views, [&](Register view) { return value_in(view) != nullptr; });
    if (size() > 0 && !op.is_over_results && !(is_related && (reduces || is_continued)) &&
        !(is_continued && code_.difference(count, elements_) == 0))
      return false;
    if (multiplies_ && !reduces && !op.is_over_results) return false;
    if (reduces) require(code_.same_lists(draft.domain, region_.domain));
    require_equal(count, op.is_over_results ? results_ : elements_);

    for (size_t i = 0; i < views.size(); ++i) {
      const std::optional<int> source = source_of(views[i], op.map.inputs[i], op.is_over_results);
      if (!source) return false;
      op.sources.push_back(*source);
    }
    if (code_.value_of(region_.condition) == 0) return false;

    for (const Register target : draft.targets)
      values_.push_back({target, reduces ? code_.view_behind(target).value() : target,
                         reduces || op.is_over_results});
    region_.kernel.ops.push_back(std::move(op));
    for (const Register memory : draft.reads) ++readers_[memory];
    reads_.insert(draft.reads.begin(), draft.reads.end());
    writes_.insert(draft.writes.begin(), draft.writes.end());
    return true;
  }

  std::optional<int> source_of(Register view, Element type, bool is_over_results) {
    if (writes_.contains(code_.memory_of(view))) {
      const Value* const value = value_in(view);
      if (value == nullptr || !lines_up(view, value->is_result && !is_over_results) ||
          (is_over_results && !value->is_result))
        return std::nullopt;
      return ~static_cast<int>(value - values_.data());
    }
    const Input input{origin_of(view), is_over_results};
    const auto index = static_cast<size_t>(std::ranges::find(inputs_, input) - inputs_.begin());
    if (index < inputs_.size()) {
      // Both may have been broadcast, each in its own way.
      if (without_reshapes(view) != without_reshapes(region_.reads[index]))
        require_equal(code_.count(code_.shape_of_view(input.origin).value()),
                      is_over_results ? results_ : elements_);
      return static_cast<int>(index);
    }
    if (index == runtime::max_inputs) return std::nullopt;
    inputs_.push_back(input);
    region_.reads.push_back(view);
    region_.kernel.inputs.push_back(type);
    return static_cast<int>(index);
  }

  /// The value of the region that a view shows whole, through reshapes and broadcasts.
  [[nodiscard]] const Value* value_in(Register view) const {
    while (code_.opcode_of(view) == Opcode::Reshape || code_.opcode_of(view) == Opcode::Broadcast)
      view = code_.view_behind(view).value();
    if (code_.opcode_of(view) != Opcode::Stored) return nullptr;
    const auto found = std::ranges::find(values_, code_.view_behind(view), &Value::place);
    return found != values_.end() ? &*found : nullptr;
  }

  [[nodiscard]] Register without_reshapes(Register view) const {
    while (code_.opcode_of(view) == Opcode::Reshape) view = code_.view_behind(view).value();
    return view;
  }

  /// Without the changes that are likely to keep all elements in their order.
  Register origin_of(Register view) {
    view = without_reshapes(view);
    while (code_.opcode_of(view) == Opcode::Broadcast && axes_of(view) && !expanded_axes(view))
      view = without_reshapes(code_.view_behind(view).value());
    return view;
  }

  /// Of a broadcast: the source's extent along each of its axes. None if it transposes, or its
  /// ranks are not known.
  std::optional<Registers> axes_of(Register broadcast) {
    const Registers operands = code_.operands_of(broadcast);
    const std::optional<Register> shape = code_.shape_of_view(operands[0]);
    const std::optional<Registers> from = shape ? code_.entries(*shape) : std::nullopt;
    const std::optional<Registers> to = code_.entries(operands[1]);
    if (!from || !to) return std::nullopt;
    Registers extents(to->size(), code_.scalar(1));
    int64_t last = -1;
    for (size_t i = 0; i < from->size(); ++i) {
      const int64_t axis =
          operands.size() > 2
              ? code_.value_of(code_.spread(operands[2], std::ssize(*from))[i]).value()
              : static_cast<int64_t>(to->size() - from->size() + i);
      if (axis <= std::exchange(last, axis)) return std::nullopt;
      extents[axis] = (*from)[i];
    }
    return extents;
  }

  /// From the first to the last axis along which a broadcast is sure to repeat its source.
  std::optional<std::pair<size_t, size_t>> expanded_axes(Register broadcast) {
    const Registers from = axes_of(broadcast).value_or(Registers{});
    std::optional<std::pair<size_t, size_t>> axes;
    for (size_t axis = 0; axis < from.size(); ++axis) {
      const Register to = code_.entries(code_.operands_of(broadcast)[1]).value()[axis];
      if (code_.value_of(from[axis]) == 1 && code_.value_of(to) != 1)
        axes = {axes ? axes->first : axis, axis + 1};
    }
    return axes;
  }

  std::optional<Register> expanding_broadcast(Register view) {
    for (; code_.opcode_of(view) != Opcode::Stored; view = code_.view_behind(view).value())
      if (code_.opcode_of(view) == Opcode::Broadcast && expanded_axes(view)) return view;
    return std::nullopt;
  }

  /// Whether a view can show each position its own element of a value, or else its row's.
  bool lines_up(Register view, bool expands) {
    const std::optional<Register> expanding = expanding_broadcast(view);
    if (expanding.has_value() != expands) return false;
    for (; code_.opcode_of(view) != Opcode::Stored; view = code_.view_behind(view).value()) {
      if (code_.opcode_of(view) != Opcode::Broadcast) continue;
      const std::optional<Registers> from = axes_of(view);
      if (!from) return false;
      const Registers to = code_.entries(code_.operands_of(view)[1]).value();
      if (view == expanding && has_gaps_) {
        const Registers domain = code_.entries(region_.domain).value();
        if (to.size() != domain.size()) return false;
        for (size_t axis = 0; axis < to.size(); ++axis) {
          require_equal(to[axis], domain[axis]);
          require_equal((*from)[axis],
                        (region_.reduced >> axis & 1) != 0 ? code_.scalar(1) : to[axis]);
        }
        continue;
      }
      const auto [first, end] =
          view == expanding ? expanded_axes(view).value() : std::pair<size_t, size_t>();
      for (size_t axis = 0; axis < to.size(); ++axis)
        require_equal((*from)[axis], axis >= first && axis < end ? code_.scalar(1) : to[axis]);
      if (view != expanding) continue;
      require_equal(product(std::span(to).subspan(first, end - first)), length_);
      require_equal(product(std::span(to).subspan(end)), inner_);
    }
    return true;
  }

  Register product(std::span<const Register> extents) {
    Register all = code_.scalar(1);
    for (const Register extent : extents) all = code_(IntegerOp::Multiply, {all, extent});
    return all;
  }
  void require(Register condition) {
    region_.condition = code_.arithmetic({IntegerOp::And, 1}, {region_.condition, condition});
  }
  void require_equal(Register a, Register b) { require(code_(IntegerOp::Equal, {a, b})); }

  Assembler& code_;
  const Expressions& expressions_;
  Register guard_;
  bool multiplies_;
  bool has_gaps_;  // a kept axis lies between reduced ones
  GpuRegion region_;
  Register length_;
  Register inner_;
  Register elements_;
  Register results_;
  std::vector<Value> values_;  // the results of all ops
  std::vector<Input> inputs_;
  std::set<Register> reads_;
  std::set<Register> writes_;
  std::map<Register, int> readers_;
};

}  // namespace

std::vector<GpuRegion> form_row_regions(std::vector<Draft>& drafts, const Readers& readers,
                                        Assembler& code, const Expressions& expressions) {
  std::vector<GpuRegion> regions;
  for (size_t first = 0; first < drafts.size(); ++first) {
    const std::span<Draft> ahead =
        std::span(drafts).subspan(first, std::min(horizon, drafts.size() - first));
    // A map may compute the elements of a reduction that follows it.
    const auto anchor = std::ranges::find(ahead, StageKind::Reduce, &Draft::kind);
    if (anchor == ahead.end() || anchor->guard != ahead[0].guard ||
        (anchor != ahead.begin() && !meet(ahead[0].writes, anchor->reads)))
      continue;
    const Assembler::Guarded guarded(code, anchor->guard);
    if (anchor != ahead.begin() &&
        code.difference(code.count(ahead[0].domain), code.count(anchor->domain)) != 0)
      continue;
    Rows rows(*anchor, code, expressions);
    if (!rows.admit(ahead[0])) continue;
    Gathering gathering(ahead);
    bool has_anchor = anchor == ahead.begin();
    while (!gathering.is_done() && !runtime::is_control_flow(gathering.next().kind)) {
      const bool is_anchor = &gathering.next() == &*anchor;
      const bool joins =
          (has_anchor || is_anchor) && gathering.next_may_join() && rows.admit(gathering.next());
      has_anchor |= joins;
      joins ? gathering.join() : gathering.pass();
    }
    std::optional<GpuRegion> region = has_anchor ? rows.finish(readers) : std::nullopt;
    if (!region) continue;
    const std::span<Draft> members = gathering.settle();
    region->first = members.data() - drafts.data();
    region->count = members.size();
    first = region->first + region->count - 1;
    regions.push_back(std::move(*region));
  }
  return regions;
}

}  // namespace stride0
