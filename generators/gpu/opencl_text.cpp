#include <regex>

#include "generators/gpu/kernel_text.h"
#include "lowering/emit/grid_code.h"
#include "support/text.h"

namespace stride0 {

using namespace Halide;
using namespace Halide::Internal;

std::string opencl_text(const GridCode& code, const Stmt& body) {
  std::vector<DeviceArgument> arguments;
  const auto add_buffer = [&](const std::string& name, Type type) {
    arguments.emplace_back(name, true, MemoryType::Auto, type, 1);
  };
  add_buffer(GridCode::call_buffer, UInt(32));
  arguments.back().write = false;
  for (size_t operand = 0; operand < code.operand_count(); ++operand)
    add_buffer(GridCode::buffer_of(operand), code.type_of(operand));

  Stmt kernel = Allocate::make(GridCode::shared_buffer, UInt(8), MemoryType::GPUShared,
                               {code.shared_bytes()}, const_true(), body);
  for (const auto& [name, function] : {std::pair{GridCode::thread_variable, "get_local_id"},
                                       {GridCode::block_variable, "get_group_id"}})
    kernel = LetStmt::make(name, Call::make(UInt(32), function, {0}, Call::Extern), kernel);

  const std::unique_ptr<CodeGen_GPU_Dev> printer = new_CodeGen_OpenCL_Dev(code.target());
  printer->init_module();
  printer->add_kernel(kernel, runtime::grid_entry, arguments);
  const std::string text = printer->compile_to_src().data();

  // A result may be an argument, and the size of the shared memory is known.
  const size_t head = text.find(runtime::grid_entry + std::string("("));
  const size_t end = text.find('{', head) + 1;
  const std::string signature = std::regex_replace(
      std::regex_replace(text.substr(head, end - head), std::regex("restrict "), ""),
      std::regex(R"(,\s*(__local int16)\* (\w+)\)\s*\{)"),
      str(") {\n $1 $2[", code.shared_bytes() / 64 + 1, "];"));
  const std::string with_open_loops = std::regex_replace(
      std::regex_replace(text.substr(end),
                         std::regex(R"((for \(int \w+ = 0;)[^\n]*2147483647[^\n]*)"), "$1;)"),
      std::regex(str("int (\\w+) = ", again_function, R"(\((\w+)\);)")),
      "int $1 = $2; if (!$1) break;");
  return "#define halide_count_leading_zeros clz\n#define halide_popcount popcount\n" +
         text.substr(0, head) + signature + with_open_loops;
}

}  // namespace stride0
