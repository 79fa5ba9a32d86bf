// One thing to tune, as plain data that can travel in a sweep bundle.
#pragma once

#include "program/calls.h"
#include "schedules/database.h"

namespace stride0 {

/// One element of a result, from the reference evaluator.
struct Sample {
  int result;
  int64_t index;
  Bits value;
};

struct Candidate {
  std::string schedule;
  bool starts_family = false;
  int variant = -1;  // in a bundle: its place among the kernel's variants
};

struct TuningProblem {
  std::string label;  // of the module or function
  RecordKey key;      // without the processor, which is known only where the sweep runs
  int function = 0;
  int kernel = 0;
  CallShapes shapes;
  bool exact = true;  // results must match the samples bit for bit
  std::vector<Sample> samples;
  std::vector<Candidate> candidates;  // the untuned choice comes first
};

/// The same pseudo-random arguments on every machine.
std::vector<Tensor> make_arguments(const stride0_function& function, const CallShapes& shapes);

}  // namespace stride0
