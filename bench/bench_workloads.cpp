// The workloads from C, tuned and untuned, beside a loop that only moves as many bytes.
#include <tuned.h>
#include <untuned.h>

#include "autotune/measure/limit.h"
#include "bench/contest.h"

namespace stride0 {
namespace {

template <typename Function>
void add_workload(const std::string& path, Function tuned, Function untuned, const char* size,
                  const std::string& shapes) {
  add_contest(str(path, "/", size), [=](benchmark::State& state) {
    const Call call(str(STRIDE0_BENCH "/", path, ".mlir"), "", shapes);
    const Harness& harness = call.harness();
    const StreamingLoop loop(harness.bytes() - harness.written_bytes(), harness.written_bytes());
    std::vector<Contender> contenders = {call.of("untuned", untuned), call.of("tuned", tuned)};
    for (const StreamingLoop::Manner manner : StreamingLoop::manners)
      contenders.push_back({"limit", [&, manner] { loop.run(manner); }});
    contest(state, contenders);
  });
}

}  // namespace
}  // namespace stride0

int main(int argc, char** argv) {
#define STRIDE0_WORKLOAD(suite, name, cached, memory, odd)                                 \
  stride0::add_workload(#suite "/" #name, tuned_##name, untuned_##name, "cache", cached);  \
  stride0::add_workload(#suite "/" #name, tuned_##name, untuned_##name, "memory", memory); \
  stride0::add_workload(#suite "/" #name, tuned_##name, untuned_##name, "odd", odd);
#include "workload_list.inc"
  return stride0::run_contests(argc, argv);
}
