// HLO's branches and loops.
#include "graph/loops/loops.h"
#include "importer/mlir/translator.h"

namespace stride0 {
namespace {

/// Branches `first` to `last` of a case, split in halves. An index out of range takes the last.
Values choose_branch(const Site& s, Value index, unsigned first, unsigned last) {
  if (first == last) return s.translator.inline_region(s.op->getRegion(first));
  const unsigned middle = (first + last) / 2;
  return s.b.branch(
      s.b.map(Op::LessEqual, {index, s.b.integer(middle, Element::U32)}),
      [&] { return choose_branch(s, index, first, middle); },
      [&] { return choose_branch(s, index, middle + 1, last); });
}

}  // namespace

Values translate_branch(const Site& s) {
  const bool is_if = s.name == "if";
  const unsigned regions = s.op->getNumRegions();
  if (is_if ? regions != 2 : regions == 0) s.b.fail("it has ", counted(regions, "region"));
  const Element type = is_if ? Element::I1 : Element::I32;
  if (s.b.element(s.only()) != type) s.b.fail("its operand must be one ", name_of(type));
  const Value index = is_if ? s.b.map(Op::Not, {s.only()}) : s.only();
  return choose_branch(s, s.b.convert(index, Element::U32), 0, regions - 1);
}

Values translate_while(const Site& s) {
  if (s.op->getNumRegions() != 2) s.b.fail("it has ", counted(s.op->getNumRegions(), "region"));
  if (s.translator.is_elementwise()) s.b.fail("a loop inside an elementwise body is not supported");
  const auto condition = [&](const Values& states) {
    const Values given = s.translator.inline_region(s.op->getRegion(0), states);
    if (given.size() != 1) s.b.fail("its condition must give one i1");
    return given[0];
  };
  const auto body = [&](const Values& states) {
    return s.translator.inline_region(s.op->getRegion(1), states);
  };
  return build_loop(s.b, s.operands, {condition, body});
}

}  // namespace stride0
