#include "cli/run.h"

#include "cli/inputs.h"
#include "cli/npy.h"
#include "generators/executable.h"
#include "graph/reference/reference.h"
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
    const Tensor& input = inputs.emplace_back(
        parse_npy(read_file(files[i], limits::tensor_bytes), files[i], expected[i].element));
    const bool rank_differs =
        input.shape().size() != expected[i].extents.value_or(input.shape()).size();
    if (input.element() != expected[i].element || rank_differs)
      refuse(program.location.say(str("argument ", i, " is ", to_string(expected[i]), ", but ",
                                      files[i], " holds ",
                                      to_string(TensorType{input.element(), input.shape()}))));
  }
  return inputs;
}

CallShapes call_of(const std::vector<Tensor>& inputs, const Program& program) {
  CallShapes call;
  for (const Tensor& input : inputs) {
    const bool gives_extents = program.gives_extents[call.size()];
    ArgumentShape& argument = call.emplace_back(ArgumentShape{input.shape()});
    if (gives_extents) argument.values.emplace();
    for (int64_t i = 0; gives_extents && i < input.count(); ++i)
      argument.values->push_back(decode_integer(input.element(), input.at(i).real));
  }
  return call;
}

}  // namespace

void run_command(const Arguments& arguments) {
  BuildOptions options = build_options(arguments);
  const Imported function = std::move(import_functions(arguments, false)[0]);
  Program program = lower_as_tuned(function.graph, options);
  const std::vector<Tensor> inputs = read_inputs(arguments.files, program);
  if (!options.schedule.empty()) options.shapes = {call_of(inputs, program)};
  Executable executable(plan_build(std::move(program), options));
  print_notes(options);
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
