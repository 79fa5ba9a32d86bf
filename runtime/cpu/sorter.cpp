// Runs the step of a sort, with Highway's vectorised quicksort. Only libraries that have one link
// it. Highway includes this file again for each instruction set.
#include <algorithm>

#include "runtime/cpu/own_code.h"
#include "runtime/integers.h"
#include "runtime/machine.h"
#include "runtime/plan/sort.h"

#define HWY_DISABLED_TARGETS \
  (HWY_SSSE3 | HWY_SSE4 | HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128)
#define HWY_IS_DEBUG_BUILD 0  // whose checks need its library
#define HWY_TARGET_INCLUDE "runtime/cpu/sorter.cpp"
// clang-format off
#include <hwy/foreach_target.h>
#include <hwy/contrib/sort/traits-inl.h>
#include <hwy/contrib/sort/vqsort-inl.h>
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace stride0::runtime::HWY_NAMESPACE {
namespace {

namespace vectors = hwy::HWY_NAMESPACE;
using Word = std::uint64_t;
using Key = std::uint32_t;

Word word_at(const Key* keys, int64_t position) { return Word{keys[position]} << 32 | position; }

void sort(Word* words, int64_t count) {
  if constexpr (HWY_TARGET == HWY_EMU128 || HWY_TARGET == HWY_SCALAR) {
    std::sort(words, words + count);
  } else {
    using Order = vectors::detail::TraitsLane<vectors::detail::OrderAscending<Word>>;
    vectors::Sort(vectors::SortTag<Word>(), vectors::detail::SharedTraits<Order>(), words, count,
                  static_cast<Word*>(nullptr));
  }
}

void sort_into(Word* words, int64_t count, Key* positions, int64_t wanted) {
  sort(words, count);
  for (int64_t i = 0; i < wanted; ++i) positions[i] = static_cast<Key>(words[i]);
}

/// Each key's place is the number of those before it.
void rank_few(const SortPlan& plan, const Key* keys, Key* positions) {
  for (int64_t i = 0; i < plan.length; ++i) {
    int place = 0;
#pragma GCC unroll 1
    for (int64_t j = 0; j < plan.length; ++j) place += word_at(keys, j) < word_at(keys, i) ? 1 : 0;
    if (place < plan.count) positions[place] = static_cast<Key>(i);
  }
}

void sort_row(const SortPlan& plan, const Key* keys, Word* words, Key* positions) {
  constexpr int64_t few = 8;
  constexpr int64_t block = 32;
  if (plan.length <= few) return rank_few(plan, keys, positions);
  int64_t held = plan.room;
  for (int64_t i = 0; i < held; ++i) words[i] = word_at(keys, i);
  // Only a key below the last of those that are wanted so far can be wanted.
  Key bound = 0;
  for (int64_t first = held; first < plan.length; first += block) {
    if (held + block > plan.room) {
      sort(words, held);
      held = plan.count;
      bound = words[held - 1] >> 32;
    }
    const int64_t end = std::min(first + block, plan.length);
    Key least = UINT32_MAX;
    for (int64_t i = end - block; i < end; ++i) least = std::min(least, keys[i]);
    for (int64_t i = first; least < bound && i < end; ++i) {
      words[held] = word_at(keys, i);
      held += keys[i] < bound ? 1 : 0;
    }
  }
  sort_into(words, held, positions, plan.count);
}

/// Each part draws the same sample, and so the same borders between the parts.
void sort_part(const SortPlan& plan, const Key* keys, Word* words, Key* positions, int64_t part) {
  constexpr int64_t samples = 512;
  Word sample[samples];
  for (int64_t i = 0; i < samples; ++i) {
    const int64_t stretch = plan.length / samples;
    sample[i] = word_at(keys, i * stretch + i * i * 7919 % stretch);
  }
  sort(sample, samples);
  const Word low = part == 0 ? 0 : sample[part * samples / plan.parts];
  const Word high = part + 1 == plan.parts ? UINT64_MAX : sample[(part + 1) * samples / plan.parts];
  int64_t first = 0;
  int64_t end = 0;
  for (int64_t i = 0; i < plan.length; ++i) {
    first += word_at(keys, i) < low ? 1 : 0;
    end += word_at(keys, i) < high ? 1 : 0;
  }
  for (int64_t i = 0, next = first; next < end; ++i) {
    words[next] = word_at(keys, i);
    next += word_at(keys, i) - low < high - low ? 1 : 0;
  }
  if (first < plan.count)
    sort_into(words + first, end - first, positions + first, std::min(end, plan.count) - first);
}

void run_task(const Step& step, const Addresses& addresses, int64_t task) {
  const SortPlan& plan = *step.sort;
  const int64_t slots = step.tiling.tasks / plan.parts;
  const int64_t slot = task / plan.parts;
  Word* const words =
      reinterpret_cast<Word*>(addresses.scratch + step.work->place) + slot * round_up(plan.room, 8);
  const int64_t rows = step.extents[0];
  for (int64_t row = rows * slot / slots; row < rows * (slot + 1) / slots; ++row) {
    const auto row_of = [&](const Operand& operand) {
      return reinterpret_cast<Key*>(addresses.of(operand) + row * operand.strides[0]);
    };
    Key* const positions = row_of(step.operands[1]);
    plan.parts == 1
        ? sort_row(plan, row_of(step.operands[0]), words, positions)
        : sort_part(plan, row_of(step.operands[0]), words, positions, task % plan.parts);
  }
}

}  // namespace
}  // namespace stride0::runtime::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
/// It seeds the choice of pivots. Highway's own is in its library, which has no static form.
void hwy::Sorter::Fill24Bytes(const void* seed_heap, size_t seed_num, void* bytes) {
  const std::uint64_t seed = reinterpret_cast<std::uintptr_t>(seed_heap) * 0x9E3779B97F4A7C15;
  const std::uint64_t words[] = {seed, seed ^ seed_num, ~seed};
  std::copy_n(reinterpret_cast<const char*>(words), sizeof words, static_cast<char*>(bytes));
}

namespace stride0::runtime {
namespace {

void run_sort(const Step& step, const Addresses& addresses, Threads threads) {
  auto run = HWY_STATIC_DISPATCH(run_task);
#ifdef __x86_64__
  if (machine().level != Baseline)
    run = machine().level == Avx2 ? N_AVX2::run_task : N_AVX3::run_task;
#endif
  if (step.tiling.tasks == 1) return run(step, addresses, 0);
  auto work = [&](int64_t task) { run(step, addresses, task); };
  threads.run(
      threads.context, step.tiling.tasks,
      [](void* closure, int64_t task) { (*static_cast<decltype(work)*>(closure))(task); }, &work);
}

}  // namespace
}  // namespace stride0::runtime

const stride0_own_code stride0_sorts = {stride0::runtime::run_sort};
#endif
