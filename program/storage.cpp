#include "program/storage.h"

namespace stride0 {

Storage::Storage(const Graph& graph, const Uses& uses, Shapes& shapes, Assembler& code,
                 Expressions& expressions, Stages& stages)
    : graph_(graph),
      uses_(uses),
      shapes_(shapes),
      code_(code),
      expressions_(expressions),
      stages_(stages),
      homes_(graph, uses, shapes, code),
      pieces_(graph.nodes.size()),
      has_updates_(std::ranges::count(graph.nodes, NodeKind::Update, &Node::kind) > 0) {}

void Storage::define(Value value, Pieces pieces) {
  pieces_[value] = std::move(pieces);
  now_ = value + 1;
  if (std::ranges::any_of(data_inputs(graph_.nodes[value]),
                          [&](Value input) { return may_read_.contains(input); }))
    may_read_.insert(value);
}

Pieces Storage::whole(Value value, Expression expression) {
  return {{shapes_.guard(value), {}, shapes_.shape(value), expression}};
}

Expressions::Measure Storage::measure(Value value) const {
  std::vector<Expression> roots;
  for (const Piece& piece : pieces_[value]) roots.push_back(piece.expression);
  return expressions_.measure(roots);
}

Expression Storage::viewed(Value value, const std::vector<ViewOp>& ops) {
  // A kernel knows its position only along a single, unmoved axis.
  if (!is_whole(value) || (!ops.empty() && measure(value).counts)) store(value);
  const Expression expression = pieces_[value][0].expression;
  if (ops.empty()) return expression;
  return expressions_.map_loads(expression, [&](Element type, Register view) {
    return expressions_.load(type, apply_all(ops, code_, view));
  });
}

Expression Storage::load_stored(Element type, Register view) {
  return expressions_.load(type, code_.emit(Opcode::Stored, {view}));
}

bool Storage::reads_any(Expression expression, const std::set<Register>& places) const {
  if (places.empty()) return false;
  for (const Register view : expressions_.views({expression}))
    for (std::optional<Register> next = view; next; next = code_.view_behind(*next))
      if (places.contains(*next)) return true;
  return false;
}

bool Storage::is_in_place(const Piece& piece, Register view) const {
  const std::optional<Register> loaded = expressions_.loaded_view(piece.expression);
  // A higher layer must be written again over the lower ones.
  return piece.layer == 0 && loaded && code_.opcode_of(*loaded) == Opcode::Stored &&
         code_.view_behind(*loaded) == view;
}

/// A home may hold a value as it was before an update. These are the views in which it could be
/// lost.
std::set<Register> Storage::overwritten_places(Value value, Register destination) {
  std::set<Register> places;
  if (!has_updates_) return places;
  for (const Piece& piece : pieces_[value]) {
    const Assembler::Guarded guarded(code_, piece.guard);
    const Register view = apply_all(piece.placement, code_, destination);
    if (!is_in_place(piece, view)) places.insert(piece.layer > 0 ? destination : view);
  }
  return places;
}

/// Stores the other values that still need what storing `value` will overwrite.
void Storage::rescue_readers(Value value, Register destination) {
  const std::set<Register> places = overwritten_places(value, destination);
  if (places.empty()) return;
  std::erase_if(may_read_, [&](Value other) { return !uses_.is_needed_from(other, now_); });
  const auto is_endangered = [&](const Piece& piece) {
    return reads_any(piece.expression, places);
  };
  for (const Value other : may_read_) {
    if (other == value || !std::ranges::any_of(pieces_[other], is_endangered)) continue;
    const Assembler::Guarded guarded(code_, shapes_.guard(other));
    store_into(other, homes_.new_scratch(other));
  }
}

/// Leaves out the pieces that are in their place already.
std::vector<Store> Storage::stores_into(Value value, Register destination) {
  const bool updated = top_layer(pieces_[value]) > 0;
  std::vector<Store> stores;
  for (const Piece& piece : pieces_[value]) {
    const Assembler::Guarded guarded(code_, piece.guard);
    const Register view = apply_all(piece.placement, code_, destination);
    if (is_in_place(piece, view)) continue;
    const bool copies_base =
        updated && piece.layer == 0 && expressions_.loaded_view(piece.expression);
    stores.push_back({piece.guard, piece.shape, view, piece.expression, piece.layer, copies_base});
  }
  // The runtime lets one stage read what it overwrites. Of several, each must read before any
  // writes.
  if (stores.size() == 1) return stores;
  const std::set<Register> places = overwritten_places(value, destination);
  for (Store& store : stores) {
    if (!reads_any(store.expression, places)) continue;
    const Assembler::Guarded guarded(code_, store.guard);
    const Element type = expressions_.element(store.expression);
    const Register scratch = code_.emit(Opcode::ScratchView, {store.shape}, bytes_of(type));
    stages_.add({{store.guard, store.shape, scratch, store.expression}});
    store.expression = load_stored(type, scratch);
  }
  return stores;
}

void Storage::store_into(Value value, Register destination) {
  stages_.add(stores_into(value, destination));
  pieces_[value] = whole(value, load_stored(graph_.nodes[value].element, destination));
}

void Storage::store(Value value) {
  const Assembler::Guarded guarded(code_, shapes_.guard(value));
  // A whole value is stored to save arithmetic, and is read fastest from dense memory.
  const std::optional<Register> home =
      is_whole(value) ? std::nullopt
                      : homes_.home(value, now_, needs_dense_destination(pieces_[value]));
  if (home) {
    rescue_readers(value, *home);
    may_read_.insert(value);
  }
  store_into(value, home ? *home : homes_.new_scratch(value));
}

void Storage::store_results() {
  Registers views;
  for (const Value value : graph_.results) {
    const auto index = static_cast<int>(views.size());
    if (!homes_.result(index, needs_dense_destination(pieces_[value])))
      store_into(value, homes_.new_scratch(value));
    views.push_back(homes_.result(index, false).value());
    rescue_readers(value, views.back());
  }
  std::vector<Store> all;
  for (size_t i = 0; i < views.size(); ++i)
    std::ranges::copy(stores_into(graph_.results[i], views[i]), std::back_inserter(all));
  stages_.add(all);
}

}  // namespace stride0
