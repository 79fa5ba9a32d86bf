// Functions whose cost could be out of proportion to their work. Each is timed beside a baseline,
// and its counter is its time over the baseline's.
#include <cliffs.h>
#include <many.h>

#include <cstring>

#include "bench/contest.h"

namespace stride0 {
namespace {

using Entry = int (*)(const cliffs_options*, const DLTensor* const*);

std::string module_of(const std::string& name) {
  return str(STRIDE0_BENCH "/cliffs/", name, ".mlir");
}

void check(int status) {
  if (status != 0) throw std::runtime_error("a benchmark's call was refused");
}

/// Calls a function of one vector on the first `length` elements of its argument.
void call_on_length(Entry entry, const Call& call, int64_t length, int64_t step) {
  DLTensor argument = *call.harness().tensors()[0];
  DLTensor result = *call.harness().tensors()[1];
  int64_t extents[] = {length, (length + step - 1) / step};
  argument.shape = &extents[0];
  result.shape = &extents[1];
  check(entry(nullptr, std::array<const DLTensor*, 2>{&argument, &result}.data()));
}

void add_new_lengths(const std::string& name, Entry entry, int64_t step) {
  add_contest(name, [=](benchmark::State& state) {
    const Call call(module_of(name), "", "1100000");
    int64_t unseen = 1'000'000;
    contest(state, {{"a known length", [&] { call_on_length(entry, call, 1'000'000, step); }},
                    {"new_length", [&] { call_on_length(entry, call, ++unseen, step); }}});
  });
}

void add_against_a_copy(const std::string& name, Entry entry, const std::string& shapes,
                        bool in_place) {
  add_contest(name, [=](benchmark::State& state) {
    const Call call(module_of(name), "", shapes);
    const CallShapes arguments = parse_shapes(shapes);
    const size_t count = arguments.size();
    std::vector<const DLTensor*> tensors(call.harness().tensors(),
                                         call.harness().tensors() + count + 1);
    if (in_place) tensors.back() = tensors.front();
    const size_t bytes = Tensor(Element::F32, arguments[0].shape).bytes().size();
    std::vector<Contender> contenders = {{"a copy",
                                          [&] {
                                            std::memcpy(call.data(count), call.data(0), bytes);
                                            benchmark::ClobberMemory();
                                          }},
                                         {"call", [&] { check(entry(nullptr, tensors.data())); }}};
    // A position is part of a plan, and a generating model never has the same one twice.
    if (arguments.back().values)
      contenders.push_back({"new_position", [&, turn = 0]() mutable {
                              *static_cast<int32_t*>(call.data(count - 1)) = ++turn % 2000;
                              check(entry(nullptr, tensors.data()));
                            }});
    contest(state, contenders);
  });
}

void alternating_shapes(benchmark::State& state) {
  constexpr int count = 32;
  std::vector<std::unique_ptr<Call>> calls;
  calls.reserve(count);
  for (int i = 0; i < count; ++i)
    calls.push_back(std::make_unique<Call>(module_of("reverse"), "", str(64 + i)));
  const auto run = [&](int which) {
    check(cliffs_reverse_call(nullptr, calls[which]->harness().tensors()));
  };
  int turn = 0;
  contest(state,
          {{"one shape", [&] { run(count / 2); }}, {"32_shapes", [&] { run(++turn % count); }}});
}

/// Each of the many functions adds 1 to each of its arguments. All do 200 arguments' work.
void many_arguments(benchmark::State& state) {
  const auto shapes = [](int count) { return join(std::vector<std::string>(count, "64"), ","); };
  const Call few(STRIDE0_MANY, "of_8", shapes(8));
  const Call many(STRIDE0_MANY, "of_200", shapes(200));
  contest(state,
          {{"25 calls with 8",
            [&] {
              for (int i = 0; i < 25; ++i) check(many_of_8_call(nullptr, few.harness().tensors()));
            }},
           {"one_with_200", [&] { check(many_of_200_call(nullptr, many.harness().tensors())); }}});
}

}  // namespace
}  // namespace stride0

int main(int argc, char** argv) {
  using namespace stride0;
  add_new_lengths("reverse", cliffs_reverse_call, 1);
  add_new_lengths("every_other", cliffs_every_other_call, 2);
  add_against_a_copy("cache_update", cliffs_cache_update_call, "12x2048x64,12x1x64,=7", true);
  add_against_a_copy("set_column", cliffs_set_column_call, "5000x4000", true);
  add_against_a_copy("appends", cliffs_appends_call, "1000x1000", false);
  add_against_a_copy("small_updates", cliffs_small_updates_call, "512x512,2x2,=7", false);
  add_contest("alternating_shapes", alternating_shapes);
  add_contest("many_arguments", many_arguments);
  return run_contests(argc, argv);
}
