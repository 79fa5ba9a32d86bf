#include "schedules/cost_model.h"

#include <cmath>

#include "schedules/boosting.h"
#include "schedules/schedule.h"
#include "support/text.h"

namespace stride0 {
namespace {

using Features = CostModel::Features;

/// For each round, so that a fit to a long database stays short.
constexpr size_t records_for_a_round = 250;
/// It stands for any row whose length is no part of the pattern.
constexpr float long_row = 1000;

bool is_about_a_call(std::string_view feature) { return feature.starts_with("call_"); }

/// A word without a number counts as 1.
void add_word(const std::string& word, Features& features) {
  const size_t sign = word.find('=');
  const std::optional<float> number = parse_number<float>(word.substr(sign + 1));
  features[number ? word.substr(0, sign) : word] = number.value_or(1);
}

Features features_of(std::string_view schedule, const Traits& traits) {
  Features features;
  for (const std::string& trait : traits) add_word(trait, features);
  for (const std::string& word : split(schedule, ' '))
    if (!word.starts_with("cell="))
      add_word(word.find('=') == word.npos ? "is_" + word : word, features);

  // What trees would need many levels to find.
  const auto least_one = [&](const char* name) {
    return features[name] = std::max(features[name], 1.0F);
  };
  const float lanes = least_one("lanes");
  const float vector = least_one("vector");
  const float row = features["row"] = features["row"] > 0 ? features["row"] : long_row;
  const float columns = features["cell"] > 0 && features.contains("is_cells") ? features["cell"]
                        : features.contains("fixed=yes") ? row
                                                         : vector * least_one("unroll");
  least_one("unroll");
  features["vector"] = vector / lanes;
  features["vectors_in_a_body"] = columns * least_one("rows") / lanes;
  features["cost_of_a_body"] = features["vectors_in_a_body"] * features["cost"];
  features["cost_of_a_vector"] = features["vector"] * features["cost"];
  features["vectors_in_a_row"] = row / lanes;
  features["steps_in_a_row"] = row / vector;
  features["waste"] = std::ceil(row / vector) * vector / row;
  features["narrowest_vector"] = vector * features["narrowest"] / least_one("vector_bytes");
  return features;
}

bool has_launch_knobs(const std::string& schedule) {
  return std::ranges::any_of(split(schedule, ' '), [](const std::string& word) {
    return only_steers_the_runtime(word.substr(0, word.find('=')));
  });
}

struct Measured {
  Traits traits;
  std::map<std::string, double> effects;  // by schedule
};

/// The latest ones.
std::vector<Measured> problems_in(const std::vector<Record>& records, size_t most_records) {
  std::map<std::pair<RecordKey, std::string>, Measured> found;
  size_t count = 0;
  for (const Record& record : records | std::views::reverse) {
    if (record.outcome == "ok" && record.ns > 0 && record.untuned_ns > 0 && ++count <= most_records)
      found[{record.key, record.shapes}].effects.emplace(record.schedule,
                                                         effect_of(record.ns / record.untuned_ns));
    const auto problem =
        record.outcome == "traits" ? found.find({record.key, record.shapes}) : found.end();
    if (const std::vector<std::string> halves = split(record.schedule, ';');
        problem != found.end() && halves.size() == 2) {
      problem->second.effects[halves[0]] = 0;
      problem->second.traits = split(halves[1], ' ');
    }
  }
  std::vector<Measured> problems;
  for (auto& [key, problem] : found)
    if (!problem.traits.empty()) problems.push_back(std::move(problem));
  return problems;
}

}  // namespace

double effect_of(double ratio) { return std::clamp(std::log(ratio), -1.0, 0.7); }

size_t CostModel::place_of(const std::string& feature) {
  const size_t place = std::ranges::find(features_, feature) - features_.begin();
  if (place == features_.size()) features_.push_back(feature);
  return place;
}

CostModel::CostModel(std::string_view text) {
  for (const std::string& line : split(text, '\n')) {
    if (line.starts_with('#')) continue;
    Tree tree;
    for (const std::string& word : split(line, ' ')) {
      const size_t sign = word.find_first_of(">:");
      const float number = parse_number<float>(word.substr(sign + 1)).value_or(0);
      if (sign == std::string::npos)
        tree.effects.push_back(number / 10'000);
      else if (word[sign] == '>')
        tree.questions.push_back({place_of(word.substr(0, sign)), number});
      else
        vector_bytes_.insert(static_cast<int>(std::clamp(number, 0.0F, 1024.0F)));
    }
    if (tree.effects.size() == std::exp2(tree.questions.size())) trees_.push_back(std::move(tree));
  }
}

CostModel CostModel::fitted_to(const std::vector<Record>& records, int rounds) const {
  const std::vector<Measured> problems = problems_in(records, rounds * records_for_a_round);
  CostModel fitted = *this;
  for (const bool knows_the_call : {false, true}) {
    std::vector<std::vector<Example>> groups;
    for (auto [traits, effects] : problems) {
      if (!knows_the_call) std::erase_if(traits, is_about_a_call);
      std::vector<Example>& group = groups.emplace_back();
      for (const auto& [schedule, effect] : effects) {
        if (!knows_the_call && has_launch_knobs(schedule)) continue;
        const Features features = features_of(schedule, traits);
        fitted.vector_bytes_.insert(static_cast<int>(features.at("vector_bytes")));
        Example& example = group.emplace_back(Example{{}, effect, fitted.effect(features)});
        for (const auto& [name, value] : features)
          example.features.emplace_back(fitted.place_of(name), value);
      }
    }
    std::ranges::move(boost(groups, fitted.features_.size(), rounds),
                      std::back_inserter(fitted.trees_));
  }
  return fitted;
}

double CostModel::effect(std::string_view schedule, const Traits& traits) const {
  return trees_.empty() ? 0 : effect(features_of(schedule, traits));
}

double CostModel::effect(const Features& features) const {
  const bool has_a_call = std::ranges::any_of(features | std::views::keys, is_about_a_call);
  std::vector<float> values;
  for (const std::string& name : features_) {
    const auto found = features.find(name);
    values.push_back(found != features.end()                ? found->second
                     : is_about_a_call(name) && !has_a_call ? NAN
                                                            : 0);
  }
  double sum = 0;
  for (const auto& [questions, effects] : trees_) {
    size_t leaf = 0;
    bool is_answered = true;
    for (const auto& [feature, above] : questions) {
      leaf = 2 * leaf + (values[feature] > above ? 1 : 0);
      is_answered &= !std::isnan(values[feature]);
    }
    sum += is_answered ? effects[leaf] : 0;
  }
  return sum;
}

std::string CostModel::text() const {
  std::string text =
      "# Written by `stride0 fit`. A line is a tree: its questions, then its effects times "
      "10,000.\n";
  for (const int bytes : vector_bytes_) text += str("vector_bytes:", bytes, "\n");
  for (const auto& [questions, effects] : trees_) {
    for (const auto& [feature, above] : questions) text += str(features_[feature], ">", above, " ");
    text += join(effects, " ", [](float effect) { return std::lround(effect * 10'000); }) + "\n";
  }
  return text;
}

}  // namespace stride0
