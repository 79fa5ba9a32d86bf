// A copy of a function with some candidates in it, which can time its own parts.
#pragma once

#include <set>

#include "autotune/problems/candidate_source.h"

namespace stride0 {

struct Choice {
  int problem;
  int candidate;
  ByteRange bytes;  // if it is for only a part of its size class
  friend auto operator<=>(const Choice&, const Choice&) = default;
};

/// A function, and the candidates that go before its untuned variants, as winners do in a library.
struct Contender {
  int function;
  std::vector<Choice> choices;
  friend auto operator<=>(const Contender&, const Contender&) = default;
};

/// A kernel and a size class. Its time is that of every region in which it runs.
using Part = std::pair<int, int>;
Part part_of(const TuningProblem& problem, int function);

class Rig : public stride0_function {
 public:
  /// Adds the variants that the call needs. It cannot run until they have their code.
  Rig(std::span<const TuningProblem> problems, CandidateSource& source, const Contender& contender,
      const DLTensor* const* tensors, std::vector<CandidateSource::Need>& needs);
  Rig(const Rig&) = delete;
  Rig& operator=(const Rig&) = delete;
  ~Rig() = default;

  [[nodiscard]] bool uses(const Choice& choice) const { return used_.contains(choice); }
  /// Whether the time of one could change with the schedule of the other.
  [[nodiscard]] bool are_tied(Part a, Part b) const { return ties_.contains({a, b}); }
  /// A guess of how much of its regions' time is the part's own.
  [[nodiscard]] double own_share(Part part) const;

  void start_timing_parts();
  /// Since the last time that they were cleared.
  [[nodiscard]] double ns_of(Part part) const { return static_cast<double>(ns_[place_of(part)]); }
  void clear_times() { std::ranges::fill(ns_, 0); }

 private:
  static size_t place_of(Part part);

  std::vector<stride0_kernel> kernels_;
  std::vector<std::vector<stride0_variant>> variants_;
  std::set<Choice> used_;
  std::set<std::pair<Part, Part>> ties_;
  std::map<Part, std::pair<double, double>> guessed_ns_;  // its own, and its regions'
  mutable std::vector<int64_t> ns_;
};

}  // namespace stride0
