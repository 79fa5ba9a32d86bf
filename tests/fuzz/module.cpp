#include "importer/module.h"

#include "program/calls/sample_shapes.h"
#include "tests/fuzz/fuzz.h"

void stride0::fuzz_one(const std::string& input) {
  const Module module(input, "fuzz.mlir");
  for (const std::string& name : module.public_functions()) {
    const Program program = lower(module.import(name));
    const Sampler sampler(program);
    if (const std::optional<CallShapes> shapes = sampler.solve({}, 3)) {
      const TensorList tensors(sampler.function(), *shapes);
      const OwnedPlan plan(sampler.function(), tensors.data(), runtime::Goal::Nests);
    }
  }
}
