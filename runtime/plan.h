// A plan is all that follows from a call's shapes and strides: the checks passed, the loop nests,
// their variants and tiles. It holds no address of a tensor, so that later calls can reuse it.
#pragma once

#include <cstdint>
#include <span>

#include "runtime/arena.h"
#include "runtime/error.h"
#include "runtime/pattern.h"
#include "runtime/tables.h"

struct halide_dimension_t;  // NOLINT(readability-identifier-naming): Halide's name

namespace stride0::runtime {

using std::int64_t;
using List = std::span<const int64_t>;

/// Where an operand lives: one of the call's tensors (from 0), or one of these.
constexpr int scratch_source = -1;
constexpr int constant_source = -2;

struct Operand {
  int source;
  int bytes;  // of an element
  int64_t offset;
  int64_t* strides;  // in bytes, for each axis of the nest
};

/// Whether results pass through a block in the L1 cache, and its layout.
enum class Staging : std::uint8_t {
  None,
  Separate,  // each output is compact in its own block
  Joint,     // the outputs together fill one stretch of memory, which the block mirrors
};

/// One loop nest, innermost axis first. The arrays cover at least max_kernel_rank axes.
struct Step {
  Step* next;
  int kernel_index;
  const stride0_kernel* kernel;
  Operand* operands;
  int rank;
  int64_t* extents;
  int64_t elements;
  int64_t bytes_touched;
  Pattern pattern;

  const stride0_variant* variant;
  halide_dimension_t* dimensions;  // for each operand, as many as the variant takes
  int64_t* tile;                   // the last tile of an axis takes what remains
  int64_t* tiles;                  // along each axis
  int64_t tile_count;
  int64_t block_elements;  // the most that a staged tile can have
  int64_t tasks;
  bool brief;  // too short to be worth waking a thread
  bool stream;
  Staging staging;

  [[nodiscard]] int operand_count() const { return kernel->inputs + kernel->outputs; }
  [[nodiscard]] std::span<Operand> all() const { return {operands, size_t(operand_count())}; }
  [[nodiscard]] std::span<Operand> inputs() const { return all().first(kernel->inputs); }
  [[nodiscard]] std::span<Operand> outputs() const { return all().last(kernel->outputs); }
};

/// Values of the shape program that kernels read from scratch memory.
struct Upload {
  Upload* next;
  List values;
  int64_t offset;
};

struct TensorPlan {
  List shape;
  List strides;   // in bytes
  int64_t low;    // the bytes that it spans, relative to its first element
  int64_t high;   // equal to `low` when it is empty
  int64_t relay;  // a host result of a device: where in scratch it is computed; else -1
  bool used;      // by a kernel
};

struct Plan {
  TensorPlan* tensors;
  Step* steps;
  Upload* uploads;
  int64_t scratch_bytes;
  const List* registers;   // as far as the shape program got
  int failed_instruction;  // the Check that refused, or -1
};

enum class Goal : std::uint8_t {
  Shapes,  // only the results' shapes
  Nests,   // also the nests and their patterns, for row-major results
  Launch,  // also the variants and tiles, for the results given
};

struct Request {
  const stride0_function* function;
  const DLTensor* const* tensors;
  Goal goal;
  int threads;
  bool in_place;  // an output may be the same memory as an input
};

Status make_plan(const Request& request, Arena& arena, Plan& plan);

/// Whether `variant` gives right results for the nest, and is meant for its pattern.
bool suits(const stride0_variant& variant, const Step& step, const DLTensor* const* tensors);

inline char* first_element(const DLTensor& tensor) {
  return static_cast<char*>(tensor.data) + tensor.byte_offset;
}

}  // namespace stride0::runtime
