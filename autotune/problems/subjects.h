// The problems that functions pose, and their candidates compiled on demand.
#pragma once

#include "autotune/problems/candidate_source.h"
#include "autotune/problems/workshop.h"
#include "program/calls/recorded_calls.h"

namespace stride0 {

class Subjects final : public CandidateSource {
 public:
  /// It tunes for a machine with so many threads.
  explicit Subjects(Target target, std::vector<Processor> processors = {},
                    int threads = runtime::machine().threads);

  /// Each of the `given` calls counts alike, and a recorded one by its time. Without either kind,
  /// it makes calls up.
  void add(const std::string& label, const Graph& graph, const std::vector<CallShapes>& given,
           const std::vector<RecordedCall>& recorded = {});
  /// One for each function that has a choice of stages.
  std::vector<TuningProblem> function_problems();
  /// The same with these candidates: the function as each of the processors would run it.
  TuningProblem processor_problem(size_t subject, const std::vector<Record>& processors);
  /// Gives each function the stages that have won, and so perhaps other kernels.
  void follow(const Winners& winners);
  /// One for each kernel, pattern and size class.
  [[nodiscard]] std::vector<TuningProblem> problems() const;

  [[nodiscard]] const Target& target() const { return target_; }
  [[nodiscard]] const auto& functions() const { return functions_; }
  [[nodiscard]] Variant variant_of(const TuningProblem& problem, const Candidate& candidate) const;

  void add_candidates(TuningProblem& problem) override;
  void add_validation_shapes(TuningProblem& problem) override;
  void add_samples(TuningProblem& problem) override;
  const stride0_function& function(int index) override { return functions_[index]->function(); }
  stride0_variant candidate(const TuningProblem& problem, int index) override;
  void load(const std::vector<Need>& needs) override;

 private:
  struct Subject {
    std::string label;
    Graph graph;
    std::vector<CallShapes> given;
    std::vector<RecordedCall> recorded;
    std::string id;
    int function;
    int original;
    std::vector<CallShapes> made_up;
  };
  struct Weighed {
    const CallShapes& shapes;
    std::vector<Nest> nests;
    double count;  // as if it had been recorded
  };

  int add_function(size_t subject, Program program, std::vector<Processor> processors);
  void settle(Subject& subject, Program program);
  [[nodiscard]] std::vector<Weighed> calls_of(const Subject& subject) const;
  [[nodiscard]] TuningProblem problem_of(const Subject& subject, RecordKey key) const;
  [[nodiscard]] TuningProblem whole_problem_of(const Subject& subject) const;
  [[nodiscard]] const Kernel& kernel_of(const TuningProblem& problem) const;

  Target target_;
  std::vector<Processor> processors_;
  int threads_;
  std::vector<Subject> subjects_;
  std::vector<std::unique_ptr<Executable>> functions_;
  std::vector<size_t> owners_;  // the subject of each function
  double heaviest_recorded_ns_ = 1;
  std::map<std::pair<size_t, CallShapes>, std::vector<Sample>> samples_;
  // By function and call: those of the first problem that asked.
  std::map<std::pair<int, CallShapes>, std::vector<CallShapes>> validation_shapes_;
  std::vector<std::unique_ptr<Variant>> entered_;  // the candidates' entries point into these
  Workshop workshop_;
};

}  // namespace stride0
