#include "graph/ir/routine.h"

#include <algorithm>

#include "support/text.h"

namespace stride0 {
namespace {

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
        for (const std::string& line : split(kernel.text(), '\n'))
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

}  // namespace

bool Routine::Nest::is_scalar() const {
  constexpr int64_t shortest_vector = 4;
  constexpr int costly = 8;
  const auto is_costly = [](const Scalar& scalar) {
    return scalar.kind == Scalar::Apply && is(scalar.element, Floating) && scalar.cost() >= costly;
  };
  const int64_t row = extents.back().constant().value_or(shortest_vector);
  return !kernel.reduces() && row < shortest_vector &&
         (row == 1 || std::ranges::none_of(kernel.map().scalars, is_costly));
}

std::set<int> Routine::Nest::memories() const {
  std::set<int> all;
  for (const Access& operand : operands)
    if (operand.memory >= 0) all.insert(operand.memory);
  return all;
}

std::set<int64_t> Routine::Nest::parameters() const {
  std::vector<Term> terms = extents;
  for (const Access& operand : operands) {
    terms.push_back(operand.offset);
    terms.insert(terms.end(), operand.strides.begin(), operand.strides.end());
  }
  std::set<int64_t> all;
  for (const Term term : terms)
    if (term.is_parameter) all.insert(term.value);
  return all;
}

std::string Routine::text() const {
  std::string text;
  int number = 0;
  for (const auto& [address, stack_bytes, exists, is_written, contents, keeps_latest] : memories)
    text += str("m", number++, ":", address >= 0 ? str(" address ", address) : "",
                stack_bytes > 0 ? str(" ", stack_bytes, " bytes of stack") : "",
                exists != Term{1} ? str(" if ", term_text(exists)) : "",
                keeps_latest ? " keeps its latest store" : "", is_written ? " written " : " ",
                join(contents, " ", [](unsigned char byte) { return int{byte}; }), "\n");
  write(text, *this, statements, "");
  return text;
}

}  // namespace stride0
