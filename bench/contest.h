// What the benchmarks share: tensors for a module, and contenders that take turns.
#pragma once

#include <benchmark/benchmark.h>

#include <chrono>
#include <functional>

#include "autotune/measure/harness.h"
#include "importer/module.h"
#include "program/calls/tables.h"
#include "support/text.h"

namespace stride0 {

struct Contender {
  std::string name;
  std::function<void()> work;
};

/// Each iteration times a batch of every contender, so that the machine's noise hits all alike.
/// Reports the first one's time, and each other's median time over the first's.
inline void contest(benchmark::State& state, const std::vector<Contender>& contenders) {
  const auto seconds_each = [](const Contender& contender, int64_t calls) {
    const auto start = std::chrono::steady_clock::now();
    for (int64_t i = 0; i < calls; ++i) contender.work();
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count() /
           static_cast<double>(calls);
  };
  int64_t calls = 1;
  while (seconds_each(contenders[0], calls) * static_cast<double>(calls) < 1e-3) calls *= 2;
  std::vector<std::vector<double>> times(contenders.size());
  while (state.KeepRunning()) {
    for (size_t i = 0; i < contenders.size(); ++i) {
      seconds_each(contenders[i], calls / 4 + 4);  // a large cache takes a few calls to settle
      times[i].push_back(seconds_each(contenders[i], calls));
    }
    state.SetIterationTime(times[0].back());
  }
  state.SetLabel(str(contenders[0].name, " ", duration_text(median(times[0]) * 1e9)));
  for (size_t i = 1; i < contenders.size(); ++i) {
    std::ranges::transform(times[i], times[0], times[i].begin(), std::divides());
    // Contenders with one name are ways to do the same thing, and the best counts.
    const auto counter = state.counters.emplace(contenders[i].name, median(times[i])).first;
    counter->second.value = std::min(counter->second.value, median(times[i]));
  }
}

template <typename Body>
void add_contest(const std::string& name, const Body& body) {
  // NOLINTNEXTLINE(clang-analyzer-cplusplus.NewDeleteLeaks): the library owns it
  benchmark::RegisterBenchmark(name.c_str(), body)
      ->UseManualTime()
      ->Iterations(21)
      ->Unit(benchmark::kMicrosecond);
}

/// The arguments and results of one call of a module's function.
class Call {
 public:
  Call(const std::string& module, const std::string& function, const std::string& shapes)
      : program_(lower(Module::read(module).import(function))),
        tables_(program_),
        harness_(tables_.function(), parse_shapes(shapes)) {}

  template <typename... Tensors>
  Contender of(std::string name, int (*function)(Tensors...)) const {
    return {std::move(name), [function, tensors = harness_.tensors()] {
              [&]<size_t... Index>(std::index_sequence<Index...>) {
                if (function(tensors[Index]...) != 0)
                  throw std::runtime_error("a benchmark's call was refused");
              }(std::index_sequence_for<Tensors...>());
            }};
  }
  [[nodiscard]] const Harness& harness() const { return harness_; }
  [[nodiscard]] void* data(int tensor) const { return harness_.tensors()[tensor]->data; }

 private:
  Program program_;
  Tables tables_;
  Harness harness_;
};

inline int run_contests(int argc, char** argv) {
  benchmark::Initialize(&argc, argv);
  return benchmark::RunSpecifiedBenchmarks() > 0 ? 0 : 1;
}

}  // namespace stride0
