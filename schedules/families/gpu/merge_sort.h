// The two passes that sort rows of keys on a GPU. They sort words that hold a key above its
// position, so no two are equal. A thread holds `unroll` of them, and a block a *tile*.
#pragma once

#include "lowering/emit/grid_code.h"
#include "runtime/abi/tables.h"

namespace stride0 {

class MergeSort {
 public:
  /// Of a row and a position.
  using Key = std::function<Expr(const Expr&, const Expr&)>;
  /// Takes a row, a rank in it and the position that belongs there. Without it, the last pass
  /// leaves its words in the work memory as the others do.
  using Deliver = std::function<void(const Expr&, const Expr&, const Expr&)>;

  MergeSort(GridCode& code, const stride0_grid& grid, Deliver deliver = {});

  /// A tile holds several rows if they are short.
  void sort_tiles(const Key& key);
  /// A block makes one tile of what two sorted runs give together.
  void merge_runs();

  /// Of what the last pass has left.
  static Expr word_at(const Expr& row, const Expr& position);

 private:
  /// A sorted run, whose words `at` gives.
  struct Run {
    std::function<Expr(const Expr&)> at;
    Expr length;
  };
  /// How many of the first `rank` words of both come from `a`.
  Expr share_of_first(const Run& a, const Run& b, const Expr& rank);
  /// The thread's words, from that rank on.
  Vectors merge(const Run& a, const Run& b, const Expr& rank);
  Run in_tile(const Expr& first, const Expr& length);
  void put_in_tile(const Vectors& words);
  /// Calls `body` for the thread's share of the tile's places, with neighbours side by side.
  void for_places(const std::function<void(const Expr&)>& body);
  void store(const Expr& row, const Expr& rank, const Expr& word);

  GridCode& code_;
  const stride0_grid& grid_;
  Deliver deliver_;
  GridCode::Shared tile_;
};

}  // namespace stride0
