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

std::string variant_row(const Kernel& kernel, const Variant& variant) {
  const stride0_variant v = variant.entry();
  const std::initializer_list<int64_t> numbers = {
      v.path,      v.cpu_level, v.size_class, v.least_inner, v.most_inner,
      v.most_axes, v.rank,      v.columns,    v.rows,        v.aligned,
      v.threads,   v.stream,    v.task_kib,   v.block_bytes};
  return str("{", symbol_of(kernel, variant), "_argv, ", c_string(v.access), ", ", join(numbers),
             "}");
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
      text += str("int ", symbol_of(program.kernels[k], variant), "_argv(void**);\n");
    text += c_array("const stride0_variant", name, build.variants[k], [&](const Variant& variant) {
      return variant_row(program.kernels[k], variant);
    });
    const stride0_kernel& kernel = f.kernels[k];
    kernels.push_back(str("{", kernel.inputs, ", ", kernel.outputs, ", ", kernel.cost, ", ",
                          kernel.counts, ", ", name, ", ", build.variants[k].size(), "}"));
  }
  text += c_array("const stride0_kernel", str("kernels", n), kernels, std::identity());
  text += c_array("const stride0_parameter", str("parameters", n),
                  std::span(f.parameters, f.arguments + f.results), [](const stride0_parameter& p) {
                    return braces({p.code, p.bits, p.rank, p.gives_extents});
                  });
  text += c_array("const stride0_instruction", str("instructions", n),
                  std::span(f.instructions, f.instruction_count), [](const stride0_instruction& i) {
                    return braces({i.opcode, i.guard, i.first, i.count, i.attribute});
                  });
  text += c_array("const int64_t", str("pool", n), tables.pool(), c_integer);
  text += c_array("const char* const", str("messages", n), program.messages, c_string);
  text += str(R"(__asm__(".pushsection .rodata\n.balign 64\nstride0_constants)", n,
              R"(:\n.incbin \"constants)", n, R"(\"\n.byte 0\n.popsection");)", "\n",
              "extern const char stride0_constants", n,
              "[] __attribute__((visibility(\"hidden\")));\n");
  const char* const device =
      build.device == Device::Cpu
          ? "0"
          : (build.device == Device::Cuda ? "&stride0_cuda" : "&stride0_opencl");
  return text + str("static const stride0_function function", n, " = {", c_string(f.name), ", 0, ",
                    device, ", ", f.arguments, ", ", f.results, ", parameters", n, ", instructions",
                    n, ", ", f.instruction_count, ", pool", n, ", messages", n,
                    ", stride0_constants", n, ", ", f.constant_bytes, ", kernels", n, ", ",
                    f.kernel_count, "};\n\n");
}

}  // namespace

std::string c_tables(const std::vector<LibraryFunction>& functions) {
  std::string text = "#include <runtime/tables.h>\n\n";
  for (size_t n = 0; n < functions.size(); ++n) text += function_tables(functions[n].build, n);
  return text;
}

}  // namespace stride0
