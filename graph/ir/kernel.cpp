#include "graph/ir/kernel.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "graph/ir/tensor.h"
#include "support/text.h"

namespace stride0 {
namespace {

std::string describe(const Fold& fold) {
  const std::string verb = fold.selects ? "select" : "reduce";
  switch (fold.form) {
    case Fold::Lanes: return verb + " in lanes";
    case Fold::Runs: return verb + " in runs";
    case Fold::Sequence: return verb + " in sequence";
    case Fold::ScanInRuns: return "scan in runs";
    case Fold::Scan: break;
  }
  return "scan";
}

std::string describe(const Sequel& sequel) {
  if (sequel.form == Sequel::Loop) return "loop on the outputs, while the last one of this is true";
  return str("scatter ", sequel.form == Sequel::Scatter ? "in order" : "to distinct places",
             ", at the offset that precedes the last output, where that is true");
}

std::string describe(const Chain& chain) {
  std::string text;
  int outputs = 0;
  for (const Link& link : chain.links) {
    const auto source = [](int from) { return from < 0 ? str("$", ~from) : str("input ", from); };
    const auto output = [&](bool is_stored) {
      return str("$", outputs++, is_stored ? " (stored)" : "");
    };
    text += str(join(link.stored, ", ", output), link.is_over_results ? ", for each result," : "",
                " from ", join(link.sources, ", ", source), ":\n");
    for (const std::string& line : split(link.kernel.text(), '\n'))
      if (!line.empty()) text += str("  ", line, "\n");
  }
  return text;
}

}  // namespace

Kernel Kernel::copy(int bytes) {
  const Element type = integer_type(8 * bytes, Unsigned);
  return {{type}, {{Scalar::Load, type}}, {0}};
}

std::vector<Element> Kernel::results() const {
  std::vector<Element> all;
  if (chain) {
    for (const Link& link : chain->links)
      for (size_t i = 0; i < link.stored.size(); ++i)
        if (link.stored[i]) all.push_back(link.kernel.results()[i]);
    return all;
  }
  if (fold) return fold->body.results();
  if (sequel) {
    all = sequel->body.results();
    if (!scatters()) all.pop_back();
    return all;
  }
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
  if (chain)
    return std::transform_reduce(chain->links.begin(), chain->links.end(), 0, std::plus(),
                                 [](const Link& link) { return link.kernel.cost(); });
  auto total = static_cast<int>(inputs.size() + outputs.size());
  for (const Scalar& scalar : scalars) total += scalar.cost();
  if (fold)
    for (const Scalar& scalar : fold->body.scalars) total += scalar.cost();
  if (sequel) total += sequel->body.cost();
  return total;
}

bool Kernel::counts() const {
  return std::ranges::count(scalars, Scalar::Position, &Scalar::kind) > 0;
}

bool Kernel::is_counter(size_t input) const {
  if (!chain) return fold && std::cmp_equal(fold->counter, input);
  return std::ranges::any_of(chain->links, [&](const Link& link) {
    const int counter = link.kernel.fold ? link.kernel.fold->counter : -1;
    return counter >= 0 && std::cmp_equal(link.sources[counter], input);
  });
}

bool Kernel::is_table(size_t input) const {
  return std::ranges::any_of(scalars, [&](const Scalar& scalar) {
    return scalar.kind == Scalar::Lookup && scalar.payload == input;
  });
}

bool Kernel::scatters() const { return sequel && sequel->form != Sequel::Loop; }

bool Kernel::is_stepwise() const {
  return sequel || std::ranges::count(scalars, Scalar::Lookup, &Scalar::kind) > 0;
}

std::vector<Link> Kernel::links() const {
  if (chain) return chain->links;
  Link link{*this, false, std::vector<int>(inputs.size()), std::vector(results().size(), true)};
  std::iota(link.sources.begin(), link.sources.end(), 0);
  return {link};
}

bool Kernel::only_reduces() const {
  return std::ranges::all_of(links(), [](const Link& link) {
    return link.kernel.fold && std::ranges::count(link.stored, false) == 0 &&
           std::ranges::all_of(link.sources, [](int source) { return source >= 0; });
  });
}

std::string Kernel::text() const {
  if (chain) return describe(*chain);
  std::ostringstream out;
  for (size_t i = 0; i < scalars.size(); ++i) {
    const Scalar& scalar = scalars[i];
    out << "%" << i << ": " << name_of(scalar.element) << " = ";
    if (scalar.kind == Scalar::Load) out << "input " << scalar.payload;
    if (scalar.kind == Scalar::Lookup)
      out << "input " << scalar.payload << " at offset %" << scalar.operands[0];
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
  if (sequel) out << describe(*sequel) << ":\n" << sequel->body.text();
  return std::move(out).str();
}

}  // namespace stride0
