#include "program/fusion/drafts.h"

#include <algorithm>

namespace stride0 {

bool meet(const std::set<Register>& a, const std::set<Register>& b) {
  return std::ranges::any_of(a, [&](Register memory) { return b.contains(memory); });
}

std::vector<Expression> Draft::all_roots() const {
  std::vector<Expression> all = roots;
  all.insert(all.end(), starts.begin(), starts.end());
  return all;
}

void Draft::find_memories(const Assembler& code, const Expressions& expressions) {
  reads = writes = {};
  for (const Register view : expressions.views(all_roots())) reads.insert(code.memory_of(view));
  for (const Register view : targets) writes.insert(code.memory_of(view));
}

bool Draft::clashes_with(const Draft& other) const {
  return runtime::is_control_flow(kind) || runtime::is_control_flow(other.kind) ||
         meet(reads, other.writes) || meet(writes, other.reads) || meet(writes, other.writes);
}

std::pair<RegionOp, Registers> Draft::extract(const Expressions& expressions) const {
  RegionOp whole = op;
  Registers views;
  std::tie(whole.map, views) = expressions.extract(all_roots());
  if (counter) whole.counter = static_cast<int>(std::ranges::find(views, *counter) - views.begin());
  return {whole, views};
}

bool Gathering::next_clashes_with(Place place) const {
  for (size_t i = 0; i < places_.size(); ++i)
    if (places_[i] == place && drafts_[i].clashes_with(next())) return true;
  return false;
}

std::span<Draft> Gathering::settle() {
  std::vector<Draft> sorted;
  for (const Place place : {Before, Inside, After})
    for (size_t i = 0; i < places_.size(); ++i)
      if (places_[i] == place) sorted.push_back(std::move(drafts_[i]));
  std::ranges::move(sorted, drafts_.begin());
  return drafts_.subspan(std::ranges::count(places_, Before), std::ranges::count(places_, Inside));
}

}  // namespace stride0
