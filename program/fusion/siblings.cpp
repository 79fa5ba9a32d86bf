#include "program/fusion/siblings.h"

#include <algorithm>
#include <set>

namespace stride0 {
namespace {

using runtime::StageKind;

/// A stage looks for its sibling among so many before it.
constexpr int horizon = 32;

bool meet(const std::set<Register>& a, const std::set<Register>& b) {
  return std::ranges::any_of(a, [&](Register memory) { return b.contains(memory); });
}

struct Entry {
  Draft draft;
  // Memories, by their first views.
  std::set<Register> reads;
  std::set<Register> writes;

  [[nodiscard]] bool clashes_with(const Entry& other) const {
    return meet(reads, other.writes) || meet(writes, other.reads) || meet(writes, other.writes);
  }
};

template <typename T>
std::vector<T> joined(std::vector<T> first, const std::vector<T>& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

class Siblings {
 public:
  Siblings(int most_cost, Assembler& code, Expressions& expressions)
      : most_cost_(most_cost), code_(code), expressions_(expressions) {}

  void add(Draft draft) {
    Entry entry = entry_for(std::move(draft));
    const auto end = std::ssize(entries_);
    for (auto at = end - 1; at >= 0 && end - at <= horizon; --at) {
      if (runtime::steers(entries_[at].draft.kind)) break;
      if (std::optional<Draft> both = merged(entries_[at], entry))
        if (replace(at, entry, std::move(*both))) return;
    }
    entries_.push_back(std::move(entry));
  }

  std::vector<Draft> finish() && {
    std::vector<Draft> drafts;
    for (Entry& entry : entries_) drafts.push_back(std::move(entry.draft));
    return drafts;
  }

 private:
  Entry entry_for(Draft draft) {
    Entry entry{std::move(draft)};
    for (const Register view : expressions_.views(joined(entry.draft.roots, entry.draft.starts)))
      entry.reads.insert(code_.memory_of(view));
    for (const Register view : entry.draft.targets) entry.writes.insert(code_.memory_of(view));
    return entry;
  }

  /// Puts the merged stage after those that `later` needs, and before those that need the earlier.
  bool replace(std::ptrdiff_t at, const Entry& later, Draft both) {
    std::vector<const Entry*> after = {&entries_[at]};
    std::vector<bool> follows;
    for (const Entry& between : std::span(entries_).subspan(at + 1)) {
      follows.push_back(
          std::ranges::any_of(after, [&](const Entry* own) { return own->clashes_with(between); }));
      if (follows.back() && between.clashes_with(later)) return false;
      if (follows.back()) after.push_back(&between);
    }
    std::vector<Entry> between(std::move_iterator(entries_.begin() + at + 1),
                               std::move_iterator(entries_.end()));
    entries_.resize(at);
    const auto put = [&](bool following) {
      for (size_t i = 0; i < between.size(); ++i)
        if (follows[i] == following) entries_.push_back(std::move(between[i]));
    };
    put(false);
    entries_.push_back(entry_for(std::move(both)));
    put(true);
    return true;
  }

  std::optional<Draft> merged(const Entry& earlier, const Entry& later) {
    const Draft& a = earlier.draft;
    const Draft& b = later.draft;
    if (a.kind != b.kind || a.alone || b.alone || a.sequel || b.sequel || a.guard != b.guard ||
        a.reduced != b.reduced || a.targets.size() + b.targets.size() > runtime::max_outputs ||
        !(a.kind == StageKind::Map || a.kind == StageKind::Reduce) ||
        code_.simplest(a.domain) != code_.simplest(b.domain) || !are_related(earlier, later))
      return std::nullopt;
    // A stage that overwrites its input is quickest with one output.
    if (meet(earlier.reads, earlier.writes) || meet(later.reads, later.writes) ||
        meet(earlier.reads, later.writes) || meet(earlier.writes, later.writes))
      return std::nullopt;
    const std::optional<Draft> both =
        a.fold ? merged_reductions(earlier, later) : merged_maps(earlier, later);
    if (!both) return std::nullopt;
    const Expressions::Measure size = expressions_.measure(joined(both->roots, both->starts));
    if (size.counts || size.looks_up || size.inputs > runtime::max_inputs || size.cost > most_cost_)
      return std::nullopt;
    return both;
  }

  /// Whether the later one reads the earlier one's results, or both read a memory all along.
  bool are_related(const Entry& earlier, const Entry& later) {
    if (meet(earlier.writes, later.reads)) return true;
    const auto streamed = [&](const Draft& draft) {
      std::set<Register> memories;
      for (const Register view : expressions_.views(draft.roots))
        if (code_.opcode_of(view) != Opcode::Broadcast) memories.insert(code_.memory_of(view));
      return memories;
    };
    return meet(streamed(earlier.draft), streamed(later.draft));
  }

  /// The later one takes what the earlier one stores from its registers.
  std::optional<Draft> merged_maps(const Entry& earlier, const Entry& later) {
    Draft both = earlier.draft;
    // Rows of an inner value may be computed twice, and those of a result may not.
    const auto is_inner = [&](const Entry& own) {
      return std::ranges::all_of(own.writes, [&](Register memory) {
        return code_.opcode_of(memory) == Opcode::ScratchView;
      });
    };
    bool fits = is_inner(earlier) == is_inner(later);
    const auto forward = [&](Element type, Register view) {
      if (!earlier.writes.contains(code_.memory_of(view))) return expressions_.load(type, view);
      const Registers& targets = earlier.draft.targets;
      const auto stored = std::ranges::find(targets, code_.view_behind(view));
      const bool is_forwarded = code_.opcode_of(view) == Opcode::Stored && stored != targets.end();
      fits &= is_forwarded;
      return is_forwarded ? earlier.draft.roots[stored - targets.begin()]
                          : expressions_.load(type, view);
    };
    if (expressions_.measure(later.draft.roots).looks_up) return std::nullopt;
    for (const Expression root : later.draft.roots)
      both.roots.push_back(expressions_.map_loads(root, forward));
    both.targets = joined(both.targets, later.draft.targets);
    return fits ? std::optional(both) : std::nullopt;
  }

  /// Each accumulator keeps its own order, which follows from the domain alone.
  std::optional<Draft> merged_reductions(const Entry& earlier, const Entry& later) {
    const Draft& a = earlier.draft;
    const Draft& b = later.draft;
    const auto can_share = [](const Fold& fold) { return fold.is_divisible() && !fold.selects; };
    if (!can_share(a.fold.value()) || !can_share(b.fold.value()) ||
        meet(earlier.writes, later.reads))
      return std::nullopt;
    Draft both = a;
    both.roots = joined(a.roots, b.roots);
    both.starts = joined(a.starts, b.starts);
    both.targets = joined(a.targets, b.targets);
    both.fold.value().body = side_by_side(a.fold.value().body, b.fold.value().body);
    return both;
  }

  /// Of two bodies, each from its accumulators and then as many elements.
  static Kernel side_by_side(const Kernel& a, const Kernel& b) {
    Expressions all;
    const auto count = static_cast<Register>(a.outputs.size() + b.outputs.size());
    std::vector<Expression> loads(size_t{2} * count);
    std::vector<Expression> outputs;
    for (const Kernel* body : {&a, &b}) {
      const auto own = static_cast<Register>(body->outputs.size());
      std::vector<Expression> inputs;
      for (Register i = 0; i < 2 * own; ++i) {
        const Register place = static_cast<Register>(outputs.size()) + i / own * count + i % own;
        inputs.push_back(loads[place] = all.load(body->inputs[i], place));
      }
      outputs = joined(outputs, all.apply(*body, inputs));
    }
    // Inputs are numbered in the order in which they are met.
    Kernel both = all.extract(joined(loads, outputs)).first;
    both.outputs.erase(both.outputs.begin(), both.outputs.begin() + std::ssize(loads));
    return both;
  }

  int most_cost_;
  Assembler& code_;
  Expressions& expressions_;
  std::vector<Entry> entries_;
};

}  // namespace

void merge_siblings(std::vector<Draft>& drafts, int most_cost, Assembler& code,
                    Expressions& expressions) {
  Siblings siblings(most_cost, code, expressions);
  for (Draft& draft : drafts) siblings.add(std::move(draft));
  drafts = std::move(siblings).finish();
}

}  // namespace stride0
