#include "schedules/cost_model.h"

#include <cmath>
#include <numeric>

#include "schedules/schedule.h"
#include "support/text.h"

namespace stride0 {
namespace {

constexpr const char* any_trait = "*";
// Standard deviations: of a term's own weight, of one for a trait, and of what the model misses.
constexpr double spread_of_a_term = 0.1;
constexpr double spread_for_a_trait = 0.015;
constexpr double spread_of_a_record = 0.12;
constexpr double least_weight = 0.002;
constexpr size_t most_records = 30'000;

using Vector = std::vector<double>;

/// A measurement, as a sum of some unknowns with their factors.
struct Equation {
  std::vector<std::pair<size_t, double>> parts;
  double value;
};

/// The unknowns x with the least |x|^2 + |Ax - b|^2, by conjugate gradients.
Vector least_squares(const std::vector<Equation>& equations, size_t unknowns) {
  const auto dot = [](const Vector& a, const Vector& b) {
    return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
  };
  Vector x(unknowns);
  Vector residual(unknowns);
  for (const Equation& equation : equations)
    for (const auto& [unknown, factor] : equation.parts)
      residual[unknown] += factor * equation.value;
  Vector direction = residual;
  double left = dot(residual, residual);
  for (int iteration = 0; iteration < 100 && left > 1e-3; ++iteration) {
    Vector image = direction;
    for (const Equation& equation : equations) {
      double sum = 0;
      for (const auto& [unknown, factor] : equation.parts) sum += factor * direction[unknown];
      for (const auto& [unknown, factor] : equation.parts) image[unknown] += factor * sum;
    }
    const double step = left / dot(direction, image);
    for (size_t i = 0; i < unknowns; ++i) {
      x[i] += step * direction[i];
      residual[i] -= step * image[i];
    }
    const double before = left;
    left = dot(residual, residual);
    for (size_t i = 0; i < unknowns; ++i) direction[i] = residual[i] + left / before * direction[i];
  }
  return x;
}

}  // namespace

std::vector<std::string> terms_of(std::string_view schedule, const Traits& traits) {
  double lanes = 1;
  for (const std::string& trait : traits)
    if (trait.starts_with("lanes=")) lanes = parse_number<int>(trait.substr(6)).value_or(1);
  const std::vector<std::string> words = split(schedule, ' ');
  if (words.empty()) return {};
  std::vector<std::string> terms = {words[0]};
  double vectors = 1;  // in the body of its loop
  for (const std::string& word : words | std::views::drop(1)) {
    const std::string knob = word.substr(0, word.find('='));
    double number = parse_number<int>(word.substr(word.find('=') + 1)).value_or(1);
    if (knob == "vector") number /= lanes;
    if (knob == "vector" || knob == "unroll" || knob == "rows") vectors *= number;
    if (knob == "cell") continue;
    terms.push_back(knob == "vector" ? str(words[0], ":vector=", number)
                                     : str(words[0], ":", word));
    if (only_steers_the_runtime(knob)) terms.push_back(word);
  }
  terms.push_back(str(words[0], ":vectors=", std::exp2(std::round(std::log2(vectors)))));
  return terms;
}

double effect_of(double ratio) { return std::clamp(std::log(ratio), -1.0, 0.4); }

CostModel::CostModel(std::string_view text) {
  for (const std::string& line : split(text, '\n'))
    if (const std::vector<std::string> fields = split(line, ' ');
        fields.size() == 3 && line[0] != '#')
      weights_[fields[0]][fields[1]] = parse_number<double>(fields[2]).value_or(0);
}

CostModel CostModel::fitted_to(const std::vector<Record>& records) const {
  std::map<std::pair<RecordKey, std::string>, const Record*> descriptions;
  for (const Record& record : records)
    if (record.outcome == "traits") descriptions[{record.key, record.shapes}] = &record;

  std::map<std::pair<std::string, std::string>, size_t> unknowns;
  const auto spread_of = [](const std::string& trait) {
    return trait == any_trait ? spread_of_a_term : spread_for_a_trait;
  };
  std::vector<Equation> equations;
  for (const Record& record : records | std::views::reverse) {
    const auto found = descriptions.find({record.key, record.shapes});
    if (record.outcome != "ok" || !(record.ns > 0 && record.untuned_ns > 0) ||
        found == descriptions.end() || equations.size() == most_records)
      continue;
    const std::vector<std::string> halves = split(found->second->schedule, ';');
    if (halves.size() != 2) continue;
    Traits traits = split(halves[1], ' ');
    std::map<std::string, int> changes;
    for (const std::string& term : terms_of(record.schedule, traits)) ++changes[term];
    for (const std::string& term : terms_of(halves[0], traits)) --changes[term];
    std::erase_if(changes, [](const auto& change) { return change.second == 0; });
    Equation& equation =
        equations.emplace_back(Equation{.value = effect_of(record.ns / record.untuned_ns)});
    for (const auto& [term, sign] : changes) equation.value -= sign * effect(term, traits);
    equation.value /= spread_of_a_record;
    traits.emplace_back(any_trait);
    for (const auto& [term, sign] : changes)
      for (const std::string& trait : traits)
        equation.parts.emplace_back(
            unknowns.try_emplace({term, trait}, unknowns.size()).first->second,
            sign * spread_of(trait) / spread_of_a_record);
  }
  const Vector solution = least_squares(equations, unknowns.size());
  CostModel fitted = *this;
  for (const auto& [name, unknown] : unknowns)
    fitted.weights_[name.first][name.second] += solution[unknown] * spread_of(name.second);
  return fitted;
}

double CostModel::effect(const std::string& term, const Traits& traits) const {
  const auto found = weights_.find(term);
  if (found == weights_.end()) return 0;
  const auto weight_for = [&](const std::string& trait) {
    const auto own = found->second.find(trait);
    return own != found->second.end() ? own->second : 0;
  };
  return std::transform_reduce(traits.begin(), traits.end(), weight_for(any_trait), std::plus(),
                               weight_for);
}

std::string CostModel::text() const {
  std::string text =
      "# Written by `stride0 fit`. Each line has a term, a trait and their weight; see "
      "schedules/cost_model.h.\n";
  for (const auto& [term, by_trait] : weights_)
    for (const auto& [trait, weight] : by_trait)
      if (std::abs(weight) >= least_weight)
        text += str(term, " ", trait, " ", std::fixed, std::setprecision(3), weight, "\n");
  return text;
}

}  // namespace stride0
