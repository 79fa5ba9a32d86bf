// A plan is all that follows from a call's shapes and strides: the checks passed, the loop nests,
// their variants and tiles, and the place of each intermediate value. It holds no address of a
// tensor, so that later calls can reuse it.
#pragma once

#include <cstdint>
#include <span>

#include "runtime/abi/tables.h"
#include "runtime/arena.h"
#include "runtime/error.h"
#include "runtime/plan/pattern.h"

namespace stride0::runtime {

using std::int64_t;
using List = std::span<const int64_t>;

/// A stretch of memory that steps read or write.
struct Memory {
  enum Kind : std::uint8_t {
    Tensor,
    Constants,
    Scratch,
    Local,      // to each task of a region (region.h)
    Counter,    // none at all: an address is four times the value there
    Immediate,  // none either: an operand's offset is its value, which a GPU kernel is passed
  };
  Kind kind;
  int tensor;  // which of the call's tensors

  // The rest is for an intermediate value, which lies in the call's scratch memory.
  int64_t bytes;
  List shape;  // while planning, if it holds one dense value
  int window;  // which of its sweep's, if it is local to one
  int64_t place;
  Memory* swaps_with;  // the next in a ring of those that exchange their places, if it does
  int slot;            // in the call's table of where those lie at the moment
  List contents;       // integers from the shape program, put there before the first step
  int born;            // the numbers of the first and the last step that need it
  int dies;
  int uses;  // by operands of steps, counted only by the phases that need it
  Memory* next;
};

/// The bytes that a kernel may add to the addresses of a table.
struct Spread {
  int64_t low;
  int64_t high;

  [[nodiscard]] bool exists() const { return low != high; }
};

struct Operand {
  Memory* memory;
  int bytes;  // of an element
  int64_t offset;
  int64_t* strides;  // in bytes, for each axis of the nest
  bool is_fetched;   // ahead of its use, since it is not in the cache
  Spread spread;
};

/// Whether results pass through a block in the L1 cache, and its layout.
enum class Staging : std::uint8_t {
  None,
  Separate,  // each output is compact in its own block
  Joint,     // the outputs together fill one stretch of memory, which the block mirrors
};

/// A tile is what one call of a variant's code computes; a task is a run of tiles for one thread.
struct Tiling {
  int64_t* extents;  // of a tile; the last one of an axis takes what remains
  int64_t* counts;   // of tiles along each axis
  int lead;          // the axis along which tiles follow each other; the others come in their order
  int64_t tiles;
  int64_t largest;  // the elements of the largest tile
  int64_t tasks;
  bool brief;  // too short to be worth waking a thread
  bool stream;
  bool bursts;   // if it streams: see Streaming
  bool fetches;  // each tile fetches the operands of the next, which the processor cannot foresee
  Staging staging;

  [[nodiscard]] int axis_in_turn(int turn) const {
    return turn == 0 ? lead : turn - (turn <= lead ? 1 : 0);
  }
};

/// An axis along which a step can be cut into blocks, known by its stride in the first output.
struct Cut {
  int64_t extent;
  int64_t stride;
  bool is_segment;  // the step gives partial results along it
};

struct ReductionPlan {
  int axes;  // the first so many of the nest are reduced; 0 for a map
  int run_shift;
  int combiner;
  // On a GPU.
  int64_t part;  // the positions of a column or a row that give one partial result; 0: all
  int64_t
      periods;  // so many neighbouring kept positions are in truth one row, which a block reduces
  std::span<const Cut> cuts;  // the kept axes before they merged, outermost first; temporary
};

/// How a product's inputs move, with a bit for each. The others expand along the columns.
struct ProductSides {
  unsigned column_inputs;  // they expand along the rows
  /// It moves both ways, as the image of a depthwise convolution does, and is never packed.
  unsigned full_inputs;
  int full_stride;  // along the columns, in elements
  /// The two factors of a matrix product may change places, so that one variant serves both ways.
  bool exchanges;

  [[nodiscard]] bool exist() const { return (column_inputs | full_inputs) != 0; }
  [[nodiscard]] bool has_columns(int input) const { return (column_inputs >> input & 1) != 0; }
  [[nodiscard]] bool is_full(int input) const { return (full_inputs >> input & 1) != 0; }
  /// In the variant's code.
  [[nodiscard]] int place_of(int operand) const {
    return exchanges && operand < 2 ? 1 - operand : operand;
  }
};

/// After the reduced axes, a product's nest has its columns, then its rows, then the rest.
struct ProductAxes : ProductSides {
  int column_axes;  // 1 on a CPU
  int row_axes;
  int row_cuts;  // the same before they merged
  /// Chains have so many positions, and start afresh in each period.
  int64_t chain;
  int64_t period;
  const struct ProductPlan* plan;
};

struct RoutinePlan {
  List parameters;
  // By their numbers; null for one that this call does not need.
  std::span<const struct Step*> binds;
  std::span<const struct Step*> segments;
};

/// Of a loop whose iterations the host can count, so that it need not wait for each condition.
struct LoopCount {
  int64_t iterations;
  int depth;  // among such loops
};
constexpr int most_counted_loops = 16;  // within each other

/// A stage in one call: a loop nest, innermost axis first. Its arrays cover at least
/// max_kernel_rank axes.
struct Step {
  Step* next;
  StageKind kind;
  int stage;  // -1 for a copy that the plan has added
  int kernel_index;
  const stride0_kernel* kernel;
  Operand* operands;
  int rank;
  int64_t* extents;
  int64_t elements;
  bool in_place;      // an output overwrites an input, element by element
  bool is_read_back;  // a later step of its region touches what it writes
  ReductionPlan reduction;
  ProductAxes product;
  int number;  // as its stage's
  const Step*
      partner;       // the Repeat of a Test or a Routine, or the Enter that a Repeat goes back to
  LoopCount* count;  // of a Test, and of its Enter
  RoutinePlan* routine;
  struct SolvePlan* solve;
  struct SortPlan* sort;
  const struct StencilPlan* stencil;
  Memory* work;           // of a solve, a sort, or a step with several passes on a GPU
  struct Region* region;  // if it has one, that holds the steps that run in its place

  int64_t bytes_touched;
  Pattern pattern;
  const stride0_processor* processor;
  const stride0_variant* variant;
  Tiling tiling;

  [[nodiscard]] bool is_product() const { return product.exist(); }
  /// Whether its variant's code is that of a product.
  [[nodiscard]] bool multiplies() const {
    return is_product() || (kind == StageKind::Solve && kernel->order == ReductionOrder::Chains);
  }
  [[nodiscard]] int operand_count() const { return kernel->inputs + kernel->outputs; }
  [[nodiscard]] std::span<Operand> all() const { return {operands, size_t(operand_count())}; }
  [[nodiscard]] std::span<Operand> inputs() const { return all().first(kernel->inputs); }
  [[nodiscard]] std::span<Operand> outputs() const { return all().last(kernel->outputs); }
};

struct TensorPlan {
  List shape;
  List strides;    // in bytes
  int64_t low;     // the bytes that it spans, relative to its first element
  int64_t high;    // equal to `low` when it is empty
  Memory* relay;   // a host result of a device: where it is computed
  bool used;       // by a kernel
  bool is_passed;  // a GPU's kernels get its one element within their calls
};

struct Plan {
  TensorPlan* tensors;
  Step* steps;
  Memory* uploads;  // the intermediate values that have `contents`
  int64_t scratch_bytes;
  int64_t scratch_slack;       // of those, what a kernel may read past the last value
  std::span<Memory*> swapped;  // by their slots
  bool has_threads_in_a_loop;
  const List* registers;   // as far as the shape program got; they lie in the temporary arena
  int failed_instruction;  // the Check that refused, or -1
};

enum class Goal : std::uint8_t {
  Shapes,         // only the results' shapes
  Nests,          // also the nests and their patterns, for row-major results
  Sample,         // the same, as if no stage of a loop were small unless it always is
  NestsAsGiven,   // as Nests, for the results given
  SampleAsGiven,  // as Sample, for the results given
  Launch,         // also the variants and tiles, for the results given
};

/// Where a tensor lies: `distance` bytes after the first element of tensor number `anchor`. Tensors
/// with different anchors cannot disturb each other.
struct Placement {
  int anchor;
  int64_t distance;
};

struct Request {
  const stride0_function* function;
  const DLTensor* const* tensors;
  Goal goal;
  int threads;
  const Placement* placements;  // for each tensor, if a result overlaps an argument; else null
  bool needs_the_host;  // in each iteration of a GPU's loops, to look at the flag that cancels
};

/// The plan lies in `kept`.
Status make_plan(const Request& request, Arena& kept, Arena& temporary, Plan& plan);

inline char* first_element(const DLTensor& tensor) {
  return static_cast<char*>(tensor.data) + tensor.byte_offset;
}

}  // namespace stride0::runtime
