// What it costs not to know shapes until the call.
#include <dynamic.h>

#include <cstring>

#include "bench/contest.h"

namespace stride0 {
namespace {

constexpr const char* module = STRIDE0_BENCH "/dynamic.mlir";

void add_expansions(const char* size, int64_t rows) {
  add_contest(str("expands/", size), [=](benchmark::State& state) {
    const Call call(module, "unannotated", str("=", rows, ",1x1024"));
    contest(state,
            {call.of("unannotated", dynamic_unannotated), call.of("annotated", dynamic_annotated)});
  });
  add_contest(str("does_not_expand/", size), [=](benchmark::State& state) {
    const Call call(module, "unannotated", str("=", rows, ",", rows, "x1024"));
    contest(state, {call.of("unannotated", dynamic_unannotated),
                    {"memcpy", [&] {
                       std::memcpy(call.data(2), call.data(1), rows * 4096);
                       benchmark::ClobberMemory();
                     }}});
  });
}

using Binary = int (*)(const DLTensor*, const DLTensor*, const DLTensor*);

void add_sums(const char* size, int64_t rows, int64_t columns,
              const std::array<Binary, 5>& static_forms) {
  const std::string full = str(rows, "x", columns);
  const std::string row = str("1x", columns);
  const std::string column = str(rows, "x1");
  const std::pair<const char*, std::string> patterns[] = {{"row", str(full, ",", row)},
                                                          {"column", str(full, ",", column)},
                                                          {"outer", str(column, ",", row)},
                                                          {"scalar", str(full, ",1x1")},
                                                          {"equal", str(full, ",", full)}};
  for (size_t i = 0; i < static_forms.size(); ++i) {
    add_contest(str("add_", patterns[i].first, "/", size),
                [shapes = patterns[i].second, fixed = static_forms[i]](benchmark::State& state) {
                  const Call call(module, "add", shapes);
                  contest(state, {call.of("dynamic", dynamic_add), call.of("static", fixed)});
                });
  }
}

}  // namespace
}  // namespace stride0

int main(int argc, char** argv) {
  using namespace stride0;
  add_expansions("cache", 64);
  add_expansions("memory", 32768);
  add_sums("cache", 64, 768,
           {dynamic_row_cache, dynamic_column_cache, dynamic_outer_cache, dynamic_scalar_cache,
            dynamic_equal_cache});
  add_sums("memory", 16384, 2048,
           {dynamic_row_memory, dynamic_column_memory, dynamic_outer_memory, dynamic_scalar_memory,
            dynamic_equal_memory});
  add_contest("small_call", [](benchmark::State& state) {
    const Call call(module, "add_row", "8x64,64");
    contest(state, {call.of("8x64 + 64", dynamic_add_row)});
  });
  return run_contests(argc, argv);
}
