// One problem's finalists: the search's best candidates, and the winners of earlier sweeps.
#pragma once

#include "autotune/search/joint_search.h"
#include "autotune/search/verdict.h"

namespace stride0 {

class Contest {
 public:
  /// `winners` are the database's.
  Contest(const TuningProblem& problem, Entrants entrants, const std::vector<Record>& winners);

  [[nodiscard]] int problem() const { return entrants_.problem; }
  /// All that are to be timed on the user's calls.
  [[nodiscard]] std::vector<Choice> finalists() const;
  /// The best of those that have won there and lost nowhere, and the stored winner.
  [[nodiscard]] std::vector<Choice> contenders(size_t most) const;
  void report(int candidate, size_t call, const Timing& timing);

  /// Until then, and after `withdraw`, the stored winners stand.
  void decide();
  void withdraw() { verdict_.reset(); }
  [[nodiscard]] bool has_changed() const { return winners() != stored_winners(); }

  /// In the order in which a library tries them.
  [[nodiscard]] std::vector<Choice> winners() const;
  [[nodiscard]] std::vector<Choice> stored_winners() const;
  [[nodiscard]] std::vector<Record> records() const;
  [[nodiscard]] std::vector<CallOutcome> outcomes() const;

 private:
  size_t enter(int candidate);
  void enter_stored(const Record& winner);
  [[nodiscard]] Comparison at(size_t finalist, size_t call) const;
  [[nodiscard]] bool is_retired(const Niche& old) const;
  [[nodiscard]] Verdict standing() const;
  [[nodiscard]] std::vector<Choice> choices_of(const Verdict& verdict) const;
  [[nodiscard]] CallOutcome outcome_of(size_t finalist, size_t call) const;
  [[nodiscard]] Record record_of(const Niche& niche, const char* outcome) const;

  const TuningProblem& problem_;
  Entrants entrants_;
  std::vector<Finalist> finalists_;  // the untuned choice is the first
  std::set<size_t> used_ = {0};      // those that suit a call
  Verdict stored_;                   // with the niches that hold one of the user's calls
  std::optional<Record> champion_;   // the stored winner of the whole class
  bool has_a_record_ = false;        // for the whole class
  std::optional<Verdict> verdict_;
};

}  // namespace stride0
