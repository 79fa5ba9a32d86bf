#include "graph/ir/kernel_key.h"

#include "graph/ir/routine.h"
#include "graph/ir/tensor.h"
#include "support/text.h"

namespace stride0 {
namespace {

std::string key_of_constant(Element type, std::uint64_t bits) {
  if (is(type, Floating))
    return str(std::setprecision(type == Element::F64 ? 17 : 9), decode_float(type, bits), " (0x",
               std::hex, bits, ")");
  return is(type, Signed) ? str(decode_integer(type, bits)) : str(bits);
}

std::string key_of(const ScalarFunction& function) {
  const auto& [inputs, scalars, outputs] = function;
  std::ostringstream out;
  for (size_t i = 0; i < scalars.size(); ++i) {
    const Scalar& scalar = scalars[i];
    out << "%" << i << ": " << name_of(scalar.element) << " = ";
    if (scalar.kind == Scalar::Load) out << "input " << scalar.payload;
    if (scalar.kind == Scalar::Lookup)
      out << "input " << scalar.payload << " at offset %" << scalar.operands[0];
    if (scalar.kind == Scalar::Position) out << "position";
    if (scalar.kind == Scalar::Constant) out << key_of_constant(scalar.element, scalar.payload);
    if (scalar.kind == Scalar::Apply)
      out << info(scalar.op).name << " %"
          << join(std::span(scalar.operands).first(info(scalar.op).arity), ", %");
    out << "\n";
  }
  out << "output %" << join(outputs, ", %") << "\n";
  return std::move(out).str();
}

std::string heading_of_body(const RegionOp& op) {
  if (op.kind == RegionOp::Loop) return "loop on the outputs, while the last one of this is true";
  if (op.kind == RegionOp::Scatter)
    return str("scatter ", op.order == RegionOp::AnyOrder ? "to distinct places" : "in order",
               ", at the offset that precedes the last output, where that is true");
  const std::string verb = op.scans() ? "scan" : (op.selects ? "select" : "reduce");
  const std::string_view in_sequence = op.scans() ? "" : " in sequence";
  std::string_view in_parts = op.order == RegionOp::InLanes ? " in lanes" : " in runs";
  if (op.order == RegionOp::InChains) in_parts = " in chains";
  return str(verb, op.order == RegionOp::InSequence ? in_sequence : in_parts,
             ", from the start values that end the outputs",
             op.counter >= 0 ? str(", where input ", op.counter, " is the position") : "");
}

std::string key_of(const RegionOp& op) {
  if (op.kind == RegionOp::Map) return key_of(op.map);
  if (op.kind == RegionOp::Sort) return "sort rows of keys\n";
  if (op.kind == RegionOp::Solve) {
    constexpr const char* names[] = {"Cholesky", "LU", "forward substitution",
                                     "unit forward substitution"};
    return str(names[static_cast<int>(op.solve)], " of ", op.solves_complex ? "complex " : "",
               name_of(op.map.inputs[0]), "\n");
  }
  return str(key_of(op.map), heading_of_body(op), ":\n", key_of(op.body));
}

std::string term_text(Routine::Term term) { return str(term.is_parameter ? "p" : "", term.value); }

std::string access_text(const Routine::Access& access) {
  return str(access.memory < 0 ? "index" : str("m", access.memory), "[", term_text(access.offset),
             "; ", join(access.strides, ", ", term_text), "]");
}

void write(std::string& text, const Routine& routine,
           const std::vector<Routine::Statement>& statements, const std::string& indent) {
  using enum Routine::Statement::Kind;
  for (const auto& [kind, number, memories, condition, body, otherwise] : statements) {
    const std::string names = join(memories, ", ", [](int memory) { return str("m", memory); });
    text += indent;
    switch (kind) {
      case Run: {
        const auto& [kernel, extents, operands] = routine.nests[number];
        text += str("over ", join(extents, "x", term_text), ", on ",
                    join(operands, ", ", access_text), ":\n");
        for (const std::string& line : split(kernel_key(kernel), '\n'))
          if (!line.empty()) text += str(indent, "  ", line, "\n");
        break;
      }
      case Segment: text += str("run segment ", number, " with ", names, "\n"); break;
      case If: text += str("if ", term_text(condition), ":\n"); break;
      case Loop: text += "loop:\n"; break;
      case Test: text += str("leave unless ", names, "\n"); break;
      case Verify: text += str("refuse with message ", number, " unless ", names, "\n"); break;
      case Swap: text += str("swap ", names, "\n"); break;
    }
    write(text, routine, body, indent + "  ");
    if (!otherwise.empty()) text += indent + "else:\n";
    write(text, routine, otherwise, indent + "  ");
  }
}

std::string key_of(const Routine& routine) {
  std::string text;
  int number = 0;
  for (const auto& [address, stack_bytes, exists, is_written, contents, keeps_latest] :
       routine.memories)
    text += str("m", number++, ":", address >= 0 ? str(" address ", address) : "",
                stack_bytes > 0 ? str(" ", stack_bytes, " bytes of stack") : "",
                exists != Routine::Term{1} ? str(" if ", term_text(exists)) : "",
                keeps_latest ? " keeps its latest store" : "", is_written ? " written " : " ",
                join(contents, " ", [](unsigned char byte) { return int{byte}; }), "\n");
  write(text, routine, routine.statements, "");
  return text;
}

}  // namespace

std::string kernel_key(const Kernel& kernel) {
  const auto& [inputs, ops, routine, extents] = kernel;
  if (routine != nullptr) return key_of(*routine);
  if (ops.size() == 1) return key_of(ops.front());
  std::string text = kernel.is_stencil() ? str("stencil over ", join(extents, "x"), "\n") : "";
  int outputs = 0;
  for (const RegionOp& op : ops) {
    const auto source = [](int from) { return from < 0 ? str("$", ~from) : str("input ", from); };
    const auto output = [&](bool is_stored) {
      return str("$", outputs++, is_stored ? " (stored)" : "");
    };
    text += str(join(op.stored, ", ", output), op.is_over_results ? ", for each result," : "",
                " from ", join(op.sources, ", ", source), ":\n");
    if (!op.arrays.empty())
      text += str("  to arrays ", join(op.arrays), " at ", join(op.corner), "\n");
    for (const auto& [steps, shifts] : op.reaches)
      if (!steps.empty())
        text += str("  read by steps of ", join(steps), " from ", join(shifts), "\n");
    for (const std::string& line : split(key_of(op), '\n'))
      if (!line.empty()) text += str("  ", line, "\n");
  }
  return text;
}

}  // namespace stride0
