#include "generators/c_tables.h"

#include <set>

#include "generators/codegen.h"
#include "support/text.h"

namespace stride0 {
namespace {

std::string c_string(std::string_view text) {
  std::ostringstream out;
  for (const unsigned char c : text) {
    // A question mark could start a trigraph.
    if (c < ' ' || c > '~' || c == '"' || c == '\\' || c == '?') {
      out << '\\' << std::oct << std::setw(3) << std::setfill('0') << int{c};
    } else {
      out << c;
    }
  }
  return str('"', out.str(), '"');
}

std::string c_integer(int64_t value) { return value == INT64_MIN ? "INT64_MIN" : str(value); }

std::string braces(std::initializer_list<int64_t> values) {
  return str("{", join(values, ", ", c_integer), "}");
}

/// C has no empty arrays, so each ends with a zero.
template <typename Range, typename Describe>
std::string c_array(std::string_view type, std::string_view name, const Range& items,
                    Describe describe) {
  std::string text = str("static ", type, " ", name, "[] = {\n");
  for (const auto& item : items) text += str("  ", describe(item), ",\n");
  return text + (type.starts_with("const stride0_") ? "  {0}};\n" : "  0};\n");
}

/// One member of a designated initialiser.
struct Field {
  std::string text;
  Field(std::string_view name, const std::string& value) : text(str(".", name, " = ", value)) {}
  template <typename Number>
    requires std::is_scalar_v<Number>
  Field(std::string_view name, Number value) : Field(name, str(static_cast<int64_t>(value))) {}
};

std::string c_struct(std::initializer_list<Field> fields) {
  return str("{", join(fields, ", ", [](const Field& field) { return field.text; }), "}");
}

std::string variant_row(const Kernel& kernel, const Variant& variant) {
  const auto [code, serves, needs, grid, launch] = variant.entry();
  const std::string access = join(variant.access, ", ", [](Access operand) {
    return braces({static_cast<int>(operand.along), static_cast<int>(operand.across)});
  });
  const std::string strides = join(variant.schedule.cell.strides);
  return c_struct(
      {{"code", symbol_of(kernel, variant)},
       {"serves",
        c_struct({{"access", str("(const stride0_access[]){", access, "}")},
                  {"least_cpu", serves.least_cpu},
                  {"size_class", serves.size_class},
                  {"least_bytes", serves.least_bytes},
                  {"most_bytes", serves.most_bytes},
                  {"least_inner", serves.least_inner},
                  {"most_inner", serves.most_inner},
                  {"most_axes", serves.most_axes},
                  {"snug", serves.snug},
                  {"exact_axes", serves.exact_axes},
                  {"strides", strides.empty() ? "0" : str("(const int32_t[]){", strides, "}")}})},
       {"needs", c_struct({{"path", needs.path},
                           {"rank", needs.rank},
                           {"columns", needs.columns},
                           {"rows", needs.rows},
                           {"planes", needs.planes},
                           {"lanes", needs.lanes}})},
       {"grid", c_struct({{"form", grid.form},
                          {"threads", grid.threads},
                          {"vector", grid.vector},
                          {"unroll", grid.unroll},
                          {"wide", grid.wide},
                          {"flat", grid.flat},
                          {"by_value", grid.by_value},
                          {"indices", grid.indices},
                          {"chains", grid.chains},
                          {"held_bytes", grid.held_bytes},
                          {"tile", "{" + join(grid.tile) + "}"}})},
       {"launch", c_struct({{"threads", launch.threads},
                            {"stream", launch.stream},
                            {"task_kib", launch.task_kib},
                            {"block_bytes", launch.block_bytes},
                            {"threads_from_ns", launch.threads_from_ns},
                            {"pack", launch.pack},
                            {"by_columns", launch.by_columns}})}});
}

std::string stage_row(const runtime::Stage& stage) {
  const auto registers = [](std::span<const int32_t> all) {
    return str("{", all.empty() ? "0" : join(all), "}");
  };
  return c_struct({{"kind", stage.kind},
                   {"kernel", stage.kernel},
                   {"domain", stage.domain},
                   {"reduced", str(stage.reduced, "u")},
                   {"combiner", stage.combiner},
                   {"number", stage.number},
                   {"read_count", stage.read_count},
                   {"write_count", stage.write_count},
                   {"reads", registers(runtime::reads(stage))},
                   {"writes", registers(runtime::writes(stage))}});
}

std::string processor_row(const stride0_processor& processor) {
  return c_struct({{"family", processor.family},
                   {"model", processor.model},
                   {"stream", processor.stream},
                   {"ragged", processor.ragged},
                   {"bursts_transposes", processor.bursts_transposes},
                   {"threads_from_ns", processor.threads_from_ns}});
}

std::string function_tables(const Build& build, size_t n) {
  const Program& program = build.program;
  const Tables tables(program);
  const stride0_function& f = tables.function();
  std::string text;
  std::vector<std::string> kernels;
  for (size_t k = 0; k < program.kernels.size(); ++k) {
    const std::string name = str("variants", n, "_", k);
    for (const Variant& variant : build.variants[k])
      text += str("int ", symbol_of(program.kernels[k], variant), "(void*, void*);\n");
    text += c_array("const stride0_variant", name, build.variants[k], [&](const Variant& variant) {
      return variant_row(program.kernels[k], variant);
    });
    const stride0_kernel& kernel = f.kernels[k];
    kernels.push_back(c_struct({{"inputs", kernel.inputs},
                                {"outputs", kernel.outputs},
                                {"cost", kernel.cost},
                                {"counts", kernel.counts},
                                {"needs_statements", kernel.needs_statements},
                                {"order", kernel.order},
                                {"tile_order", kernel.tile_order},
                                {"variants", name},
                                {"variant_count", build.variants[k].size()}}));
  }
  text += c_array("const stride0_kernel", str("kernels", n), kernels, std::identity());
  text += c_array("const stride0_stage", str("stages", n), program.stages, stage_row);
  text += c_array("const stride0_parameter", str("parameters", n),
                  std::span(f.parameters, f.arguments + f.results), [](const stride0_parameter& p) {
                    return braces({p.code, p.bits, p.rank, p.gives_extents});
                  });
  text +=
      c_array("const stride0_instruction", str("instructions", n),
              std::span(f.instructions, f.instruction_count), [](const stride0_instruction& i) {
                return braces({static_cast<int>(i.opcode), i.guard, i.first, i.count, i.attribute});
              });
  text +=
      c_array("const stride0_processor", str("processors", n), program.processors, processor_row);
  text += c_array("const int64_t", str("pool", n), tables.pool(), c_integer);
  text += c_array("const char* const", str("messages", n), program.messages, c_string);
  text += str(R"(__asm__(".pushsection .rodata\n.balign 64\nstride0_constants)", n,
              R"(:\n.incbin \"constants)", n, R"(\"\n.byte 0\n.popsection");)", "\n",
              "extern const char stride0_constants", n,
              "[] __attribute__((visibility(\"hidden\")));\n");
  const std::string device =
      build.device == Device::Cpu
          ? "0"
          : (build.device == Device::Cuda ? "&stride0_cuda" : "&stride0_opencl");
  return text + str("static const stride0_function function", n, " = ",
                    c_struct({{"name", c_string(f.name)},
                              {"id", c_string(f.id)},
                              {"device", device},
                              {"solver", str(f.solver != nullptr ? "&stride0_solves" : "0")},
                              {"sorter", str(f.sorter != nullptr ? "&stride0_sorts" : "0")},
                              {"arguments", f.arguments},
                              {"results", f.results},
                              {"parameters", str("parameters", n)},
                              {"instructions", str("instructions", n)},
                              {"instruction_count", f.instruction_count},
                              {"pool", str("pool", n)},
                              {"stages", str("stages", n)},
                              {"messages", str("messages", n)},
                              {"constants", str("stride0_constants", n)},
                              {"constant_bytes", f.constant_bytes},
                              {"kernels", str("kernels", n)},
                              {"kernel_count", f.kernel_count},
                              {"regions", c_struct({{"inner", f.regions.inner},
                                                    {"block_kib", f.regions.block_kib}})},
                              {"processors", str("processors", n)},
                              {"processor_count", f.processor_count}}),
                    ";\n\n");
}

}  // namespace

std::string c_tables(const std::vector<LibraryFunction>& functions) {
  std::string text = "#include <runtime/abi/tables.h>\n\n";
  for (size_t n = 0; n < functions.size(); ++n) text += function_tables(functions[n].build, n);
  return text;
}

}  // namespace stride0
