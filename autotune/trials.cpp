#include "autotune/trials.h"

#include <iterator>
#include <map>

#include "runtime/machine.h"
#include "support/error.h"

namespace stride0 {
namespace {

/// A copy of a function whose variants can be changed.
struct Rigged {
  stride0_function function;
  std::vector<stride0_kernel> kernels;
  std::vector<std::vector<stride0_variant>> variants;
  bool uses_candidate = false;
  std::string fault;
};

constexpr int general = -1;

}  // namespace

class Trials::Bench {
 public:
  Bench(const TuningProblem& problem, CandidateSource& source)
      : problem_(problem), source_(source), harness_(source.function(problem), problem.shapes) {
    // The samples tie the general variant to the reference; its digest then covers every element.
    digest_ = harness_.run_on_poison(rig(general)->function);
    if (const std::string difference = harness_.compare(problem.samples, problem.exact);
        !difference.empty())
      throw std::logic_error("the general variant disagrees with the reference evaluator: " +
                             difference);
  }

  std::string run(const std::vector<int>& candidates, int rounds) {
    std::vector<const stride0_function*> functions;
    for (const int candidate : candidates) {
      const Rigged& rigged = checked(candidate);
      if (!rigged.fault.empty()) return rigged.fault;
      functions.push_back(&rigged.function);
    }
    return "ok " + join(harness_.time(functions, rounds), " ",
                        [](const std::vector<double>& times) { return join(times, " "); });
  }

  std::string limit() { return str(harness_.limit(), " ", harness_.bytes()); }

 private:
  /// The tuned kernel gets only the candidate and the general variant.
  std::unique_ptr<Rigged> rig(int candidate) {
    auto rigged = std::make_unique<Rigged>(Rigged{source_.function(problem_)});
    stride0_function& function = rigged->function;
    rigged->kernels.assign(function.kernels, function.kernels + function.kernel_count);
    for (stride0_kernel& kernel : rigged->kernels) {
      auto& variants =
          rigged->variants.emplace_back(kernel.variants, kernel.variants + kernel.variant_count);
      const bool tuned = &kernel == &rigged->kernels[problem_.kernel];
      if (tuned) variants.erase(variants.begin(), variants.end() - 1);
      if (tuned && candidate != general)
        variants.insert(variants.begin(), source_.candidate(problem_, candidate));
      kernel.variants = variants.data();
      kernel.variant_count = static_cast<int>(variants.size());
    }
    function.kernels = rigged->kernels.data();
    function.serial = next_serial();

    const OwnedPlan plan(function, harness_.tensors(), runtime::Goal::Launch,
                         runtime::machine().threads);
    for (const runtime::Step* step : plan.launched_steps()) {
      std::vector<stride0_variant>& variants = rigged->variants[step->kernel_index];
      const auto index = static_cast<int>(step->variant - variants.data());
      const bool tuned = step->kernel_index == problem_.kernel;
      if (tuned && index == 0 && candidate != general) {
        rigged->uses_candidate = true;
      } else {
        const int usual_count =
            source_.function(problem_).kernels[step->kernel_index].variant_count;
        source_.load(problem_, step->kernel_index, tuned ? usual_count - 1 : index,
                     variants[index]);
      }
    }
    return rigged;
  }

  const Rigged& checked(int candidate) {
    std::unique_ptr<Rigged>& rigged = rigged_[candidate];
    if (rigged) return *rigged;
    rigged = rig(candidate);
    // The untuned choice is the yardstick, even where it leaves the call to the general variant.
    if (!rigged->uses_candidate && candidate != 0) {
      rigged->fault = "unused it does not suit these shapes";
    } else if (harness_.run_on_poison(rigged->function) != digest_) {
      const std::string difference = harness_.compare(problem_.samples, problem_.exact);
      rigged->fault =
          "wrong " +
          (difference.empty() ? "its results differ from the general variant's" : difference);
    }
    return *rigged;
  }

  const TuningProblem& problem_;
  CandidateSource& source_;
  Harness harness_;
  std::uint64_t digest_ = 0;
  std::map<int, std::unique_ptr<Rigged>> rigged_;
};

Trials::Trials(const TuningProblem& problem, CandidateSource& source, double seconds_for_each)
    : problem_(problem),
      source_(source),
      seconds_(seconds_for_each),
      worker_([this](const std::string& request) { return answer(request); }) {}

Trials::~Trials() = default;

std::string Trials::answer(const std::string& request) {
  if (!bench_) bench_ = std::make_unique<Bench>(problem_, source_);
  if (request == "limit") return bench_->limit();
  std::istringstream in(request);
  int rounds = 0;
  in >> rounds;
  return bench_->run({std::istream_iterator<int>(in), {}}, rounds);
}

Trials::Result Trials::run(const std::vector<int>& candidates, int rounds) {
  const Worker::Reply reply = worker_.ask(str(rounds, " ", join(candidates, " ")),
                                          seconds_ * static_cast<double>(candidates.size()) / 2);
  if (reply.outcome != "ok") return {reply.outcome, reply.text, {}};
  std::istringstream in(reply.text);
  Result result;
  in >> result.outcome;
  if (result.outcome != "ok")
    return {result.outcome, reply.text.substr(result.outcome.size() + 1), {}};
  result.times.assign(candidates.size(), std::vector<double>(rounds));
  for (std::vector<double>& times : result.times)
    for (double& time : times) in >> time;
  return result;
}

Trials::Limit Trials::limit() {
  Limit limit;
  const Worker::Reply reply = worker_.ask("limit", seconds_);
  if (reply.outcome == "ok") std::istringstream(reply.text) >> limit.ns >> limit.bytes;
  return limit;
}

}  // namespace stride0
