#include "runtime/cpu/run_reduction.h"

#include <bit>

#include "runtime/abi/reduction_order.h"
#include "runtime/cpu/copy.h"
#include "runtime/integers.h"
#include "runtime/shapes/reduction_nest.h"

namespace stride0::runtime {
namespace {

/// The code counts its loops in 32 bits.
constexpr int64_t longest_loop = 1 << 30;
/// Rows that are not dense are copied this many elements at a time.
constexpr int64_t gathered_elements = 2048;
/// A column reduction goes through a run of rows this many columns at a time...
constexpr int64_t usual_columns = 4096;
/// ...or this many, if each column lies apart in memory.
constexpr int64_t strided_columns = 16;

/// The code reads each row as a dense one, unless it was made for a row that expands.
bool is_gathered(const Step& step, int input) {
  return step.kernel->order == ReductionOrder::Lanes &&
         step.variant->serves.access[input].along != Along::Expands &&
         step.pattern.access[input].along != Along::Dense;
}

int64_t gathered_bytes(const Step& step, int input) {
  const Operand& operand = step.operands[input];
  const int64_t rows =
      operand.strides[step.reduction.axes] == 0 ? 1 : step.tiling.extents[step.reduction.axes];
  return round_up(rows * reduction_length(step) * operand.bytes + gather_slack, 64);
}

int64_t state_stride(const Step& step) {
  const int bytes = std::ranges::max(step.outputs(), {}, &Operand::bytes).bytes;
  return round_up((step.tiling.extents[step.reduction.axes] + most_reduction_columns) * bytes, 64);
}

/// Each argument is the most that a call takes; the axes that it does not name go one at a time.
void cut_into_calls(Step& step, int64_t length, int64_t columns, int64_t count) {
  Tiling& tiling = step.tiling;
  tiling.tiles = tiling.tasks = 1;
  const int kept = step.reduction.axes;
  for (int axis = 0; axis < step.rank; ++axis) {
    int64_t most = 1;
    if (axis == 0 || (axis < kept && step.kernel->order == ReductionOrder::Lanes)) most = length;
    if (axis == kept) most = columns;
    if (axis == kept + 1) most = count;
    tiling.counts[axis] = divide_up(step.extents[axis], most);
    tiling.extents[axis] = std::min(step.extents[axis], most);
    tiling.tiles *= tiling.counts[axis];
  }
}

int64_t launch_rows(Step& step) {
  bool gathers = false;
  for (int i = 0; i < step.kernel->inputs; ++i)
    gathers |= is_gathered(step, i) && step.operands[i].strides[step.reduction.axes] != 0;
  const int64_t rows =
      gathers ? divide_up(gathered_elements, reduction_length(step)) : longest_loop;
  int64_t count = longest_loop;
  for (int i = 0; i < step.kernel->inputs; ++i)
    if (is_gathered(step, i)) count = 1;
  cut_into_calls(step, longest_segment, rows, count);
  int64_t bytes = 0;
  for (int i = 0; i < step.kernel->inputs; ++i)
    if (is_gathered(step, i)) bytes += gathered_bytes(step, i);
  return bytes;
}

/// Points a call at copies of the rows that are not dense.
class RowCopies {
 public:
  RowCopies(const Step& step, char* work) : step_(step) {
    for (int i = 0; i < step.kernel->inputs; ++i) {
      if (!is_gathered(step, i)) continue;
      copies_[count_++] = {i, work, nullptr, 0};
      work += gathered_bytes(step, i);
    }
  }

  void redirect(KernelCall& call, const TileCursor& tile) {
    const int kept = step_.reduction.axes;
    for (Copy& copy : std::span(copies_, count_)) {
      const Operand& input = step_.operands[copy.input];
      KernelCall::Operand& given = call.operands[copy.input];
      const bool repeats = input.strides[kept] == 0;
      const int64_t rows = repeats ? 1 : tile.extents[kept];
      if (copy.source != given.address || copy.rows < rows)
        gather(copy.block, given.address,
               {kept + (repeats ? 0 : 1), tile.extents, input.strides, input.bytes});
      copy.source = given.address;
      copy.rows = rows;
      given.address = copy.block;
      given.strides[Columns] = repeats ? 0 : call.extents[Reduced] * input.bytes;
    }
  }

 private:
  struct Copy {
    int input;
    char* block;
    const char* source;  // of what the block holds
    int64_t rows;
  };
  const Step& step_;
  Copy copies_[max_inputs];
  size_t count_ = 0;
};

}  // namespace

int64_t launch_reduction(Step& step, int64_t length, bool continued) {
  if (step.kernel->order == ReductionOrder::Lanes) return launch_rows(step);
  const bool strided =
      std::ranges::count(step.pattern.access, step.pattern.access + step.kernel->inputs,
                         Along::Strided, &Access::along) > 0;
  const bool one_call = !continued && step.reduction.axes == 1 && length <= longest_loop;
  const int64_t columns = strided && step.extents[0] > 16 ? strided_columns : usual_columns;
  cut_into_calls(step, longest_loop, continued ? longest_loop : columns,
                 one_call ? longest_loop : 1);
  // One level for the run that is under way, and one for each bit of the count of finished runs.
  const int levels =
      1 + static_cast<int>(std::bit_width(uint64_t(length >> step.reduction.run_shift)));
  return state_stride(step) * step.kernel->outputs * levels;
}

void run_reduction(const Step& step, const Addresses& addresses, char* work, Progress progress,
                   Transfers& transfers) {
  const int kept = step.reduction.axes;
  const bool by_rows = step.kernel->order == ReductionOrder::Lanes;
  const int64_t length = reduction_length(step);
  KernelCall call;
  call.run_shift = step.reduction.run_shift;
  call.state = work;
  call.state_stride = by_rows ? 0 : state_stride(step);
  RowCopies copies(step, work);
  TileCursor tile(step, addresses, 0);
  int64_t done = 0;
  for (int64_t left = step.tiling.tiles;; tile.advance()) {
    call.extents[Reduced] = by_rows ? length : tile.extents[0];
    call.extents[Columns] = tile.extents[kept];
    call.extents[Outer] = tile.extents[kept + 1];
    call.position = progress.position + done;
    done = done + call.extents[Reduced] == length ? 0 : done + call.extents[Reduced];
    call.finishes = done == 0 && progress.finishes ? 1 : 0;
    for (int i = 0; i < step.operand_count(); ++i) {
      const int64_t* const strides = step.operands[i].strides;
      call.operands[i] = {tile.pointers[i], {strides[0], strides[kept], strides[kept + 1]}};
    }
    copies.redirect(call, tile);
    step.variant->code(&call, transfers.if_any());
    if (--left == 0) return;
  }
}

}  // namespace stride0::runtime
