// What a sweep prints: a bar on a terminal, plain lines otherwise, or one JSON object for each
// event.
#pragma once

#include <chrono>

#include "autotune/measure/outcome.h"

namespace stride0 {

/// "softmax 96x1024 got 1.31x faster, and 2 more calls by at least 1.05x".
std::string gains_in_words(const std::vector<FunctionOutcome>& outcomes);
/// The start of a long list of shapes.
std::string abridged(const std::string& all);
/// "41%".
std::string share_text(double share);

class Progress {
 public:
  explicit Progress(const SweepOptions& options);

  /// In seconds.
  [[nodiscard]] double elapsed() const;
  void expect(size_t candidates) { candidates_ += candidates; }
  void measured(const ProblemOutcome& problem, const Record& record, const std::string& detail);
  void finished(const ProblemOutcome& outcome) const;
  void summarise(const Outcomes& outcomes) const;

 private:
  [[nodiscard]] double seconds_left() const;
  void print(const std::string& line) const;

  const SweepOptions& options_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  size_t candidates_ = 0;
  size_t measured_ = 0;
  bool bar_;
};

}  // namespace stride0
