#include "importer/module.h"
#include "program/program.h"
#include "schedules/winners.h"
#include "tests/fuzz/fuzz.h"

void stride0::fuzz_one(const std::string& input) {
  static const Target target = Target::parse("x86-64-linux-avx2");
  static const Kernel kernel =
      lower(Module::read(STRIDE0_SOURCE "/bench/workloads/row_bias.mlir").import()).kernels.back();
  Winners(Database::parse(input, "fuzz.db"), {target}, "Example CPU (25/1)")
      .variants(kernel, target);
}
