#include "graph/kernel.h"

#include <algorithm>

#include "graph/tensor.h"
#include "support/text.h"

namespace stride0 {
namespace {

std::string describe(const Fold& fold) {
  const std::string verb = fold.selects ? "select" : "reduce";
  switch (fold.form) {
    case Fold::Lanes: return verb + " in lanes";
    case Fold::Runs: return verb + " in runs";
    case Fold::Sequence: return verb + " in sequence";
    case Fold::Scan: break;
  }
  return "scan";
}

}  // namespace

Kernel Kernel::copy(int bytes) {
  const Element type = integer_type(8 * bytes, Unsigned);
  return {{type}, {{Scalar::Load, type}}, {0}};
}

std::vector<Element> Kernel::results() const {
  if (fold) return fold->body.results();
  std::vector<Element> all;
  all.reserve(outputs.size());
  for (const int output : outputs) all.push_back(scalars[output].element);
  return all;
}

std::vector<Element> Kernel::operands() const {
  std::vector<Element> all = results();
  all.insert(all.begin(), inputs.begin(), inputs.end());
  return all;
}

int Kernel::cost() const {
  auto total = static_cast<int>(inputs.size() + outputs.size());
  for (const Scalar& scalar : scalars) total += scalar.cost();
  if (fold)
    for (const Scalar& scalar : fold->body.scalars) total += scalar.cost();
  return total;
}

bool Kernel::counts() const {
  return std::ranges::count(scalars, Scalar::Position, &Scalar::kind) > 0;
}

std::string Kernel::text() const {
  std::ostringstream out;
  for (size_t i = 0; i < scalars.size(); ++i) {
    const Scalar& scalar = scalars[i];
    out << "%" << i << ": " << name_of(scalar.element) << " = ";
    if (scalar.kind == Scalar::Load) out << "input " << scalar.payload;
    if (scalar.kind == Scalar::Position) out << "position";
    if (scalar.kind == Scalar::Constant) {
      out << describe(scalar.element, {scalar.payload});
      if (is(scalar.element, Floating))
        out << " (0x" << std::hex << scalar.payload << std::dec << ")";
    }
    if (scalar.kind == Scalar::Apply)
      out << info(scalar.op).name << " %"
          << join(std::span(scalar.operands).first(info(scalar.op).arity), ", %");
    out << "\n";
  }
  out << "output %" << join(outputs, ", %") << "\n";
  if (fold) {
    out << describe(*fold) << ", from the start values that end the outputs";
    if (fold->counter >= 0) out << ", where input " << fold->counter << " is the position";
    out << ":\n" << fold->body.text();
  }
  return std::move(out).str();
}

}  // namespace stride0
