#include "graph/builder/dot.h"

#include <algorithm>

#include "graph/builder/known.h"
#include "graph/builder/movement.h"
#include "graph/builder/reductions.h"

namespace stride0 {
namespace {

/// As in x, y, z, w or RGBA.
constexpr int64_t longest_short_axis = 4;

Axes free_axes(const Builder& b, const DotOperand& operand, std::string_view side) {
  Axes named = operand.batching;
  named.insert(named.end(), operand.contracting.begin(), operand.contracting.end());
  b.check_axes(named, b.rank(operand.value),
               str("the list of batching and contracting dimensions of ", side));
  Axes free = axis_range(b.rank(operand.value));
  std::erase_if(free, [&](int64_t axis) { return std::ranges::count(named, axis) > 0; });
  return free;
}

Values extents_on(Builder& b, Value value, const Axes& axes) {
  Values extents;
  for (const int64_t axis : axes) extents.push_back(b.extent(value, axis));
  return extents;
}

/// Axes of the product that belong together, and the axes of each operand that they come from.
struct Group {
  Axes lhs;
  Axes rhs;
  Values extents;
};

Group shared_group(Builder& b, Value lhs, const Axes& left, Value rhs, const Axes& right,
                   std::string_view kind) {
  if (left.size() != right.size())
    b.fail("lhs has ", counted(left.size(), str(kind, " dimension")), ", but rhs has ",
           right.size());
  Group group = {left, right, extents_on(b, lhs, left)};
  for (size_t i = 0; i < left.size(); ++i) {
    const Values pair = {group.extents[i], b.extent(rhs, right[i])};
    b.require(b.map(Op::Equal, pair),
              str(kind, " dimension ", left[i], " of lhs is {0}, but dimension ", right[i],
                  " of rhs is {1}"),
              pair);
  }
  return group;
}

}  // namespace

Value dot(Builder& b, const DotOperand& lhs, const DotOperand& rhs) {
  const Axes lhs_free = free_axes(b, lhs, "lhs");
  const Axes rhs_free = free_axes(b, rhs, "rhs");
  const Group rows = {lhs_free, {}, extents_on(b, lhs.value, lhs_free)};
  const Group columns = {{}, rhs_free, extents_on(b, rhs.value, rhs_free)};
  const Group batch = shared_group(b, lhs.value, lhs.batching, rhs.value, rhs.batching, "batching");
  const Group sum =
      shared_group(b, lhs.value, lhs.contracting, rhs.value, rhs.contracting, "contracting");
  note_matrix_product(b, rows.extents, columns.extents, sum.extents);

  // The product's last axis is one that an operand is dense along.
  const auto ends_free = [&](const DotOperand& operand, const Axes& free) {
    return !free.empty() && free.back() == b.rank(operand.value) - 1;
  };
  std::array order = {&batch, &rows, &columns, &sum};
  if (ends_free(rhs, rhs_free)) order = {&batch, &rows, &sum, &columns};
  if (rhs_free.empty() && ends_free(lhs, lhs_free)) order = {&batch, &sum, &rows, &columns};

  Values extents;
  Axes lhs_places(b.rank(lhs.value));
  Axes rhs_places(b.rank(rhs.value));
  Axes summed;
  for (const Group* group : order) {
    for (size_t i = 0; i < group->extents.size(); ++i) {
      if (!group->lhs.empty()) lhs_places[group->lhs[i]] = std::ssize(extents);
      if (!group->rhs.empty()) rhs_places[group->rhs[i]] = std::ssize(extents);
      if (group == &sum) summed.push_back(std::ssize(extents));
      extents.push_back(group->extents[i]);
    }
  }
  const Value shape = b.vector(extents);
  const auto spread = [&](Value value, const Axes& places) {
    return b.broadcast(value, shape, static_cast<int>(extents.size()), places, {AxisRule::Checked});
  };
  const Value product =
      b.map(Op::Multiply, {spread(lhs.value, lhs_places), spread(rhs.value, rhs_places)});
  return summed.empty() ? product : reduce(b, Op::Add, product, b.number(0, product), summed);
}

void note_matrix_product(Builder& b, const Values& lhs_free, const Values& rhs_free,
                         const Values& contracted) {
  const auto capped = [&](Value extent) {
    const int64_t size = known_integer(b, extent).constant().value_or(INT64_MAX);
    return std::clamp<int64_t>(size, 0, longest_short_axis + 1);
  };
  const auto is_long = [&](Value extent) { return capped(extent) > longest_short_axis; };
  int64_t terms = 1;
  for (const Value extent : contracted)
    terms = std::min(terms * capped(extent), longest_short_axis + 1);
  if (terms > longest_short_axis && std::ranges::any_of(lhs_free, is_long) &&
      std::ranges::any_of(rhs_free, is_long))
    b.note("this matrix product runs as a multiply and a sum; a BLAS would be faster");
}

}  // namespace stride0
