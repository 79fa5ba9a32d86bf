#include "cli/inputs.h"
#include "cli/npy.h"
#include "generators/executable.h"
#include "graph/reference.h"
#include "support/error.h"
#include "support/limits.h"

namespace stride0 {
namespace {

std::vector<Tensor> read_inputs(const std::vector<std::string>& files, const Program& program) {
  const std::vector<TensorType>& expected = program.signature.arguments;
  if (files.size() != expected.size())
    refuse(program.location.say(
        str("it takes ", counted(expected.size(), "input"), " (",
            join(expected, ", ", [](const TensorType& type) { return to_string(type); }),
            "), but got ", files.size())));
  std::vector<Tensor> inputs;
  for (size_t i = 0; i < files.size(); ++i) {
    const Tensor& input =
        inputs.emplace_back(parse_npy(read_file(files[i], limits::tensor_bytes), files[i]));
    const bool rank_differs =
        input.shape().size() != expected[i].extents.value_or(input.shape()).size();
    if (input.element() != expected[i].element || rank_differs)
      refuse(program.location.say(str("argument ", i, " is ", to_string(expected[i]), ", but ",
                                      files[i], " holds ",
                                      to_string(TensorType{input.element(), input.shape()}))));
  }
  return inputs;
}

}  // namespace

void run_command(const Arguments& arguments) {
  auto [function, build] = plan_single(arguments);
  const std::vector<Tensor> inputs = read_inputs(arguments.files, build.program);
  Executable executable(std::move(build));
  std::vector<Tensor> results;
  if (arguments.reference) {
    const size_t count = result_shapes(executable.function(), TensorList(inputs)).size();
    Reference reference(function.graph, inputs);
    while (results.size() < count)
      results.push_back(reference.result(static_cast<int>(results.size())));
  } else {
    results = executable.run(inputs);
  }
  const TemporaryFolder staged(arguments.output);
  for (size_t i = 0; i < results.size(); ++i)
    write_file(staged.path() / str("out", i, ".npy"),
               npy_header(results[i]).append(results[i].bytes().data(), results[i].bytes().size()));
  staged.publish(arguments.output);
}

}  // namespace stride0
