#include "autotune/report/progress.h"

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

std::string json_fields(const CallOutcome& call) {
  return str(R"("schedule": )", json_text(call.schedule), R"(, "ns": )", call.tuned_ns,
             R"(, "untuned_ns": )", call.untuned_ns, R"(, "faster": )",
             call.is_faster() ? "true" : "false", R"(, "whole_class": )",
             call.is_niche ? "false" : "true");
}

std::string change_in_words(const CallOutcome& call) {
  if (!call.is_faster())
    return str("no change from ", duration_text(call.untuned_ns), " with '", call.schedule, "'");
  return str(duration_text(call.untuned_ns), " -> ", duration_text(call.tuned_ns), " with '",
             call.schedule, "'", call.is_niche ? ", which is kept only where it wins" : "");
}

}  // namespace

std::string gains_in_words(const std::vector<ProblemOutcome>& outcomes) {
  std::vector<std::pair<double, std::string>> gains;
  for (const ProblemOutcome& outcome : outcomes)
    for (const CallOutcome& call : outcome.calls)
      if (call.is_faster()) gains.emplace_back(call.gain(), str(outcome.label, " ", call.shapes));
  if (gains.empty()) return "nothing got faster than its untuned choice";
  const auto [least, most] = std::ranges::minmax(gains);
  std::string best = str(most.second, " got ", times_text(most.first), " faster");
  if (gains.size() == 1) return best;
  return str(best, ", and ", gains.size() - 1, " more by at least ", times_text(least.first));
}

Progress::Progress(const SweepOptions& options)
    : options_(options), bar_(!options.json && isatty(STDOUT_FILENO) != 0) {}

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
    const std::string calls = join(o.calls, ", ", [](const CallOutcome& call) {
      return str(R"({"shapes": )", json_text(call.shapes), ", ", json_fields(call), "}");
    });
    print(str(json_start("result", o.label, o.key, o.shapes), ", ",
              json_fields(o.calls.empty() ? CallOutcome{} : o.calls[0]), R"(, "failure": )",
              json_text(o.failure), R"(, "limit_ns": )", o.limit.ns, R"(, "bytes": )",
              o.limit.bytes, R"(, "measured": )", o.ratios.size(), R"(, "resumed": )", o.resumed,
              R"(, "candidates": )", o.candidates, R"(, "calls": [)", calls, "]}"));
    return;
  }
  const std::string subject = str(
      o.label, " ", o.shapes, ", ", o.work,
      o.key.pattern == whole_function ? "" : str(" (", o.key.pattern, ", ", o.key.size_class, ")"),
      ": ");
  if (o.calls.empty()) return print(subject + "not tuned: " + o.failure);
  print(str(subject, change_in_words(o.calls[0]), "; ", o.ratios.size() + o.resumed, " of ",
            o.candidates, " candidates", o.resumed == 0 ? "" : str(", ", o.resumed, " resumed")));
  for (const CallOutcome& call : std::span(o.calls).subspan(1))
    print(str("  at ", call.shapes, ": ", change_in_words(call)));
}

void Progress::summarise(const std::vector<ProblemOutcome>& outcomes) const {
  const auto tuned =
      std::ranges::count_if(outcomes, [](const ProblemOutcome& o) { return !o.calls.empty(); });
  const auto waiting = std::ranges::count_if(outcomes, &ProblemOutcome::is_waiting);
  if (options_.json)
    return print(str(R"({"event": "done", "tuned": )", tuned, R"(, "waiting": )", waiting,
                     R"(, "seconds": )", elapsed(), R"(, "summary": )",
                     json_text(gains_in_words(outcomes)), "}"));
  print(str("Tuned ", tuned, " of ", outcomes.size(), " in ", std::round(elapsed()),
            " s: ", gains_in_words(outcomes),
            waiting == 0 ? ". Next: " : ". The budget ran out; run this again to go on, or next: ",
            options_.next_command));
}

}  // namespace stride0
