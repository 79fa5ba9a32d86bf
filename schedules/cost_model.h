// Predicts what a schedule does to a kernel's time, from measurements of other kernels. It uses
// nothing beyond the C++ library, since a sweep bundle's runner has it too.
//
// A schedule is a few *terms*, such as its family and the value of each knob. A kernel and its call
// have *traits*, such as the length of a row. The logarithm of the time is a sum over the terms,
// each of which has a weight of its own and one for each trait.
#pragma once

#include <map>

#include "schedules/database.h"

namespace stride0 {

using Traits = std::vector<std::string>;

/// A vector counts by its ratio to the trait `lanes`.
std::vector<std::string> terms_of(std::string_view schedule, const Traits& traits);

/// The logarithm of a ratio of times. How badly a schedule loses does not matter.
double effect_of(double ratio);

class CostModel {
 public:
  CostModel() = default;
  /// From what `text` has written.
  explicit CostModel(std::string_view text);

  /// Moves the weights as far towards the measurements as those can justify.
  [[nodiscard]] CostModel fitted_to(const std::vector<Record>& records) const;
  [[nodiscard]] double effect(const std::string& term, const Traits& traits) const;
  /// A line for each weight that matters.
  [[nodiscard]] std::string text() const;

 private:
  std::map<std::string, std::map<std::string, double>> weights_;  // by term, then by trait
};

}  // namespace stride0
