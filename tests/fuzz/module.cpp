#include "importer/module.h"

#include "program/calls/probes.h"
#include "tests/fuzz/fuzz.h"

void stride0::fuzz_one(const std::string& input) {
  const Module module(input, "fuzz.mlir");
  for (const std::string& name : module.public_functions()) {
    const Program program = lower(module.import(name));
    const Prober prober(program);
    if (const std::optional<CallShapes> shapes = prober.solve({}, 3)) {
      const TensorList tensors(prober.function(), *shapes);
      const OwnedPlan plan(prober.function(), tensors.data(), runtime::Goal::Nests);
    }
  }
}
