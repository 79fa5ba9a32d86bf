// The choices for a whole function that the tuner may change. No choice changes a result.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "runtime/abi/stage.h"

namespace stride0 {

struct FusionKnobs {
  // The numbers index tables.
  /// Whether work that is needed again is stored, or computed again.
  enum Store : std::uint8_t { IfCostly = 0, Always = 1, Never = 2 };
  /// How long an expression may grow before a part of it becomes a stage of its own.
  enum Split : std::uint8_t { Huge = 0, Long = 1, Short = 2 };
  /// How large a stage of a loop may be for its routine to run it.
  enum Inline : std::uint8_t { Small = 0, Tiny = 1, Large = 2 };

  Store store = IfCostly;
  Split split = Huge;
  Inline inlines = Small;

  /// Where a CPU keeps what a stencil stores, and how much of it a block takes. 0: the runtime
  /// says.
  runtime::InnerValues inner = runtime::InnerValues::SlidingRows;
  int block_kib = 0;
  /// No choice of the tuner's: whether several ops may be one kernel (row_regions.h).
  bool for_gpu = false;

  friend bool operator==(const FusionKnobs&, const FusionKnobs&) = default;

  /// The untuned choice comes first.
  static std::vector<FusionKnobs> all(bool for_gpu);
  /// As databases store it: "function store=never split=long".
  [[nodiscard]] std::string text() const;
};

}  // namespace stride0
