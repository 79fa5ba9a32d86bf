#include "cli/bench.h"

#include <llvm/Support/FormatVariadic.h>
#include <llvm/Support/JSON.h>

#include <iostream>

#include "autotune/measure/harness.h"
#include "autotune/problems/trial_calls.h"
#include "cli/inputs.h"
#include "generators/executable.h"
#include "graph/reference/reference.h"
#include "support/error.h"

namespace stride0 {

void bench_command(const Arguments& arguments) {
  auto [imported, build] = plan_single(arguments);
  auto& [file, label, graph, calls, recorded] = imported;
  if (calls.empty()) calls = likeliest_calls(build);
  if (calls.empty())
    refuse(build.program.location.say(
        "cannot make up shapes for which it runs a kernel; give some with --shapes"));
  Executable executable(std::move(build));
  const stride0_function& function = executable.function();
  for (const CallShapes& shapes : calls) {
    Harness harness(function, shapes);
    std::vector<const Variant*> used = executable.prepare(harness.tensors());
    // A region's last block may be smaller, and is planned apart.
    used.erase(std::ranges::unique(used).begin(), used.end());
    const std::string schedules =
        join(used, "; ", [](const Variant* variant) { return variant->schedule.text(); });
    harness.run_on_poison(function);
    const std::vector<Sample> samples = reference_samples(graph, function, shapes);
    if (samples.empty() && harness.written_bytes() > 0)
      std::cerr << "note: " << to_string(shapes)
                << " is too much work for the reference evaluator, so its values are not checked\n";
    if (const std::string difference = harness.compare(samples, is_exact(graph));
        !difference.empty())
      throw std::logic_error("the kernel disagrees with the reference evaluator: " + difference);
    const double ns = median(harness.time({&function}, 21)[0]);
    const double limit = harness.limit();
    if (arguments.json) {
      llvm::json::Object line{{"shapes", to_string(shapes)},
                              {"ns", ns},
                              {"limit_ns", limit},
                              {"bytes", harness.bytes()},
                              {"schedules", schedules}};
      std::cout << llvm::formatv("{0}\n", llvm::json::Value(std::move(line))).str();
    } else {
      std::cout << to_string(shapes) << ": " << duration_text(ns)
                << str(std::fixed, std::setprecision(1), ", ",
                       static_cast<double>(harness.bytes()) / ns, " GB/s")
                << " (only moving the bytes: " << duration_text(limit) << ") with '" << schedules
                << "'\n";
    }
  }
}

}  // namespace stride0
