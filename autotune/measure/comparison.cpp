#include "autotune/measure/comparison.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace stride0 {
namespace {

constexpr double most_excused_loss = 0.03;
constexpr double margin_without_threads = 0.15;

}  // namespace

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return std::midpoint(values[(values.size() - 1) / 2], values[values.size() / 2]);
}

Comparison Comparison::of(const std::vector<double>& times, const std::vector<double>& yardstick) {
  std::vector<double> deviations(times.size());
  std::ranges::transform(times, yardstick, deviations.begin(), std::divides());
  const double ratio = median(deviations);
  for (double& deviation : deviations) deviation = std::abs(deviation - ratio);
  // About two standard errors of the median.
  return {ratio, 3.7 * median(deviations) / std::sqrt(static_cast<double>(deviations.size()))};
}

Comparison Comparison::without_threads() const {
  return {ratio, ratio < 1 ? std::max(noise, margin_without_threads) : noise};
}

void Comparison::add(double weight, const Comparison& other) {
  ratio += weight * other.ratio;
  noise = std::hypot(noise, weight * other.noise);
}

bool Comparison::beats(const Comparison& other, double margin) const {
  return ratio < other.ratio - std::max(margin * other.ratio, std::hypot(noise, other.noise));
}

bool Comparison::loses() const {
  return ratio > 1 + std::clamp(noise, least_margin, most_excused_loss);
}

bool Comparison::may_hide_a_loss() const {
  return !loses() && ratio + noise > 1 + most_excused_loss;
}

}  // namespace stride0
