// Where the memories of a routine lie on a GPU, and which threads run each of its nests.
#pragma once

#include "graph/ir/routine.h"
#include "lowering/emit/grid_code.h"

namespace stride0 {

/// A *tiny* nest is written out for one thread. If a small memory has only such writers, every
/// thread keeps it in its own registers, and repeats that work. So counters, conditions and small
/// states need no barrier.
struct BlockPlan {
  BlockPlan(const Routine& routine, int64_t most_threads);

  static bool is_tiny(const Routine::Nest& nest);
  /// Whether a warp reduces each of its rows, and not a thread.
  static bool takes_warps(const Routine::Nest& nest);

  std::vector<bool> is_private;  // for each memory
  int threads = 1;
};

class BlockMemories {
 public:
  BlockMemories(GridCode& code, const Routine& routine, const BlockPlan& plan);

  Expr value_of(Routine::Term term);
  Expr load(int memory, Halide::Type type, const Expr& index);
  void store(int memory, const Expr& index, const Expr& value);

  /// Fills the copies in registers and shared memory, or writes them back.
  void copy(bool inwards);

  /// What other threads may have touched since the last barrier.
  struct Touched {
    std::set<int> read;
    std::set<int> written;
  };
  Touched touched;
  /// Puts a barrier here if these accesses need one.
  void prepare(const Touched& next);
  void settle();

 private:
  /// A buffer and an index in it.
  std::pair<std::string, Expr> locate(int memory, int bytes, const Expr& index, bool is_the_copy);

  GridCode& code_;
  const Routine& routine_;
  const BlockPlan& plan_;
  size_t parameters_ = 0;
  std::vector<std::string> private_buffers_;
  std::vector<int> shared_places_;
  std::vector<int> element_bytes_;
};

}  // namespace stride0
