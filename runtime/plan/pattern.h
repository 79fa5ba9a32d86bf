// The pattern of a loop nest: what variants are built for, tuned for and chosen by. A row is a run
// along the nest's innermost axis.
#pragma once

#include <cstdint>

#include "runtime/abi/kernel_call.h"

namespace stride0::runtime {

/// How an operand moves along a row.
enum class Along : std::uint8_t {
  Expands,
  Dense,
  Stride2,
  Stride3,
  Stride4,
  Reversed,
  Transposed,   // dense along the second axis instead
  Interleaved,  // the outputs take turns in one buffer
  Strided,
  // In a product, whatever its strides are.
  Rows,     // it expands along the columns
  Columns,  // it does not
  // Only in what a variant serves.
  DenseOrExpands,
  Any,
};

/// How an operand moves along the second axis (a transposed one: the third).
enum class Across : std::uint8_t {
  Repeats,
  Packed,  // each row starts where the last one ended
  Apart,
  Any,  // only in what a variant serves
};

using Access = stride0_access;

/// The movements that have one stride, in elements.
constexpr struct {
  Along along;
  int stride;
} fixed_strides[] = {{Along::Expands, 0}, {Along::Dense, 1},   {Along::Stride2, 2},
                     {Along::Stride3, 3}, {Along::Stride4, 4}, {Along::Reversed, -1}};

/// By the bytes that a nest touches. The numbers index tables, and larger classes have larger ones.
enum SizeClass : std::uint8_t { Tiny = 0, Cached = 1, Large = 2, MemorySized = 3, AnySize = 4 };
constexpr std::int64_t size_class_limits[] = {32 << 10, 4 << 20, 64 << 20};

/// Inner extents up to this are patterns of their own; longer ones are all alike.
constexpr int longest_short_row = 64;

struct Pattern {
  Access access[max_operands];
  std::int64_t inner;
  int axes;  // of a reduction, the reduced ones
  SizeClass size_class;
};

struct Step;
/// Also counts the bytes that the step touches.
void find_pattern(Step& step, bool on_a_gpu = false);

/// How a variant's code gets at the operands.
enum Path : std::uint8_t {
  Direct,
  Interleaving,  // as Direct, but it takes all the outputs as one buffer
  Blocks,        // it is dense; the runtime copies other operands through small blocks
  InPlace,       // as Direct, but it reads no element after it has stored there
  Panels,        // it takes a TileCall or a PackCall
};

/// The numbers index the words that spell them.
enum Switch : std::uint8_t { Automatic = 0, Off = 1, On = 2 };

/// In what a variant serves.
constexpr std::int32_t any_stride = INT32_MIN;

/// The least extent of an axis that a variant's code takes.
constexpr std::int64_t least_extent(const stride0_variant& variant, int axis) {
  const auto& needs = variant.needs;
  return axis == 0 ? needs.columns : (axis == 1 ? needs.rows : (axis == 2 ? needs.planes : 1));
}

}  // namespace stride0::runtime

constexpr bool operator==(stride0_access a, stride0_access b) {
  return a.along == b.along && a.across == b.across;
}
