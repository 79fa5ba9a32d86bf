// Look-ups on a CPU in which each lane has its own offset. Halide would load them one by one.
#pragma once

#include <Halide.h>

#include "graph/ir/scalar_function.h"

namespace stride0 {

/// Stands in for LLVM's gather, until generators/vector_calls.cpp. It takes the memory of 64-bit
/// indices, which it gives back filled with the elements, then their count, their bits and a
/// buffer.
constexpr const char* gather_function = "stride0_gather";

/// How many elements a Lookup can reach, if the kernel says. Else 0.
int64_t entries_of(const ScalarFunction& function, const Scalar& lookup);

/// Whether a table is so small that permuting it in registers beats loading from it.
bool fits_registers(Halide::Type type, int64_t entries, const Halide::Target& target);

/// `first` is the index of the table's first entry.
Halide::Expr permuted(Halide::Type type, const std::string& buffer, const Halide::Expr& first,
                      int entries, const Halide::Expr& offsets, const Halide::Target& target);

Halide::Expr gathered(Halide::Type type, const std::string& buffer, const Halide::Expr& indices);

}  // namespace stride0
