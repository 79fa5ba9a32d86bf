#include "schedules/boosting.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <random>
#include <span>

namespace stride0 {
namespace {

constexpr int levels = 5;
constexpr size_t bins = 32;
constexpr double learning_rate = 0.1;
/// As so many examples with no effect in each leaf.
constexpr double doubt = 12;
/// One timing can be off by a factor of two.
constexpr double largest_error = 0.3;
/// A schedule that is so much slower than its group's best counts half.
constexpr double half_weight_effect = 0.5;

struct Sum {
  double error = 0;
  double weight = 0;

  void add(const Sum& other, double sign = 1) {
    error += sign * other.error;
    weight += sign * other.weight;
  }
  [[nodiscard]] double effect() const { return error / (weight + doubt); }
  [[nodiscard]] double gain() const { return error * effect(); }
};

/// One feature of all examples, each as the number of thresholds that it is above.
struct Column {
  size_t feature;
  std::vector<float> thresholds;
  std::vector<uint8_t> ranks;

  Column(size_t place, const std::vector<float>& values) : feature(place) {
    std::vector<float> sorted = values;
    std::ranges::sort(sorted);
    // The least is a threshold too, so that a rare feature has one.
    std::vector<float> chosen = {sorted.front()};
    for (size_t bin = 1; bin + 1 < bins; ++bin)
      chosen.push_back(sorted[bin * sorted.size() / (bins - 1)]);
    for (const float value : chosen)
      if (const auto next = std::ranges::upper_bound(sorted, value); next != sorted.end())
        if (const float middle = (value + *next) / 2;
            thresholds.empty() || thresholds.back() < middle)
          thresholds.push_back(middle);
    for (const float value : values)
      ranks.push_back(std::ranges::lower_bound(thresholds, value) - thresholds.begin());
  }
};

class Booster {
 public:
  Booster(const std::vector<std::vector<Example>>& groups, size_t features) {
    std::vector<std::vector<float>> values(features);
    for (const std::vector<Example>& group : groups) {
      if (group.size() < 2) continue;
      const double best = std::ranges::min(group, {}, &Example::effect).effect;
      for (const Example& example : group) {
        for (std::vector<float>& column : values) column.push_back(0);
        for (const auto& [feature, value] : example.features) values[feature].back() = value;
        errors_.push_back(example.effect - example.predicted);
        sums_.push_back({0, 1 / (1 + std::pow((example.effect - best) / half_weight_effect, 2))});
      }
      ends_.push_back(errors_.size());
    }
    for (size_t i = 0; i < features && !errors_.empty(); ++i)
      if (Column column(i, values[i]); !column.thresholds.empty())
        columns_.push_back(std::move(column));
  }

  [[nodiscard]] bool has_nothing_to_ask() const { return columns_.empty(); }

  CostModel::Tree grow() {
    centre_errors();
    // Trees that see different features err differently.
    std::ranges::shuffle(columns_, random_);
    const auto seen = std::span(columns_).first(std::min(columns_.size(), 4 + columns_.size() / 2));
    CostModel::Tree tree;
    leaves_.assign(errors_.size(), 0);
    for (int level = 0; level < levels; ++level) {
      Split best;
      for (const Column& column : seen)
        if (const Split own = best_split(column, size_t{1} << level); own.gain > best.gain)
          best = own;
      if (best.column == nullptr) break;
      tree.questions.push_back({best.column->feature, best.column->thresholds[best.rank]});
      for (size_t i = 0; i < leaves_.size(); ++i)
        leaves_[i] = 2 * leaves_[i] + (best.column->ranks[i] > best.rank ? 1 : 0);
    }
    std::vector<Sum> totals(size_t{1} << tree.questions.size());
    for (size_t i = 0; i < leaves_.size(); ++i) totals[leaves_[i]].add(sums_[i]);
    for (const Sum& total : totals)
      tree.effects.push_back(static_cast<float>(learning_rate * total.effect()));
    for (size_t i = 0; i < leaves_.size(); ++i) errors_[i] -= tree.effects[leaves_[i]];
    return tree;
  }

 private:
  struct Split {
    double gain = 0;
    const Column* column = nullptr;
    size_t rank = 0;
  };

  void centre_errors() {
    size_t first = 0;
    for (const size_t end : ends_) {
      Sum all;
      for (size_t i = first; i < end; ++i) all.add({errors_[i] * sums_[i].weight, sums_[i].weight});
      for (; first < end; ++first)
        sums_[first].error =
            sums_[first].weight *
            std::clamp(errors_[first] - all.error / all.weight, -largest_error, largest_error);
    }
  }

  [[nodiscard]] Split best_split(const Column& column, size_t leaves) const {
    std::vector<std::array<Sum, bins>> histograms(leaves);
    for (size_t i = 0; i < leaves_.size(); ++i)
      histograms[leaves_[i]][column.ranks[i]].add(sums_[i]);
    std::vector<double> gains(column.thresholds.size());
    for (const auto& histogram : histograms) {
      Sum below;
      Sum above;
      for (const Sum& bin : histogram) above.add(bin);
      const double unsplit = above.gain();
      for (size_t rank = 0; rank < gains.size(); ++rank) {
        below.add(histogram[rank]);
        above.add(histogram[rank], -1);
        gains[rank] += below.gain() + above.gain() - unsplit;
      }
    }
    const auto best = std::ranges::max_element(gains);
    return {*best, &column, static_cast<size_t>(best - gains.begin())};
  }

  std::vector<Column> columns_;
  std::vector<size_t> ends_;  // of the groups
  // By example.
  std::vector<double> errors_;
  std::vector<Sum> sums_;
  std::vector<size_t> leaves_;
  std::minstd_rand random_{1};  // so that a fit repeats
};

}  // namespace

std::vector<CostModel::Tree> boost(const std::vector<std::vector<Example>>& groups, size_t features,
                                   int rounds) {
  Booster booster(groups, features);
  std::vector<CostModel::Tree> trees;
  while (std::ssize(trees) < rounds && !booster.has_nothing_to_ask())
    trees.push_back(booster.grow());
  return trees;
}

}  // namespace stride0
