#include "program/fusion/stages.h"

#include <algorithm>
#include <ranges>

namespace stride0 {

/// 0 unless the last extent is static, and the store can be cut along it.
int64_t Stages::width_of(const Store& store) {
  const Registers extents = code_.entries(code_.simplest(store.shape)).value_or(Registers{});
  const Expressions::Measure measure = expressions_.measure({store.expression});
  if (extents.size() < 2 || store.alone || measure.counts || measure.looks_up) return 0;
  return code_.value_of(extents.back()).value_or(0);
}

Store Stages::slice_of(Store store, const Registers& corner, const Registers& extents) {
  store.shape = code_.list(extents);
  const ViewOp slice{Opcode::Slice,
                     {code_.list(corner), store.shape, code_.constant(Shape(extents.size(), 1))}};
  store.view = slice.apply(code_, store.view);
  store.expression = expressions_.map_loads(store.expression, [&](Element type, Register view) {
    return expressions_.load(type, slice.apply(code_, view));
  });
  return store;
}

Store Stages::column_of(const Store& store, int64_t column) {
  const Assembler::Guarded guarded(code_, store.guard);
  Registers extents = code_.entries(code_.simplest(store.shape)).value();
  extents.back() = code_.scalar(1);
  Registers corner(extents.size(), code_.scalar(0));
  corner.back() = code_.scalar(column);
  return slice_of(store, corner, extents);
}

std::vector<Store> Stages::around(const Store& store, const ViewOp& hole) {
  const Expressions::Measure measure = expressions_.measure({store.expression});
  if (measure.counts || measure.looks_up) return {store};
  const Registers whole = code_.entries(store.shape).value();
  Registers corner = code_.spread(hole.operands[0], std::ssize(whole));
  Registers extents = code_.spread(hole.operands[1], std::ssize(whole));
  std::vector<Store> parts;
  // From the inside out, so that the borders beside the rows have as many rows as the hole.
  for (size_t axis = whole.size(); axis-- > 0;) {
    const Register start = corner[axis];
    const Register end = code_(IntegerOp::Add, {start, extents[axis]});
    for (const auto& [from, to] : {std::pair(end, whole[axis]), {code_.scalar(0), start}}) {
      corner[axis] = from;
      extents[axis] = code_(IntegerOp::Subtract, {to, from});
      parts.emplace_back(slice_of(store, corner, extents)).alone = true;
    }
    extents[axis] = whole[axis];
  }
  return parts;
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

void Stages::add(Draft draft) {
  for (auto* const part : {&draft.roots, &draft.starts})
    for (Expression& root : *part) root = with_real_loads(root);
  draft.location = expressions_.location;
  draft.guard = code_.guard();
  draft.written_at = code_.next_register();
  draft.find_memories(code_, expressions_);
  drafts_.push_back(std::move(draft));
}

void Stages::add_control(runtime::StageKind kind, Register flag, const std::string& message) {
  add({.kind = kind,
       .domain = code_.constant({}),
       .roots = {expressions_.load(Element::I1, flag)},
       .targets = {flag},
       .message = message});
}

void Stages::add_swap(Register a, Register b) {
  add({.kind = runtime::StageKind::Swap,
       .domain = code_.constant({}),
       .roots = {expressions_.load(Element::I1, a)},
       .targets = {b}});
}

void Stages::add_stage(const std::vector<Store>& stores) {
  const Assembler::Guarded guarded(code_, stores[0].guard);
  std::vector<Expression> roots;
  Registers targets;
  for (const Store& store : stores) {
    const std::vector<Expression> parts =
        expressions_.real_parts(with_real_loads(store.expression));
    for (int part = 0; part < std::ssize(parts); ++part) {
      roots.push_back(parts[part]);
      targets.push_back(parts.size() > 1 ? component(store.view, part) : store.view);
    }
  }
  const auto is_a_load = [&](Expression root) {
    return expressions_.loaded_view(root) && std::ranges::count(roots, root) == 1;
  };
  add({.kind = std::ranges::all_of(roots, is_a_load) ? runtime::StageKind::Copy
                                                     : runtime::StageKind::Map,
       .domain = stores[0].shape,
       .roots = roots,
       .targets = targets,
       .alone = stores[0].alone});
}

}  // namespace stride0
