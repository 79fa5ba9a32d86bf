// Where problems' candidates and their code come from: the compiler, or a bundle.
#pragma once

#include "autotune/problems/problem.h"

namespace stride0 {

class CandidateSource {
 public:
  /// A variant that is about to run.
  struct Need {
    stride0_variant* variant;
    bool has_transfers;
    const TuningProblem* problem;  // if it is a candidate, and not one of the function's own
    int index;                     // among those
    int function;
    int kernel;
  };

  virtual ~CandidateSource() = default;
  // These parts of a problem take long to make, and most problems need none.
  virtual void add_candidates(TuningProblem& /*problem*/) {}
  virtual void add_validation_shapes(TuningProblem& /*problem*/) {}
  virtual void add_samples(TuningProblem& /*problem*/) {}

  /// With its untuned variants.
  virtual const stride0_function& function(int index) = 0;
  virtual stride0_variant candidate(const TuningProblem& problem, int index) = 0;
  /// Gives code to those that have none.
  virtual void load(const std::vector<Need>& /*needs*/) {}
};

}  // namespace stride0
