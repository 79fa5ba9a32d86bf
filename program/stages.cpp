#include "program/stages.h"

#include <algorithm>
#include <ranges>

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

void Stages::add(std::vector<Store> stores) {
  std::ranges::stable_sort(stores, {}, &Store::layer);
  std::vector<std::vector<Store>> groups;
  std::map<std::tuple<Register, Register, int>, size_t> open;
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
    if (store.alone) {
      groups.push_back({store});
      continue;
    }
    const auto [place, added] =
        open.emplace(std::tuple(store.guard, shape, store.layer), groups.size());
    if (added || !has_room(groups[place->second], store)) {
      place->second = groups.size();
      groups.emplace_back();
    }
    groups[place->second].push_back(store);
  }
  for (const std::vector<Store>& group : groups) add_stage(group);
}

Expression Stages::with_real_loads(Expression expression) {
  return expressions_.map_loads(expression, [&](Element type, Register view) {
    if (!is(type, ComplexKind)) return expressions_.load(type, view);
    return expressions_.apply(Op::Complex, type,
                              {expressions_.load(part_of(type), component(view, 0)),
                               expressions_.load(part_of(type), component(view, 1))});
  });
}

void Stages::add(const FoldStores& stores) {
  std::vector<Expression> roots;
  for (const auto* part : {&stores.elements, &stores.starts})
    for (const Expression root : *part) roots.push_back(with_real_loads(root));
  auto [kernel, views] = expressions_.extract(roots);
  Fold fold = stores.fold;
  if (stores.counter)
    fold.counter = static_cast<int>(std::ranges::find(views, *stores.counter) - views.begin());
  kernel.fold = std::make_shared<Fold>(fold);

  if (program_.first_fold.position.empty()) program_.first_fold = stores.location;
  int combiner = -1;
  if (fold.is_divisible()) {
    std::vector<Expression> parts;
    for (const Element type : kernel.results())
      parts.push_back(expressions_.load(type, static_cast<Register>(parts.size())));
    const std::vector<Expression> starts = fold.selects ? parts : stores.starts;
    parts.insert(parts.end(), starts.begin(), starts.end());
    Kernel plain = expressions_.extract(parts).first;
    plain.fold = std::make_shared<Fold>(stores.fold);
    combiner = index_of(plain);
  }
  emit({.kind = fold.form == Fold::Scan ? runtime::StageKind::Scan : runtime::StageKind::Reduce,
        .kernel = index_of(kernel),
        .domain = stores.domain,
        .reduced = stores.reduced,
        .combiner = combiner},
       views, stores.targets);
}

void Stages::add_stage(const std::vector<Store>& stores) {
  const Assembler::Guarded guarded(code_, stores[0].guard);
  std::vector<Expression> roots;
  Registers targets;
  for (const Store& store : stores) {
    const Expression root = with_real_loads(store.expression);
    const Element type = expressions_.element(root);
    for (int part = 0; part < (is(type, ComplexKind) ? 2 : 1); ++part) {
      roots.push_back(is(type, ComplexKind) ? expressions_.apply(part == 0 ? Op::Real : Op::Imag,
                                                                 part_of(type), {root})
                                            : root);
      targets.push_back(is(type, ComplexKind) ? component(store.view, part) : store.view);
    }
  }
  auto [kernel, views] = expressions_.extract(roots);
  // Every scalar is an input, and is the output with its own number.
  const bool copies = kernel.scalars.size() == kernel.inputs.size() &&
                      std::ranges::equal(kernel.outputs, std::views::iota(0, int(views.size())));
  if (copies && views.size() == 1 && kernel.inputs[0] != Element::I1)
    kernel = Kernel::copy(bytes_of(kernel.inputs[0]));
  emit({.kind = copies ? runtime::StageKind::Copy : runtime::StageKind::Map,
        .kernel = index_of(kernel),
        .domain = stores[0].shape},
       views, targets);
}

void Stages::emit(runtime::Stage stage, const Registers& reads, const Registers& writes) {
  stage.read_count = static_cast<int>(reads.size());
  stage.write_count = static_cast<int>(writes.size());
  if (stage.read_count > runtime::max_inputs || stage.write_count > runtime::max_outputs)
    throw std::logic_error("a stage has too many operands");
  std::ranges::copy(reads, stage.reads);
  std::ranges::copy(writes, stage.writes);
  code_.emit(Opcode::Stage, {}, std::ssize(program_.stages));
  program_.stages.push_back(stage);
}

}  // namespace stride0
