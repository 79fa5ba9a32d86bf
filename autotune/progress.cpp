#include "autotune/progress.h"

#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <iostream>

#include "support/text.h"

namespace stride0 {
namespace {

/// A bundle's runner has only the C++ library, so it cannot use LLVM's JSON.
std::string json_text(std::string text) {
  std::ranges::replace_if(text, [](unsigned char c) { return c < ' '; }, ' ');
  return str(std::quoted(text));
}

std::string json_start(std::string_view event, const std::string& label, const RecordKey& key,
                       const std::string& shapes) {
  return str(R"({"event": ")", event, R"(", "function": )", json_text(label), R"(, "kernel": )",
             json_text(key.kernel), R"(, "pattern": )", json_text(key.pattern), R"(, "size": )",
             json_text(key.size_class), R"(, "shapes": )", json_text(shapes));
}

}  // namespace

Progress::Progress(const SweepOptions& options, size_t candidates)
    : options_(options),
      candidates_(candidates),
      bar_(!options.json && isatty(STDOUT_FILENO) != 0) {}

double Progress::elapsed() const {
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count();
}

double Progress::seconds_left() const {
  const double for_all =
      elapsed() *
      (static_cast<double>(candidates_) / static_cast<double>(std::max<size_t>(measured_, 1)) - 1);
  return std::max(
      options_.exhaustive ? for_all : std::min(for_all, options_.budget_seconds - elapsed()), 0.0);
}

void Progress::print(const std::string& line) const {
  std::cout << (bar_ ? "\r\033[K" : "") << line << "\n" << std::flush;
}

void Progress::measured(const std::string& label, const Record& record, const std::string& detail) {
  ++measured_;
  if (options_.json) {
    print(str(json_start("candidate", label, record.key, record.shapes), R"(, "schedule": )",
              json_text(record.schedule), R"(, "outcome": )", json_text(record.outcome),
              R"(, "detail": )", json_text(detail), R"(, "ns": )", record.ns, R"(, "untuned_ns": )",
              record.untuned_ns, R"(, "seconds_left": )", seconds_left(), "}"));
    return;
  }
  if (record.outcome != "ok" && record.outcome != "unused")
    print(str("  ", record.schedule, ": ", record.outcome, ": ", detail));
  if (!bar_) return;
  constexpr size_t width = 30;
  const auto filled = static_cast<size_t>(width * elapsed() / (elapsed() + seconds_left()));
  std::cout << "\r\033[K[" << std::string(filled, '#') << std::string(width - filled, '.') << "] "
            << std::ceil(seconds_left()) << " s left, " << measured_ << " measured" << std::flush;
}

void Progress::finished(const ProblemOutcome& o) const {
  if (options_.json) {
    print(str(json_start("result", o.label, o.key, o.shapes), R"(, "schedule": )",
              json_text(o.winner), R"(, "failure": )", json_text(o.failure), R"(, "ns": )",
              o.tuned_ns, R"(, "untuned_ns": )", o.untuned_ns, R"(, "limit_ns": )", o.limit.ns,
              R"(, "bytes": )", o.limit.bytes, R"(, "measured": )", o.ratios.size(),
              R"(, "resumed": )", o.resumed, R"(, "candidates": )", o.candidates, "}"));
    return;
  }
  const std::string subject =
      str(o.label, " ", o.shapes, " (", o.key.pattern, ", ", o.key.size_class, "): ");
  if (o.winner.empty()) return print(subject + "not tuned: " + o.failure);
  print(str(subject, duration_text(o.untuned_ns), " -> ", duration_text(o.tuned_ns), " with '",
            o.winner, "'; ", o.ratios.size() + o.resumed, " of ", o.candidates, " candidates",
            o.resumed == 0 ? "" : str(", ", o.resumed, " resumed")));
}

void Progress::summarise(const std::vector<ProblemOutcome>& outcomes) const {
  const auto tuned =
      std::ranges::count_if(outcomes, [](const ProblemOutcome& o) { return !o.winner.empty(); });
  const auto waiting = std::ranges::count_if(
      outcomes, [](const ProblemOutcome& o) { return o.winner.empty() && o.failure.empty(); });
  if (options_.json)
    return print(str(R"({"event": "done", "tuned": )", tuned, R"(, "waiting": )", waiting,
                     R"(, "seconds": )", elapsed(), "}"));
  print(str("Tuned ", tuned, " of ", outcomes.size(), " in ", std::round(elapsed()),
            " s; saved in ", options_.database.string(),
            waiting == 0 ? "" : ". The budget ran out: run again to go on"));
}

}  // namespace stride0
