// Predicts what a schedule does to a kernel's time, from measurements of other kernels. It uses
// nothing beyond the C++ library, since a sweep bundle's runner has it too.
//
// *Traits* are numbers that describe a kernel and its call, such as the length of a row. With a
// schedule's knobs they are the *features*. The model is a sum of boosted decision trees, each of
// which asks the same question at every node of a level.
#pragma once

#include <map>
#include <set>

#include "schedules/database.h"

namespace stride0 {

/// Words such as "row=24". One that is left out is 0. Those of a call start with "call_".
using Traits = std::vector<std::string>;

/// The logarithm of a ratio of times. How badly a schedule loses matters little.
double effect_of(double ratio);

class CostModel {
 public:
  CostModel() = default;
  /// From what `text` has written.
  explicit CostModel(std::string_view text);

  /// With `rounds` more trees for the kernel alone, and as many that know its call.
  [[nodiscard]] CostModel fitted_to(const std::vector<Record>& records, int rounds) const;
  /// Only differences between the schedules of one problem mean anything. Without a call's traits,
  /// they are for an average call.
  [[nodiscard]] double effect(std::string_view schedule, const Traits& traits) const;
  /// Whether it was fitted to a processor with such vectors.
  [[nodiscard]] bool knows(int vector_bytes) const { return vector_bytes_.contains(vector_bytes); }
  [[nodiscard]] std::string text() const;

  using Features = std::map<std::string, float, std::less<>>;
  struct Question {
    size_t feature;
    float above;
  };
  struct Tree {
    std::vector<Question> questions;
    std::vector<float> effects;  // by the answers, as bits; the first question's is the highest
  };

 private:
  [[nodiscard]] double effect(const Features& features) const;
  size_t place_of(const std::string& feature);

  std::vector<std::string> features_;
  std::vector<Tree> trees_;
  std::set<int> vector_bytes_;
};

}  // namespace stride0
