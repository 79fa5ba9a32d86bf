// The pattern of a loop nest: what variants are built for, tuned for and chosen by.
#pragma once

#include <cstdint>

#include "runtime/opcode.h"

namespace stride0::runtime {

/// How an operand moves along the innermost axis. '2' to '4' are those strides.
namespace step {
constexpr char expands = '0';
constexpr char dense = '1';
constexpr char reversed = 'r';
constexpr char transposed = 't';   // dense along the second axis instead
constexpr char interleaved = 'i';  // the outputs take turns in one buffer
constexpr char strided = 's';
}  // namespace step

/// How an operand moves along the second axis (a transposed one: the third).
namespace row {
constexpr char repeats = '=';
constexpr char packed = 'p';  // each row starts where the last one ended
constexpr char apart = 'x';
}  // namespace row

/// By the bytes that a nest touches.
enum SizeClass : std::uint8_t { Tiny, Cached, Large, MemorySized };
constexpr int size_class_count = 4;
constexpr std::int64_t size_class_limits[] = {32 << 10, 4 << 20, 64 << 20};

/// Inner extents up to this are patterns of their own; longer ones are all alike.
constexpr int longest_short_row = 64;

struct Pattern {
  char access[2 * max_operands + 1];  // a step and a row letter for each operand
  std::int64_t inner;
  int axes;
  SizeClass size_class;
};

/// How a variant's code gets at the operands.
enum Path : std::uint8_t {
  Direct,
  Interleaving,  // as Direct, but it takes all the outputs as one buffer
  Blocks,        // it is dense; the runtime copies other operands through small blocks
};

enum Switch : std::uint8_t { Automatic, Off, On };

constexpr int max_kernel_rank = 6;

}  // namespace stride0::runtime
