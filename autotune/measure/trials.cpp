#include "autotune/measure/trials.h"

#include <algorithm>

#include "autotune/measure/cores.h"
#include "support/error.h"

namespace stride0 {
namespace {

/// The tensors of other calls are freed once they hold this much.
constexpr int64_t most_held_bytes = 400 << 20;

std::string text_of(const Contender& contender) {
  return str(contender.function, " ", contender.choices.size(), " ",
             join(contender.choices, " ", [](const Choice& own) {
               return str(own.problem, " ", own.candidate, " ", own.bytes.least, " ",
                          own.bytes.most);
             }));
}

std::vector<Contender> contenders_in(std::istream& in) {
  std::vector<Contender> contenders;
  size_t count = 0;
  for (int function = 0; in >> function >> count;)
    for (Choice& own :
         contenders.emplace_back(Contender{function, std::vector<Choice>(count)}).choices)
      in >> own.problem >> own.candidate >> own.bytes.least >> own.bytes.most;
  return contenders;
}

}  // namespace

Trials::Trials(std::span<const TuningProblem> problems, CandidateSource& source,
               double seconds_for_each)
    : problems_(problems),
      source_(source),
      seconds_(seconds_for_each),
      worker_([this](const std::string& request) { return answer(request); }) {}

void Trials::cut_off_in(double seconds) {
  cut_off_ =
      Clock::now() + std::chrono::milliseconds(static_cast<int64_t>(std::min(seconds, 1e9) * 1000));
}

Bench& Trials::bench_for(const TrialCall& call) {
  const std::pair key(call.function, call.shapes);
  if (benches_.contains(key)) return *benches_[key];
  int64_t held = 0;
  for (const auto& [other, bench] : benches_) held += bench->harness().held_bytes();
  if (held > most_held_bytes) benches_.clear();
  const auto sampled = std::ranges::find_if(problems_, [&](const TuningProblem& problem) {
    return !problem.samples.empty() && problem.calls[0].is_the_same_as(call);
  });
  return *(benches_[key] = std::make_unique<Bench>(
               problems_, source_, call, sampled != problems_.end() ? &*sampled : nullptr));
}

/// Other work on the host hardly slows a GPU.
bool Trials::is_busy(const TrialCall& call, bool looks_again) {
  if (source_.function(call.function).device != nullptr) return false;
  if (looks_again || Clock::now() - last_look_ > std::chrono::milliseconds(500)) {
    is_busy_ = is_machine_busy();
    last_look_ = Clock::now();
  }
  return is_busy_;
}

std::string Trials::answer(const std::string& request) try {
  std::istringstream in(request);
  std::string job;
  CallOf place{};
  int rounds = 0;
  in >> job >> place.problem >> place.call >> rounds;
  const std::vector<Contender> contenders = contenders_in(in);
  const TrialCall& call = problems_[place.problem].calls[place.call];
  Bench& bench = bench_for(call);
  if (job == "limit") return str(bench.harness().limit(), " ", bench.harness().bytes());
  const bool was_busy = job == "race" && is_busy(call, true);
  const Timings timings =
      job == "race" ? bench.race(contenders, rounds) : bench.compare(contenders[0].choices, rounds);
  return str("ok ", is_busy(call, job == "race") || was_busy, " ", timings.call_ns, " ",
             join(timings.each, " ", [](const Timing& own) {
               return str(own.untuned_ns, " ", own.own_ns, " ", own.comparison.ratio, " ",
                          own.comparison.noise, " ", own.is_used);
             }));
} catch (const WrongResults& error) {
  return str("wrong ", error.what());
}

Worker::Reply Trials::ask(std::string_view job, CallOf call,
                          const std::vector<Contender>& contenders, int rounds) {
  const double left = std::chrono::duration<double>(cut_off_ - Clock::now()).count();
  const double seconds = seconds_ * std::max(static_cast<double>(contenders.size()) / 2, 1.0);
  if (left <= 0) return {"late"};
  Worker::Reply reply = worker_.ask(
      str(job, " ", call.problem, " ", call.call, " ", rounds, " ", join(contenders, " ", text_of)),
      std::min(seconds, left));
  if (reply.outcome == "timeout" && left < seconds) reply.outcome = "late";
  return reply;
}

Trials::Result Trials::result_of(const Worker::Reply& reply) {
  if (reply.outcome != "ok") return {{}, reply.outcome, reply.text};
  std::istringstream in(reply.text);
  Result result;
  in >> result.outcome;
  if (!result.is_ok()) return {{}, result.outcome, reply.text.substr(result.outcome.size() + 1)};
  in >> result.was_busy >> result.call_ns;
  for (Timing own; in >> own.untuned_ns >> own.own_ns >> own.comparison.ratio >>
                   own.comparison.noise >> own.is_used;)
    result.each.push_back(own);
  return result;
}

Trials::Result Trials::race(CallOf call, const std::vector<Contender>& contenders, int rounds) {
  return result_of(ask("race", call, contenders, rounds));
}

Trials::Result Trials::compare(CallOf call, const std::vector<Choice>& choices, int rounds) {
  return result_of(ask("compare", call, {{0, choices}}, rounds));
}

Trials::Limit Trials::limit(CallOf call) {
  Limit limit;
  if (const Worker::Reply reply = ask("limit", call, {}, 0); reply.outcome == "ok")
    std::istringstream(reply.text) >> limit.ns >> limit.bytes;
  return limit;
}

}  // namespace stride0
