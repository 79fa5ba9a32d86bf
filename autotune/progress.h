// What a sweep prints: a bar on a terminal, plain lines otherwise, or one JSON object for each
// event.
#pragma once

#include <chrono>

#include "autotune/sweep.h"

namespace stride0 {

class Progress {
 public:
  Progress(const SweepOptions& options, size_t candidates);

  /// In seconds.
  [[nodiscard]] double elapsed() const;
  void measured(const std::string& label, const Record& record, const std::string& detail);
  void finished(const ProblemOutcome& outcome) const;
  void summarise(const std::vector<ProblemOutcome>& outcomes) const;

 private:
  [[nodiscard]] double seconds_left() const;
  void print(const std::string& line) const;

  const SweepOptions& options_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  size_t candidates_;
  size_t measured_ = 0;
  bool bar_;
};

}  // namespace stride0
