#include "autotune/report/progress.h"

#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <iostream>
#include <utility>

#include "support/text.h"

namespace stride0 {
namespace {

/// A bundle's runner has only the C++ library, so it cannot use LLVM's JSON.
std::string json_text(std::string text) {
  std::ranges::replace_if(text, [](unsigned char c) { return c < ' '; }, ' ');
  return str(std::quoted(text));
}

std::string json_start(std::string_view event, const ProblemOutcome& o, const std::string& shapes) {
  return str(R"({"event": ")", event, R"(", "function": )", json_text(o.label), R"(, "lines": )",
             json_text(o.lines), R"(, "kernel": )", json_text(o.key.kernel), R"(, "pattern": )",
             json_text(o.key.pattern), R"(, "size": )", json_text(o.key.size_class),
             R"(, "shapes": )", json_text(shapes));
}

std::string json_fields(const Change& change) {
  return str(R"("ns": )", change.tuned_ns, R"(, "untuned_ns": )", change.untuned_ns,
             R"(, "faster": )", std::boolalpha, change.is_faster());
}

std::string json_fields(const CallOutcome& call) {
  return str(R"("schedule": )", json_text(call.schedule), ", ", json_fields(Change(call)),
             R"(, "whole_class": )", std::boolalpha, !call.is_niche);
}

std::string json_object(const FunctionOutcome& whole) {
  return str(R"({"function": )", json_text(whole.label), R"(, "shapes": )", json_text(whole.shapes),
             ", ", json_fields(whole), R"(, "busy": )", std::boolalpha, whole.was_busy, "}");
}

std::string change_in_words(const Change& change) {
  return change.is_faster()
             ? str(duration_text(change.untuned_ns), " -> ", duration_text(change.tuned_ns))
             : str("no change from ", duration_text(change.untuned_ns));
}

std::string change_in_words(const CallOutcome& call) {
  return str(change_in_words(Change(call)), " with '", call.schedule, "'",
             call.is_niche ? ", only at these sizes" : "");
}

}  // namespace

std::string abridged(const std::string& all) {
  constexpr size_t longest = 40;
  // The JAX front passes sizes as empty arrays, which the user has never seen.
  std::vector<std::string> parts = split(all, ',');
  std::erase_if(parts, [&](const std::string& part) {
    return part.starts_with("0x") && !all.starts_with("0x");
  });
  const std::string shapes = join(parts, ",");
  return shapes.size() <= longest
             ? shapes
             : shapes.substr(0, std::min(shapes.rfind(',', longest), longest)) + ",...";
}

std::string share_text(double share) {
  return share < 0.005 ? "<1%" : str(std::lround(100 * share), "%");
}

std::string gains_in_words(const std::vector<FunctionOutcome>& outcomes) {
  std::vector<std::pair<double, std::string>> gains;
  for (const FunctionOutcome& whole : outcomes)
    if (whole.is_faster())
      gains.emplace_back(whole.gain(), str(whole.label, " ", abridged(whole.shapes)));
  const auto busy = std::ranges::count(outcomes, true, &FunctionOutcome::was_busy);
  const std::string excuse =
      str("the machine was too busy to confirm a gain",
          std::cmp_less(busy, outcomes.size()) ? " for " + counted(busy, "call") : "");
  if (gains.empty())
    return busy > 0 ? excuse + ", so no winner was stored"
                    : "nothing got faster than it is untuned";
  const auto [least, most] = std::ranges::minmax(gains);
  std::string text = str(most.second, " got ", times_text(most.first), " faster");
  if (gains.size() > 1)
    text += str(", and ", counted(gains.size() - 1, "more call"), " by at least ",
                times_text(least.first));
  return busy > 0 ? str(text, "; ", excuse) : text;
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

void Progress::measured(const ProblemOutcome& problem, const Record& record,
                        const std::string& detail) {
  ++measured_;
  if (options_.json) {
    print(str(json_start("candidate", problem, record.shapes), R"(, "schedule": )",
              json_text(record.schedule), R"(, "outcome": )", json_text(record.outcome),
              R"(, "detail": )", json_text(detail), R"(, "ns": )", record.ns, R"(, "untuned_ns": )",
              record.untuned_ns, R"(, "seconds_left": )", seconds_left(), "}"));
    return;
  }
  if (record.outcome != "ok" && record.outcome != "busy" && record.outcome != "unused")
    print(str("  ", problem.lines, ": ", record.schedule, ": ", record.outcome, ": ", detail));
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
    print(str(json_start("result", o, o.shapes), ", ",
              json_fields(o.calls.empty() ? CallOutcome{} : o.calls[0]), R"(, "failure": )",
              json_text(o.failure), R"(, "limit_ns": )", o.whole.limit.ns, R"(, "bytes": )",
              o.whole.limit.bytes, R"(, "work": )", json_text(o.work), R"(, "share": )", o.share,
              R"(, "whole": )", json_object(o.whole), R"(, "measured": )", o.ratios.size(),
              R"(, "resumed": )", o.resumed, R"(, "candidates": )", o.candidates, R"(, "calls": [)",
              calls, "]}"));
    return;
  }
  if (o.calls.empty())
    return print(str(o.label, " ", abridged(o.shapes), ": not tuned: ", o.failure));
  if (o.share < 0.02 && std::ranges::none_of(o.calls, &Change::is_faster)) return;
  print(str(o.lines.empty() ? o.label : o.lines, " (", o.work, "), ",
            o.key.pattern == whole_function ? "for " : share_text(o.share) + " of ", o.label, " ",
            abridged(o.shapes), ": ", change_in_words(o.calls[0]), "; ",
            o.ratios.size() + o.resumed + 1, " of ", o.candidates, " candidates",
            o.resumed == 0 ? "" : str(", ", o.resumed, " resumed")));
  for (const CallOutcome& call : std::span(o.calls).subspan(1))
    print(str("  at ", abridged(call.shapes), ": ", change_in_words(call)));
}

void Progress::summarise(const Outcomes& outcomes) const {
  const auto tuned = std::ranges::count_if(
      outcomes.problems, [](const ProblemOutcome& o) { return !o.calls.empty(); });
  const auto waiting = std::ranges::count_if(outcomes.problems, &ProblemOutcome::is_waiting);
  if (options_.json)
    return print(str(R"({"event": "done", "tuned": )", tuned, R"(, "waiting": )", waiting,
                     R"(, "seconds": )", elapsed(), R"(, "summary": )",
                     json_text(gains_in_words(outcomes.functions)), R"(, "functions": [)",
                     join(outcomes.functions, ", ", json_object), "]}"));
  print(str("In ", std::round(elapsed()), " s, ", gains_in_words(outcomes.functions),
            waiting == 0 ? ". Next: " : ". The budget ran out; run this again to go on, or next: ",
            options_.next_command));
}

}  // namespace stride0
