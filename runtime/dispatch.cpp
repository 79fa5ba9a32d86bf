// Picks a nest's variant, and cuts the nest into tiles and tasks.
#include <climits>
#include <numeric>

#include "runtime/execute.h"
#include "runtime/integers.h"
#include "runtime/machine.h"
#include "runtime/planner.h"

namespace stride0::runtime {
namespace {

/// Kernels index with 32 bits; each axis gets a share of that range.
constexpr int64_t reach_of_an_axis = INT_MAX / max_kernel_rank;
constexpr int64_t largest_tile = 1 << 30;

constexpr double least_threaded_ns = 3'000;
constexpr double least_waking_ns = 40'000;
constexpr int default_stream_block = 4096;
constexpr int default_gather_block = 8192;
constexpr int default_task_kib = 2048;

bool letters_match(const char* wanted, const char* found) {
  for (; *wanted != '\0'; ++wanted, ++found) {
    const bool either = *wanted == 'b' && (*found == step::expands || *found == step::dense);
    if (*wanted != *found && *wanted != '*' && !either) return false;
  }
  return true;
}

/// The longest stretch of an axis that a kernel can index.
int64_t reachable(const Step& step, int axis) {
  int64_t longest = 1;
  for (const Operand& operand : step.all())
    longest = std::max(longest, std::abs(operand.strides[axis]) / operand.bytes);
  return std::max<int64_t>(reach_of_an_axis / longest, 1);
}

bool is_aligned(const Step& step, int64_t lanes, const DLTensor* const* tensors) {
  if (step.extents[0] % lanes != 0) return false;
  return std::ranges::all_of(step.all(), [&](const Operand& operand) {
    if (operand.strides[0] != operand.bytes) return true;
    int64_t address = operand.offset;
    if (operand.source >= 0 && tensors != nullptr)
      address += reinterpret_cast<intptr_t>(first_element(*tensors[operand.source]));
    for (int axis = 1; axis < step.rank; ++axis)
      if (operand.strides[axis] % (lanes * operand.bytes) != 0) return false;
    return address % std::min<int64_t>(16, lanes * operand.bytes) == 0;
  });
}

double estimated_ns(const Step& step) {
  int64_t element_bytes = 0;
  int64_t widest = 1;
  for (const Operand& operand : step.all()) {
    if (operand.strides[0] != 0) element_bytes += operand.bytes;
    widest = std::max<int64_t>(widest, operand.bytes);
  }
  const auto arithmetic = static_cast<double>(step.kernel->cost * widest) / 250;
  return static_cast<double>(step.elements) *
         std::max(arithmetic, static_cast<double>(element_bytes) / 80);
}

bool transposes(const Step& step) {
  return std::strchr(step.pattern.access, step::transposed) != nullptr;
}

/// Gives tiles of about `budget` elements, and returns the elements of the largest.
int64_t cut_into_tiles(Step& step, int64_t budget) {
  const stride0_variant& variant = *step.variant;
  const bool blocks = variant.path == Blocks;
  const int64_t units[] = {blocks ? 1 : variant.columns, variant.rows};
  const bool tall = transposes(step);
  // A transposed input is read a cache line at a time, and reused along the third axis.
  const int64_t least_rows = tall && blocks ? std::min<int64_t>(step.extents[1], 16) : units[1];
  int64_t left = std::max<int64_t>(budget / least_rows, 1);
  int64_t largest = 1;
  step.tile_count = 1;
  for (int turn = 0; turn < std::max(step.rank, max_kernel_rank); ++turn) {
    const int axis = tall && !blocks && (turn == 1 || turn == 2) ? 3 - turn : turn;
    const int64_t extent = step.extents[axis];
    const int64_t unit = axis < 2 ? units[axis] : 1;
    if (axis == 1) left *= least_rows;
    int64_t most = left;
    if (!blocks) most = axis < variant.rank ? std::min(most, reachable(step, axis)) : 1;
    int64_t tile = extent;
    if (extent > most) {
      // Even tiles, in whole cache lines where they are long enough.
      const int64_t lines =
          axis == 0 ? std::max(unit, 64 / unit * unit)
                    : std::lcm(unit, 64 / std::gcd(64, step.outputs()[0].strides[axis]));
      const int64_t grain = most >= (axis == 0 ? 64 * unit : lines) ? lines : unit;
      tile = std::max(round_up(divide_up(extent, divide_up(extent, most)), grain), unit);
      if (tile > most && tile > grain) tile -= grain;
    }
    step.tile[axis] = tile;
    step.tiles[axis] = std::max<int64_t>(extent / tile + (extent % tile >= unit ? 1 : 0), 1);
    step.tile_count *= step.tiles[axis];
    largest *= std::max(tile, extent - (step.tiles[axis] - 1) * tile);
    left = tile < extent && (axis != 0 || !tall) ? 1 : std::max<int64_t>(left / tile, 1);
  }
  return largest;
}

/// Whether each tile's outputs together fill one stretch of memory.
bool outputs_fill_stretch(const Step& step) {
  const Operand& first = step.outputs()[0];
  int64_t low = first.offset;
  int64_t high = first.offset;
  for (const Operand& output : step.outputs()) {
    if (output.source != first.source || output.bytes != first.bytes ||
        !std::equal(first.strides, first.strides + step.rank, output.strides))
      return false;
    low = std::min(low, output.offset);
    high = std::max(high, output.offset);
  }
  int64_t span = high - low + first.bytes;
  int64_t filled = std::ssize(step.outputs()) * first.bytes;
  bool outermost = true;
  for (int axis = step.rank; axis-- > 0;) {
    if (step.tile[axis] == 1) continue;
    // Tiles differ in their outermost extent, so that axis must step over all the others.
    if (step.tiles[axis] > 1 && !outermost) return false;
    outermost = false;
  }
  for (int axis = 0; axis < step.rank; ++axis) {
    if (step.tile[axis] > 1 && step.tiles[axis] > 1 && first.strides[axis] != filled) return false;
    span += first.strides[axis] * (step.tile[axis] - 1);
    filled *= step.tile[axis];
  }
  return span == filled;
}

bool wants_streaming(const Step& step) {
  if (!can_stream) return false;
  if (step.variant->stream != Automatic) return step.variant->stream == On;
  int bytes = 0;
  for (const Operand& operand : step.all()) bytes += operand.bytes;
  // Ordinary stores overlap with long arithmetic; streaming a block afterwards does not.
  return step.bytes_touched > 2 * machine().cache_bytes &&
         step.kernel->cost <= std::max(24, 2 * bytes) && step.outputs()[0].source != scratch_source;
}

bool recomputes_or_rereads(const Step& step) {
  return step.kernel->outputs > 1 || step.variant->path == Blocks ||
         step.extents[0] % step.variant->columns != 0 || step.extents[1] % step.variant->rows != 0;
}

/// False if the variant's smallest tile is too large to be staged.
bool tile_for_cpu(const Request& request, Step& step) {
  const stride0_variant& variant = *step.variant;
  const double ns = estimated_ns(step);
  const bool threaded =
      request.threads > 1 &&
      (variant.threads == Automatic ? ns >= least_threaded_ns : variant.threads == On);
  step.brief = ns < least_waking_ns;
  step.tasks = 1;
  if (threaded) {
    const int64_t task_bytes = int64_t{variant.task_kib != 0 ? variant.task_kib : default_task_kib}
                               << 10;
    step.tasks = round_up(divide_up(step.bytes_touched, task_bytes), request.threads);
    if (variant.threads == Automatic)
      step.tasks = std::min(step.tasks, int64_t(ns * 2 / least_threaded_ns));
    step.tasks = std::min(step.tasks, int64_t{request.threads} * 256);
  }
  int64_t budget = std::min(divide_up(step.elements, step.tasks), largest_tile);

  const bool must_stage = request.in_place && recomputes_or_rereads(step);
  step.stream = !request.in_place && wants_streaming(step);
  step.staging = must_stage || step.stream ? Staging::Separate : Staging::None;
  int64_t staged_bytes = 0;
  for (const Operand& operand : variant.path == Blocks ? step.all() : step.outputs())
    staged_bytes += operand.bytes;
  const int64_t capacity = (block_memory - int64_t{64} * step.operand_count()) / staged_bytes;

  if (variant.path == Blocks || step.staging != Staging::None) {
    int64_t bytes =
        step.stream && variant.path != Blocks ? default_stream_block : default_gather_block;
    if (transposes(step)) bytes = block_memory / 2;
    if (variant.block_bytes != 0) bytes = variant.block_bytes;
    const int64_t block = std::clamp<int64_t>(bytes / staged_bytes, 64, capacity);
    step.block_elements = cut_into_tiles(step, std::min(budget, block));
    const bool joint = variant.path != Blocks && outputs_fill_stretch(step);
    if (joint) step.staging = Staging::Joint;
    if (variant.path == Blocks)
      step.block_elements = std::max<int64_t>(step.block_elements, variant.columns);
    const bool fits = step.block_elements <= capacity && (joint || variant.path != Interleaving);
    // A kernel that counts on its outputs' strides cannot write compact blocks.
    const bool dense = variant.path == Blocks || joint ||
                       std::ranges::all_of(step.outputs(), [](const Operand& output) {
                         return output.strides[0] == output.bytes;
                       });
    if (!joint && step.tile[0] * step.outputs()[0].bytes < 256 && step.tile_count > 1 &&
        step.outputs()[0].strides[1] != step.outputs()[0].bytes * step.extents[0])
      step.stream = false;  // streaming parts of cache lines is slow
    if (variant.path == Blocks) {
      if (!step.stream && !must_stage) step.staging = Staging::None;
    } else if (!fits || !dense || (!step.stream && !must_stage)) {
      if (must_stage) return false;
      step.stream = false;
      step.staging = Staging::None;
    }
  }
  if (variant.path != Blocks && step.staging == Staging::None) {
    cut_into_tiles(step, budget);
    // Whole rows rarely divide evenly; finer tiles keep the tasks level.
    if (step.tile_count % step.tasks != 0 && step.tile_count < 4 * step.tasks)
      cut_into_tiles(step, divide_up(budget, 4));
  }
  step.tasks = std::min(step.tasks, step.tile_count);
  return true;
}

void describe_to_halide(Planner& planner, Step& step) {
  const int rank = step.variant->rank;
  halide_dimension_t* next = step.dimensions =
      planner.make<halide_dimension_t>(int64_t{step.operand_count()} * rank).data();
  // The clamped index form tells an expanding axis by its extent.
  for (const Operand& operand : step.all())
    for (const int64_t stride : List(operand.strides, rank))
      *next++ = {0, stride == 0 ? 1 : INT32_MAX, static_cast<int32_t>(stride / operand.bytes)};
}

}  // namespace

bool suits(const stride0_variant& variant, const Step& step, const DLTensor* const* tensors) {
  const Pattern& pattern = step.pattern;
  if (!letters_match(variant.access, pattern.access) || pattern.inner < variant.least_inner ||
      (variant.most_inner != 0 && pattern.inner > variant.most_inner) ||
      (variant.most_axes != 0 && pattern.axes > variant.most_axes) ||
      (variant.size_class >= 0 && variant.size_class != pattern.size_class))
    return false;
  if (variant.path == Blocks) return true;
  if (step.extents[0] < variant.columns || step.extents[1] < variant.rows) return false;
  if ((variant.columns > 1 && reachable(step, 0) < int64_t{2} * variant.columns) ||
      (variant.rows > 1 && reachable(step, 1) < int64_t{2} * variant.rows))
    return false;
  return variant.aligned == 0 || is_aligned(step, variant.columns, tensors);
}

void choose_launch(Planner& planner, Step& step) {
  const Request& request = planner.request;
  const int axes = std::max(step.rank, max_kernel_rank);
  step.tile = planner.make<int64_t>(axes).data();
  step.tiles = planner.make<int64_t>(axes).data();
  if (step.kernel->counts != 0 && step.elements > INT_MAX)
    planner.stop(fail(Refused, "an iota may have at most %d elements along its axis", INT_MAX));
  for (const stride0_variant& variant :
       std::span(step.kernel->variants, step.kernel->variant_count)) {
    if (variant.cpu_level > machine().level || !suits(variant, step, request.tensors)) continue;
    step.variant = &variant;
    if (request.function->device != nullptr) {
      cut_into_tiles(step, largest_tile);
    } else if (!tile_for_cpu(request, step)) {
      continue;
    }
    describe_to_halide(planner, step);
    return;
  }
  planner.stop(fail(
      Refused, "this library was built for a processor with instructions that this one lacks"));
}

}  // namespace stride0::runtime
