// One thing to tune, as plain data that can travel in a sweep bundle.
#pragma once

#include <algorithm>

#include "autotune/problems/made_up_data.h"
#include "runtime/plan/pattern.h"
#include "schedules/cost_model.h"

namespace stride0 {

/// One element of a result, from the reference evaluator.
struct Sample {
  int result;
  int64_t index;
  Bits value;
};

struct Candidate {
  std::string schedule;
  /// In a bundle, its place among the kernel's variants. For a whole function, the function that it
  /// gives.
  int place = -1;
  /// One of its knobs changes nothing for the user's calls, so it could win only by chance.
  bool is_redundant = false;
  /// It runs one of the user's calls on one thread, where the untuned choice takes more.
  bool gives_up_threads = false;
};

/// A call that candidates are timed on. A *validation shape* is one that nobody has asked for: it
/// only keeps a winner from losing at other sizes.
struct TrialCall {
  int function = 0;
  int kernel = -1;  // none for a whole function
  CallShapes shapes;
  ByteRange bytes;    // that the problem's nests touch
  double weight = 0;  // its part in the user's time; 0 for a validation shape
  int original = 0;   // the function as it is without any tuning
  std::string label;  // of that function

  [[nodiscard]] bool is_the_same_as(const TrialCall& other) const {
    return function == other.function && shapes == other.shapes;
  }
  [[nodiscard]] bool is_for_validation() const { return weight == 0; }
};

/// A kernel with one pattern and size class, or a whole function.
struct TuningProblem {
  RecordKey key;  // without the processor, which is known only where the sweep runs
  runtime::SizeClass size = runtime::Tiny;
  // For a reader.
  std::string lines;  // of the user's source
  std::string work;
  std::string words;             // the pattern
  std::vector<TrialCall> calls;  // the heaviest comes first, and validation shapes last
  double weight = 0;             // a guess of its time
  bool is_made_up = false;       // the user has given no calls
  // A source may leave the rest until it is asked.
  std::vector<Candidate> candidates;  // the untuned choice comes first
  Traits traits;
  bool can_store_untuned = true;  // the untuned choice is one that its family offers
  bool exact = true;              // results must match the samples bit for bit
  std::vector<Sample> samples;    // of the first call

  [[nodiscard]] bool is_whole_function() const { return key.pattern == whole_function; }
  /// Those that are not validation shapes.
  [[nodiscard]] size_t given_calls() const {
    return std::ranges::count(calls, false, &TrialCall::is_for_validation);
  }
  [[nodiscard]] std::optional<int> index_of(const std::string& schedule) const {
    const auto found = std::ranges::find(candidates, schedule, &Candidate::schedule);
    if (found == candidates.end()) return std::nullopt;
    return static_cast<int>(found - candidates.begin());
  }
};

}  // namespace stride0
