#include "program/fusion/stages.h"

#include <algorithm>
#include <ranges>

#include "program/shapes/shapes.h"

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

/// 0 unless the last extent is static, and the store can be cut along it.
int64_t Stages::width_of(const Store& store) {
  const Registers extents = code_.entries(code_.simplest(store.shape)).value_or(Registers{});
  const Expressions::Measure measure = expressions_.measure({store.expression});
  if (extents.size() < 2 || store.alone || measure.counts || measure.looks_up) return 0;
  return code_.value_of(extents.back()).value_or(0);
}

Store Stages::column_of(const Store& store, int64_t column) {
  const Assembler::Guarded guarded(code_, store.guard);
  Registers extents = code_.entries(code_.simplest(store.shape)).value();
  extents.back() = code_.scalar(1);
  std::vector<int64_t> corner(extents.size());
  corner.back() = column;
  const ViewOp slice{
      Opcode::Slice,
      {code_.constant(corner), code_.list(extents), code_.constant(Shape(extents.size(), 1))}};
  const Expression expression =
      expressions_.map_loads(store.expression, [&](Element type, Register view) {
        return expressions_.load(type, slice.apply(code_, view));
      });
  return {store.guard, code_.list(extents), slice.apply(code_, store.view), expression,
          store.layer};
}

/// Narrow pieces that lie side by side, such as a pixel's colour and its alpha, become single
/// columns. Those have equal domains, so one stage writes whole pixels.
std::vector<Store> Stages::in_columns(std::span<const Store> stores) {
  const auto identity = [&](const Store& store) {
    Registers leading = code_.entries(code_.simplest(store.shape)).value_or(Registers{});
    if (!leading.empty()) leading.pop_back();
    return std::tuple(code_.view_behind(store.view), store.guard, store.layer, leading);
  };
  std::vector<Store> all;
  while (!stores.empty()) {
    const auto end = std::ranges::find_if(
        stores, [&](const Store& store) { return identity(store) != identity(stores[0]); });
    const std::span<const Store> siblings(stores.begin(), end);
    stores = {end, stores.end()};
    Expressions::Measure total;
    int64_t outputs = 0;
    for (const Store& store : siblings) {
      const int64_t width = width_of(store);
      outputs += width < 1 || width > runtime::max_outputs
                     ? runtime::max_outputs + 1
                     : width * (is(expressions_.element(store.expression), ComplexKind) ? 2 : 1);
      if (outputs > runtime::max_outputs) break;
      const Expressions::Measure own = expressions_.measure({store.expression});
      total.cost += static_cast<int>(width) * own.cost;
      total.inputs += static_cast<int>(width) * own.inputs;
    }
    const bool splits = siblings.size() > 1 && code_.view_behind(siblings[0].view) &&
                        outputs <= runtime::max_outputs && total.cost <= most_kernel_cost &&
                        total.inputs <= runtime::max_inputs;
    for (const Store& store : siblings) {
      const int64_t width = splits ? width_of(store) : 1;
      for (int64_t column = 0; column < width; ++column)
        all.push_back(width == 1 ? store : column_of(store, column));
    }
  }
  return all;
}

void Stages::add(std::vector<Store> stores) {
  stores = in_columns(stores);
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
           measure.cost <= 2 * most_kernel_cost && !(measure.counts && measure.looks_up);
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
  emit({.kind = fold.scans() ? runtime::StageKind::Scan : runtime::StageKind::Reduce,
        .kernel = index_of(kernel),
        .domain = stores.domain,
        .reduced = stores.reduced,
        .combiner = combiner},
       views, stores.targets);
}

void Stages::add(Sequel sequel, Register domain, std::vector<Expression> roots,
                 const Registers& targets) {
  for (Expression& root : roots) root = with_real_loads(root);
  auto [kernel, views] = expressions_.extract(roots);
  kernel.sequel = std::make_shared<Sequel>(std::move(sequel));
  emit({.kind = kernel.scatters() ? runtime::StageKind::Scatter : runtime::StageKind::Map,
        .kernel = index_of(kernel),
        .domain = domain},
       views, targets);
}

void Stages::add_control(runtime::StageKind kind, Register flag, const std::string& message) {
  // It has the form of a copy, so that planning needs no other.
  emit({.kind = kind,
        .domain = code_.constant({}),
        .message = static_cast<int>(program_.messages.size())},
       {flag}, {flag});
  if (kind == runtime::StageKind::Verify) program_.messages.push_back(message);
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
  const bool copies = kernel.scalars.size() == kernel.inputs.size() && !kernel.is_stepwise() &&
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
