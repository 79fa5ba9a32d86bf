#include "schedules/families/gpu/merge_sort.h"

#include "schedules/family.h"

namespace stride0 {
namespace {

constexpr const runtime::GridCall::Sort& sort = grid_call.sort;

/// Greater than any word.
Expr no_word() { return Expr(~uint64_t{0}); }
/// One spare word keeps the threads in different banks.
Expr slot_of(const Expr& place) { return place + place / 8; }

}  // namespace

MergeSort::MergeSort(GridCode& code, const stride0_grid& grid, Deliver deliver)
    : code_(code),
      grid_(grid),
      deliver_(std::move(deliver)),
      tile_(code.keep({Halide::UInt(64)}, grid.threads * grid.unroll / 8 * 9 + 1)[0]) {}

Expr MergeSort::word_at(const Expr& row, const Expr& position) {
  return Statements::load(
      Halide::UInt(64), GridCode::work_buffer,
      given(sort.source) + as_index(row) * as_index(given(sort.length)) + as_index(position), 1);
}

void MergeSort::store(const Expr& row, const Expr& rank, const Expr& word) {
  const auto keep = [&] {
    code_.store(GridCode::work_buffer,
                given(sort.target) + as_index(row) * as_index(given(sort.length)) + as_index(rank),
                word);
  };
  if (!deliver_) return keep();
  code_.when(given(sort.is_last) != 0, [&] { deliver_(row, rank, as_word(word)); }, keep);
}

MergeSort::Run MergeSort::in_tile(const Expr& first, const Expr& length) {
  return {[this, first](const Expr& at) {
            return code_.load_shared(tile_, slot_of(code_.let(first + at)));
          },
          length};
}

void MergeSort::put_in_tile(const Vectors& words) {
  for (int i = 0; i < grid_.unroll; ++i)
    code_.store_shared(tile_, slot_of(GridCode::thread() * grid_.unroll + i), words[i]);
  code_.barrier();
}

void MergeSort::for_places(const std::function<void(const Expr&)>& body) {
  for (int i = 0; i < grid_.unroll; ++i) body(code_.let(GridCode::thread() + i * grid_.threads));
}

Expr MergeSort::share_of_first(const Run& a, const Run& b, const Expr& rank) {
  const Expr least = code_.let(rank - min(rank, b.length));
  const Expr most = code_.let(min(rank, a.length));
  Locals bounds(code_, {least, most});
  code_.loop(word_of(32) - count_leading_zeros(most - least), [&](const Expr& /*step*/) {
    const Vectors own = bounds.get();
    code_.when(own[0] < own[1], [&] {
      const Expr middle = code_.let((own[0] + own[1]) / 2);
      bounds.set(select_each(code_.let(a.at(middle) < b.at(rank - 1 - middle)),
                             {middle + 1, own[1]}, {own[0], middle}));
    });
  });
  return bounds.get()[0];
}

Vectors MergeSort::merge(const Run& a, const Run& b, const Expr& rank) {
  const auto head = [&](const Run& run, const Expr& at) {
    return code_.let(select(at < run.length, run.at(min(at, run.length)), no_word()));
  };
  Expr in_a = share_of_first(a, b, rank);
  Expr in_b = code_.let(rank - in_a);
  Vectors words;
  for (int i = 0; i < grid_.unroll; ++i) {
    const Expr x = head(a, in_a);
    const Expr y = head(b, in_b);
    const Expr takes_a = code_.let(x <= y);
    words.push_back(code_.let(select(takes_a, x, y)));
    in_a = code_.let(in_a + as_word(takes_a));
    in_b = code_.let(in_b + as_word(!takes_a));
  }
  return words;
}

void MergeSort::sort_tiles(const Key& key) {
  const Expr width = given(sort.width);
  // The row of a place in the tile, and its position there.
  const auto find = [&](const Expr& place) {
    const Expr run = code_.let(
        GridCode::block() * (word_of(int64_t{grid_.threads} * grid_.unroll) >> log2_of(width)) +
        (place >> log2_of(width)));
    const Expr row = code_.quotient(run, sort.by_row);
    const Expr position =
        code_.let((run - row * given(sort.row_blocks)) * width + (place & (width - 1)));
    return std::tuple(row, position,
                      code_.let(row < given(sort.rows) && position < given(sort.length)));
  };
  Vectors words;
  for_places([&](const Expr& place) {
    const auto [row, position, exists] = find(place);
    const Expr own = key(code_.let(min(row, given(sort.rows) - 1)),
                         code_.let(min(position, given(sort.length) - 1)));
    words.push_back(code_.let(select(
        exists, Halide::cast<uint64_t>(own) << 32 | Halide::cast<uint64_t>(position), no_word())));
  });
  // Neighbouring threads have loaded neighbouring keys, and now each takes a stretch of them.
  auto next = words.begin();
  for_places([&](const Expr& place) { code_.store_shared(tile_, slot_of(place), *next++); });
  code_.barrier();
  const Expr first = code_.let(GridCode::thread() * grid_.unroll);
  for (int i = 0; i < grid_.unroll; ++i) words[i] = code_.load_shared(tile_, slot_of(first + i));
  // Batcher's odd-even network.
  for (int run = 1; run < grid_.unroll; run *= 2)
    for (int distance = run; distance > 0; distance /= 2)
      for (int i = distance % run; i + distance < grid_.unroll; ++i)
        if ((i - distance % run) / distance % 2 == 0 && i / (2 * run) == (i + distance) / (2 * run))
          std::tie(words[i], words[i + distance]) =
              std::pair(code_.let(min(words[i], words[i + distance])),
                        code_.let(max(words[i], words[i + distance])));
  put_in_tile(words);

  code_.loop(log2_of(width / grid_.unroll), [&](const Expr& level) {
    const Expr length = code_.let(word_of(grid_.unroll) << as_word(level));
    const Expr rank = code_.let(first & (length * 2 - 1));
    const Vectors merged =
        merge(in_tile(first - rank, length), in_tile(first - rank + length, length), rank);
    code_.barrier();
    put_in_tile(merged);
  });
  for_places([&](const Expr& place) {
    const auto [row, position, exists] = find(place);
    code_.when(exists && (place & (width - 1)) < given(sort.wanted),
               [&] { store(row, position, code_.load_shared(tile_, slot_of(place))); });
  });
}

void MergeSort::merge_runs() {
  const int tile = grid_.threads * grid_.unroll;
  const Expr width = given(sort.width);
  const Expr row = code_.quotient(GridCode::block(), sort.by_row);
  const Expr in_row = code_.let(GridCode::block() - row * given(sort.row_blocks));
  const Expr pair = code_.quotient(in_row, sort.by_pair);
  const Expr first = code_.let(pair * 2 * width);
  // Only the smallest of each run were kept.
  const auto run_from = [&](const Expr& start) {
    const Expr length = given(sort.length);
    return Run{[&, start](const Expr& at) { return code_.let(word_at(row, start + at)); },
               code_.let(min(min(length - min(start, length), width), given(sort.wanted)))};
  };
  const Run a = run_from(first);
  const Run b = run_from(code_.let(first + width));
  const Expr total = code_.let(min(a.length + b.length, given(sort.wanted)));
  const Expr begin = code_.let(min((in_row - pair * given(sort.pair_blocks)) * tile, total));
  const Expr count = code_.let(min(total - begin, tile));

  // Of two neighbours, one finds where the tile begins, and one where it ends.
  const Expr is_odd = code_.let(GridCode::thread() % 2 != 0);
  const Expr found = share_of_first(a, b, code_.let(select(is_odd, begin + count, begin)));
  const Expr other = code_.exchange({found}, word_of(1))[0];
  const Expr skipped = code_.let(select(is_odd, other, found));
  const Expr from_a = code_.let(select(is_odd, found, other) - skipped);
  std::vector<Locals> loaded;
  for_places([&](const Expr& place) {
    Locals& word = loaded.emplace_back(code_, Vectors{no_word()});
    code_.when(place < count, [&] {
      word.set({word_at(
          row, first + place + select(place < from_a, skipped, width + begin - skipped - from_a))});
    });
  });
  auto next = loaded.begin();
  for_places(
      [&](const Expr& place) { code_.store_shared(tile_, slot_of(place), next++->get()[0]); });
  code_.barrier();
  const Vectors merged =
      merge(in_tile(word_of(0), from_a), in_tile(from_a, code_.let(count - from_a)),
            code_.let(min(GridCode::thread() * grid_.unroll, count)));
  code_.barrier();
  put_in_tile(merged);
  for_places([&](const Expr& place) {
    code_.when(place < count, [&] {
      store(row, first + begin + place, code_.load_shared(tile_, slot_of(place)));
    });
  });
}

namespace {

class MergeSortFamily final : public GpuFamily {
  [[nodiscard]] std::string_view name() const override { return "merge_sort"; }
  [[nodiscard]] std::string_view purpose() const override {
    return "a block sorts each tile in shared memory, and further launches merge them";
  }
  [[nodiscard]] bool reduces() const override { return false; }
  [[nodiscard]] bool applies(const Problem& problem) const override {
    return problem.kernel.lead().kind == RegionOp::Sort;
  }
  [[nodiscard]] Schedule start(const Problem& /*problem*/) const override {
    return {.family = "merge_sort", .unroll = 8, .group = 256};
  }
  [[nodiscard]] std::vector<Knob> knobs(const Problem& /*problem*/) const override {
    return {{&Schedule::unroll, {4, 8, 16}}, {&Schedule::group, {64, 128, 256}}};
  }
  [[nodiscard]] Layout layout(const Problem& problem, const Schedule& schedule) const override {
    return {.access = problem.any_access(),
            .rank = 1,
            .grid = {runtime::GridForm::Sort, schedule.group, 1, schedule.unroll}};
  }

  [[nodiscard]] int passes() const override { return 2; }
  void write(GridCode& code, const Schedule& /*schedule*/, const Layout& layout,
             int pass) const override {
    const auto locate = [&](size_t operand, const Expr& row, const Expr& position) {
      return code.locate(operand, {row}, 0, Halide::Int(64)) + as_index(position);
    };
    MergeSort sorter(code, layout.grid,
                     [&](const Expr& row, const Expr& rank, const Expr& position) {
                       code.write(1, locate(1, row, rank), position);
                     });
    if (pass == runtime::MergeRuns) return sorter.merge_runs();
    sorter.sort_tiles([&](const Expr& row, const Expr& position) {
      return code.read(0, locate(0, row, position));
    });
  }
};

}  // namespace

const GpuFamily& merge_sort_family() {
  static const MergeSortFamily family;
  return family;
}

}  // namespace stride0
