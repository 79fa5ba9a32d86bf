#include "program/gpu/stencils.h"

#include <algorithm>
#include <ranges>

#include "graph/ir/stencil_tile.h"
#include "program/gpu/reaches.h"
#include "runtime/gpu/grid_call.h"

namespace stride0 {
namespace {

using runtime::StageKind;

constexpr size_t most_ops = 24;
/// A region looks this many stages behind its last.
constexpr size_t horizon = 48;
/// Most threads of a tile would be idle in a shorter row.
constexpr int64_t shortest_tiled_row = 16;

/// The numbers of some drafts, in their order.
using Members = std::vector<size_t>;

class Former {
 public:
  explicit Former(const Stretch& stretch)
      : stretch_(stretch), drafts_(stretch.drafts), code_(stretch.code) {}

  /// `find` gives the region that ends with a draft, and its members.
  template <typename Find>
  std::vector<GpuRegion> form(Find find) {
    std::vector<GpuRegion> regions;
    for (size_t end = drafts_.size(); end > 0; --end) {
      if (!is_plain(drafts_[end - 1])) continue;
      const Assembler::Guarded guarded(code_, drafts_[end - 1].guard);
      Members members;
      std::optional<GpuRegion> region = (this->*find)(end - 1, members);
      if (!region) continue;
      for (const size_t member : members | std::views::reverse)
        std::rotate(drafts_.begin() + int(member), drafts_.begin() + int(member) + 1,
                    drafts_.begin() + int(end--));
      region->first = end++;
      region->count = members.size();
      regions.insert(regions.begin(), std::move(*region));
    }
    return regions;
  }

  /// The most drafts that make one.
  std::optional<GpuRegion> find_stencil(size_t last, Members& found) {
    std::optional<GpuRegion> best;
    Members members = {last};
    Readers read;
    const auto note = [&](const Draft& draft) {
      for (const Register memory : draft.reads) ++read[memory];
    };
    const auto is_inner = [&](Register memory) {
      return code_.opcode_of(memory) == Opcode::ScratchView && read.contains(memory) &&
             read[memory] == stretch_.readers.at(memory);
    };
    note(drafts_[last]);
    look_behind(
        members,
        [&](const Draft& draft) {
          if (!std::ranges::all_of(draft.writes, is_inner) || meet(draft.reads, draft.writes) ||
              meet(draft.reads, drafts_[last].writes))
            return false;
          note(draft);
          return true;
        },
        [&] {
          if (std::optional<GpuRegion> region = as_a_stencil(members)) {
            best = std::move(region);
            found = members;
          }
        });
    return best;
  }

  std::optional<GpuRegion> find_pieces(size_t last, Members& members) {
    const Draft& own = drafts_[last];
    const Register whole = window_of(code_, own.targets[0], rank_of(own)).whole;
    const auto is_a_piece = [&](const Draft& draft) {
      return !meet(draft.reads, own.writes) &&
             std::ranges::all_of(draft.targets, [&](Register target) {
               return window_of(code_, target, rank_of(own)).whole == whole;
             });
    };
    if (!is_a_piece(own)) return std::nullopt;
    std::optional<GpuRegion> best;
    Members all = {last};
    look_behind(all, is_a_piece, [&] {
      GpuRegion region = start(own);
      for (const size_t member : all)
        if (!add(region, drafts_[member], {}, true)) return;
      best = region;
      members = all;
    });
    return best;
  }

 private:
  size_t rank_of(const Draft& draft) {
    return code_.entries(draft.domain).value_or(Registers{}).size();
  }

  bool is_plain(const Draft& draft) {
    if ((draft.kind != StageKind::Map && draft.kind != StageKind::Copy) ||
        draft.op.kind != RegionOp::Map)
      return false;
    const Expressions::Measure work = stretch_.expressions.measure(draft.roots);
    return !work.counts && !work.looks_up && rank_of(draft) > 0 &&
           rank_of(draft) <= STRIDE0_MOST_STENCIL_AXES;
  }

  /// Puts those in front of `members` that `joins` wants, and that can move past the others.
  template <typename Joins, typename Joined>
  void look_behind(Members& members, Joins joins, Joined joined) {
    const size_t last = members.back();
    std::vector<const Draft*> passed;
    for (size_t i = last; i-- > 0;) {
      if (last - i >= horizon || members.size() >= most_ops ||
          runtime::is_control_flow(drafts_[i].kind))
        break;
      const Draft& draft = drafts_[i];
      const bool may_move = std::ranges::none_of(
          passed, [&](const Draft* other) { return draft.clashes_with(*other); });
      if (may_move && draft.guard == drafts_[last].guard && is_plain(draft) &&
          rank_of(draft) == rank_of(drafts_[last]) && joins(draft)) {
        members.insert(members.begin(), i);
        joined();
      } else {
        passed.push_back(&draft);
      }
    }
  }

  GpuRegion start(const Draft& last) {
    GpuRegion region{.condition = code_.scalar(1), .domain = last.domain};
    region.kernel.extents.resize(rank_of(last));
    return region;
  }

  std::optional<GpuRegion> as_a_stencil(const Members& members) {
    const Draft& last = drafts_[members.back()];
    std::map<Register, int> written;
    for (const size_t member : members | std::views::take(members.size() - 1))
      for (const Register memory : drafts_[member].writes) ++written[memory];
    Registers arrays;
    for (const auto& [memory, writers] : written) {
      if (writers != stretch_.writers.at(memory)) return std::nullopt;
      arrays.push_back(memory);
    }
    GpuRegion region = start(last);
    const Registers extents = code_.entries(last.domain).value();
    for (size_t axis = 0; axis < extents.size(); ++axis)
      region.kernel.extents[axis] = code_.value_of(extents[axis]).value_or(0);
    if (region.kernel.extents.back() == 0)
      region.condition =
          code_(IntegerOp::LessEqual, {code_.scalar(shortest_tiled_row), extents.back()});
    for (const size_t member : members)
      if (!add(region, drafts_[member], arrays, false)) return std::nullopt;
    if (meet(last.reads, last.writes) || !StencilTile::usual_threads_and_positions(region.kernel))
      return std::nullopt;
    return region;
  }

  bool is_a_scalar(Register view) {
    while (code_.opcode_of(view) == Opcode::Broadcast || code_.opcode_of(view) == Opcode::Slice)
      view = code_.view_behind(view).value();
    const std::optional<Register> shape = code_.shape_of_view(view);
    return shape && code_.value_of(code_.count(*shape)) == 1;
  }

  /// A draft that writes no array is stored. Its corner is 0, unless it is a piece. Otherwise it
  /// becomes an op for each of its corners.
  bool add(GpuRegion& region, const Draft& draft, const Registers& arrays, bool is_a_piece) {
    const size_t rank = region.kernel.extents.size();
    const bool has_corners =
        is_a_piece || std::ranges::count(arrays, code_.memory_of(draft.targets[0])) > 0;
    std::map<Registers, Draft> parts;
    for (size_t i = 0; i < draft.targets.size(); ++i) {
      Draft& part = parts[has_corners ? window_of(code_, draft.targets[i], rank).corner
                                      : Registers(rank, code_.scalar(0))];
      part.roots.push_back(draft.roots[i]);
      part.targets.push_back(draft.targets[i]);
    }
    for (const auto& [corner, part] : parts) {
      region.boxes.insert(region.boxes.end(), {code_.list(corner), draft.domain});
      if (!add_op(region, part, corner, arrays)) return false;
    }
    return true;
  }

  bool add_op(GpuRegion& region, const Draft& draft, const Registers& corner,
              const Registers& arrays) {
    auto [op, views] = draft.extract(stretch_.expressions);
    const size_t rank = region.kernel.extents.size();
    const auto number_of = [&](Register view) {
      return static_cast<int>(std::ranges::find(arrays, code_.memory_of(view)) - arrays.begin());
    };
    const bool is_stored = number_of(draft.targets[0]) == std::ssize(arrays);
    for (const Register target : draft.targets) {
      if (is_stored) {
        region.writes.push_back(target);
      } else {
        if (window_of(code_, target, rank).whole != code_.memory_of(target) ||
            code_.opcode_of(target) == Opcode::Component)
          return false;
        op.arrays.push_back(number_of(target));
      }
    }
    op.stored.assign(draft.targets.size(), is_stored);

    for (size_t i = 0; i < views.size(); ++i) {
      if (number_of(views[i]) == std::ssize(arrays)) {
        op.sources.push_back(static_cast<int>(region.reads.size()));
        op.reaches.push_back({std::vector<int64_t>(is_a_scalar(views[i]) ? rank : 0)});
        region.reads.push_back(views[i]);
        region.kernel.inputs.push_back(op.map.inputs[i]);
        continue;
      }
      const std::optional<RegionOp::Reach> reach = reach_of(code_, views[i], region.condition);
      if (!reach || reach->steps.size() != rank) return false;
      op.sources.push_back(~number_of(views[i]));
      op.reaches.push_back(*reach);
      op.corner.clear();
      for (const Register start : corner) op.corner.push_back(code_.value_of(start).value_or(-1));
      if (std::ranges::any_of(op.corner,
                              [](int64_t start) { return start < 0 || start > INT16_MAX; }))
        return false;
    }

    region.kernel.ops.push_back(std::move(op));
    return region.reads.size() <= runtime::max_inputs &&
           region.writes.size() <= runtime::max_outputs &&
           region.kernel.cost() <= 2 * most_kernel_cost &&
           (region.boxes.size() + 1) * rank <=
               runtime::most_call_words(region.reads.size() + runtime::max_outputs);
  }

  const Stretch& stretch_;
  std::span<Draft> drafts_;
  Assembler& code_;
};

}  // namespace

std::vector<GpuRegion> form_stencils(const Stretch& stretch) {
  return Former(stretch).form(&Former::find_stencil);
}

std::vector<GpuRegion> join_pieces(const Stretch& stretch) {
  return Former(stretch).form(&Former::find_pieces);
}

}  // namespace stride0
