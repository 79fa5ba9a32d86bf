// Whether two operands can touch the same bytes.
#pragma once

#include "runtime/plan.h"

namespace stride0::runtime {

/// The bytes that a step reads or writes through one operand.
struct Footprint {
  const void* region;  // footprints in different regions never meet
  int64_t offset;      // from a point that the region's footprints agree on
  int bytes;
  List extents;
  List strides;

  Footprint(const Request& request, const Step& step, const Operand& operand);

  /// Whether both take each position to the same bytes.
  [[nodiscard]] bool equals(const Footprint& other) const;
  /// False only if they share no byte.
  [[nodiscard]] bool may_meet(const Footprint& other) const;
};

}  // namespace stride0::runtime
