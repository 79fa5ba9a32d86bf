#include <ranges>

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
  add_buffer(GridCode::work_buffer, UInt(8));
  for (size_t operand = 0; operand < code.operand_count(); ++operand)
    add_buffer(GridCode::buffer_of(operand), code.type_of(operand));

  Stmt kernel = Allocate::make(GridCode::shared_buffer, UInt(8), MemoryType::GPUShared,
                               {code.shared_bytes()}, const_true(), body);
  for (const auto& [name, function] : {std::pair{GridCode::thread_variable, "get_local_id"},
                                       {GridCode::block_variable, "get_group_id"}})
    kernel = LetStmt::make(name, Call::make(UInt(32), function, {0}, Call::Extern), kernel);

  const std::unique_ptr<CodeGen_GPU_Dev> printer = new_CodeGen_OpenCL_Dev(code.target());
  printer->init_module();
  printer->add_kernel(kernel, "body", arguments);

  // A result may be an argument. A loop without a count never lets its counter advance.
  std::string macros =
      str("#define restrict\n#define halide_count_leading_zeros clz\n#define halide_popcount "
          "popcount\n",
          "#define ", again_function, "(goes_on, counter) 0; if (!(goes_on)) break; counter = 0\n");
  for (const std::string op : {"add", "and", "or", "xor", "minimum", "maximum"})
    for (const bool is_signed : {false, true})
      macros += str("#define ", GridCode::atomic_prefix, op, is_signed ? "_signed" : "",
                    "(buffer, index, value) atomic_", op.substr(0, 3), "((__global ",
                    is_signed ? "int" : "uint", "*)buffer + index, value)\n");
  // The body takes its shared memory as an argument, whose size only this side knows.
  const auto names = std::views::iota(size_t{0}, arguments.size());
  return str(macros, printer->compile_to_src().data(), "__kernel void ", runtime::grid_entry, "(",
             join(names, ", ", [](size_t i) { return str("__global void* a", i); }),
             ") {\n __local int16 shared[", code.shared_bytes() / 64 + 1, "];\n body(",
             join(names, ", ", [](size_t i) { return str("a", i); }), ", shared);\n}\n");
}

}  // namespace stride0
