// A stage, as the compiler writes it and the runtime reads it. tables.h has its fields.
#pragma once

#include <cstdint>
#include <span>

#include "runtime/tables.h"

namespace stride0::runtime {

enum class StageKind : std::uint8_t {
  Map,   // each output element follows from the inputs' elements at the same position
  Copy,  // a map whose outputs are its inputs, so it is idle where they are the same memory
};

using Stage = stride0_stage;

inline std::span<const std::int32_t> reads(const Stage& stage) {
  return std::span(stage.reads).first(stage.read_count);
}
inline std::span<const std::int32_t> writes(const Stage& stage) {
  return std::span(stage.writes).first(stage.write_count);
}

constexpr int max_inputs = STRIDE0_MAX_READS;
constexpr int max_outputs = STRIDE0_MAX_WRITES;
constexpr int max_operands = max_inputs + max_outputs;
constexpr int max_parameters = 1024;
constexpr int copy_kernel_count = 4;

}  // namespace stride0::runtime
