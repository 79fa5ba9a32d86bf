// Chooses which variants of each kernel a function gets.
#pragma once

#include "program/calls/sample_shapes.h"
#include "schedules/winners.h"

namespace stride0 {

/// One loop nest of a call.
struct Nest {
  int kernel;
  Pattern pattern;
  runtime::SizeClass size_class;
  int64_t bytes;
  double ns;  // a rough guess
  int stage;
};
/// Refuses shapes that fail the function's checks.
std::vector<Nest> nests_of(const stride0_function& function, const CallShapes& shapes, bool gpu);
std::vector<Nest> nests_of(const OwnedPlan& plan, bool gpu);
double guessed_ns(const std::vector<Nest>& nests);

struct LikelyPattern {
  int kernel;
  Pattern pattern;
  bool static_inner;
  bool trivial;  // only calls of a few elements have it
  Sampler::Bindings bindings;
  CallShapes example;
  bool is_listed = true;  // else its example may be too large to run
};

struct BuildOptions {
  std::vector<Target> targets;
  Winners winners;
  std::vector<CallShapes> shapes;  // calls to specialise for, beside the likely ones
  int most_variants = 24;          // specialised ones; the likeliest call's may exceed it
  std::string schedule;            // used wherever it suits, in place of all others
  bool schedule_suited = false;    // set by plan_build
};

struct Build {
  Program program;
  std::vector<LikelyPattern> patterns;         // those that got a variant, for the first target
  std::vector<std::vector<Variant>> variants;  // for each kernel, in the order of dispatch
  Device device;
};

/// What files call a function, from its program without knobs.
std::string function_id(const Program& untuned);
/// With its id, and with the knobs that have won for the whole function, if any have.
Program lower_as_tuned(const Graph& graph, BuildOptions& options);

Build plan_build(Program program, BuildOptions& options);

/// The family's own choice with the text's knobs changed; none if that does not suit the problem.
std::optional<Schedule> forced_schedule(const Problem& problem, std::string_view text);

}  // namespace stride0
