#include "program/stages.h"

#include <algorithm>

namespace stride0 {

Stages::Stages(Program& program, Assembler& assembler, Expressions& expressions)
    : program_(program), code_(assembler), expressions_(expressions) {
  for (int i = 0; i < runtime::copy_kernel_count; ++i) index_of(Kernel::copy(1 << i));
}

int Stages::index_of(const Kernel& kernel) {
  const auto [place, added] = kernels_.emplace(kernel.text(), program_.kernels.size());
  if (added) program_.kernels.push_back(kernel);
  return place->second;
}

void Stages::add(const std::vector<Store>& stores) {
  std::vector<std::vector<Store>> groups;
  std::map<std::pair<Register, Register>, size_t> open;
  const auto has_room = [&](const std::vector<Store>& group, const Store& store) {
    std::vector<Expression> roots = {store.expression};
    for (const Store& member : group) roots.push_back(member.expression);
    int outputs = 0;
    for (const Expression root : roots)
      outputs += is(expressions_.element(root), ComplexKind) ? 2 : 1;
    const Expressions::Measure measure = expressions_.measure(roots);
    return outputs <= runtime::max_outputs && measure.inputs <= runtime::max_inputs &&
           measure.cost <= 2 * most_kernel_cost;
  };
  for (const Store& store : stores) {
    const Register shape = code_.simplest(store.shape);
    const Registers extents = code_.entries(shape).value_or(Registers{});
    if (std::ranges::any_of(extents, [&](Register extent) { return code_.value_of(extent) == 0; }))
      continue;
    const auto [place, added] = open.emplace(std::pair(store.guard, shape), groups.size());
    if (added || !has_room(groups[place->second], store)) {
      place->second = groups.size();
      groups.emplace_back();
    }
    groups[place->second].push_back(store);
  }
  for (const std::vector<Store>& group : groups) add_stage(group);
}

void Stages::add_stage(const std::vector<Store>& stores) {
  const Assembler::Guarded guarded(code_, stores[0].guard);
  const auto component = [&](Register view, int part) {
    return code_.emit(Opcode::Component, {view}, part);
  };
  const auto load_parts = [&](Element type, Register view) {
    if (!is(type, ComplexKind)) return expressions_.load(type, view);
    return expressions_.apply(Op::Complex, type,
                              {expressions_.load(part_of(type), component(view, 0)),
                               expressions_.load(part_of(type), component(view, 1))});
  };
  std::vector<Expression> roots;
  Registers targets;
  for (const Store& store : stores) {
    const Expression root = expressions_.map_loads(store.expression, load_parts);
    const Element type = expressions_.element(root);
    for (int part = 0; part < (is(type, ComplexKind) ? 2 : 1); ++part) {
      roots.push_back(is(type, ComplexKind) ? expressions_.apply(part == 0 ? Op::Real : Op::Imag,
                                                                 part_of(type), {root})
                                            : root);
      targets.push_back(is(type, ComplexKind) ? component(store.view, part) : store.view);
    }
  }
  auto [kernel, views] = expressions_.extract(roots);
  const bool copies = kernel.scalars.size() == 1 && kernel.inputs.size() == 1 &&
                      roots.size() == 1 && kernel.inputs[0] != Element::I1;
  if (copies) kernel = Kernel::copy(bytes_of(kernel.inputs[0]));
  views.insert(views.end(), targets.begin(), targets.end());
  code_.emit(Opcode::Stage, views, index_of(kernel));
}

}  // namespace stride0
