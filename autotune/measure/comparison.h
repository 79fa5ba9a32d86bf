// One time over another, with its noise.
#pragma once

#include <vector>

namespace stride0 {

double median(std::vector<double> values);

/// Of a candidate's time over the untuned choice's.
struct Comparison {
  static constexpr double least_margin = 0.02;

  double ratio = 1;
  double noise = 0;

  /// From times that were taken in turns.
  static Comparison of(const std::vector<double>& times, const std::vector<double>& yardstick);
  /// For one thread against several. Virtual cores may share a real one for minutes, and then one
  /// thread wins by a little; at other times it loses by half.
  [[nodiscard]] Comparison without_threads() const;
  /// For a sum over calls. The noise of one is independent of another's.
  void add(double weight, const Comparison& other);
  /// By more than the noise, and than that part of the other's time.
  [[nodiscard]] bool beats(const Comparison& other, double margin = least_margin) const;
  [[nodiscard]] bool wins() const { return beats({}); }
  /// Noise excuses less here, since a loss matters more than a missed gain.
  [[nodiscard]] bool loses() const;
  /// It does not lose, but is too noisy to rule that out.
  [[nodiscard]] bool may_hide_a_loss() const;
};

}  // namespace stride0
