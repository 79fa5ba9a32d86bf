// The problems that a function poses, and its candidates compiled on demand.
#pragma once

#include "autotune/trials.h"
#include "generators/executable.h"

namespace stride0 {

class Subjects final : public CandidateSource {
 public:
  explicit Subjects(Target target) : target_(std::move(target)) {}

  /// Without `calls`, takes the representative ones.
  void add(const std::string& label, const Graph& graph, std::vector<CallShapes> calls);
  [[nodiscard]] const std::vector<TuningProblem>& problems() const { return problems_; }
  [[nodiscard]] const Target& target() const { return target_; }
  [[nodiscard]] const auto& functions() const { return functions_; }
  [[nodiscard]] Variant variant_of(const TuningProblem& problem, const Candidate& candidate) const;

  const stride0_function& function(const TuningProblem& problem) override;
  stride0_variant candidate(const TuningProblem& problem, int index) override;
  void load(const TuningProblem& problem, int kernel, int index, stride0_variant& variant) override;

 private:
  Target target_;
  std::vector<std::unique_ptr<Executable>> functions_;
  std::vector<TuningProblem> problems_;
  std::vector<std::unique_ptr<Variant>> loaded_;
};

}  // namespace stride0
