#include "schedules/families/gpu/teams/team.h"

namespace stride0 {
namespace {

Vectors column_of(const std::vector<Vectors>& lanes, size_t output) {
  Vectors values;
  for (const Vectors& lane : lanes) values.push_back(lane[output]);
  return values;
}

}  // namespace

std::vector<int> held_bytes(const Kernel& kernel, const Layout& layout) {
  const stride0_grid& grid = layout.grid;
  // Its blocks are larger, and so have fewer registers for each thread.
  int room = most_held_words / (grid.form == runtime::GridForm::LongRows ? 2 : 1);
  std::vector<int> held;
  for (size_t input = 0; input < kernel.inputs.size(); ++input) {
    const int bytes = bytes_of(kernel.inputs[input]);
    const bool is_wide = (grid.wide >> input & 1) != 0;
    const int words =
        grid.unroll * (is_wide ? (grid.vector * bytes + 3) / 4 : grid.vector * ((bytes + 3) / 4));
    const bool holds =
        is_streamed(layout.access[input], grid.form) && !kernel.is_counter(input) && words <= room;
    room -= holds ? words : 0;
    held.push_back(holds ? grid.unroll * grid.vector * bytes : 0);
  }
  return held;
}

Team::Sums::Sums(GridCode& code, const Lanes& first) : lanes_(first.size(), Locals(code)) {
  set(first);
}

void Team::Sums::set(const Lanes& values) {
  for (size_t lane = 0; lane < lanes_.size(); ++lane) lanes_[lane].set(values[lane]);
}

Team::Lanes Team::Sums::get() const {
  Lanes values;
  for (const Locals& lane : lanes_) values.push_back(lane.get());
  return values;
}

Team::Team(GridCode& code, const Layout& layout, int items)
    : code_(code), layout_(layout), grid_(layout.grid), ops_(code.kernel().ops), items_(items) {
  for (const int bytes : held_bytes(code.kernel(), layout))
    held_.emplace_back(bytes > 0 ? items : 0, Locals(code));
  size_t operand = held_.size();
  for (const RegionOp& op : ops_)
    for (size_t i = 0; i < op.stored.size(); ++i)
      values_.push_back({&op, i, op.stored[i] ? std::optional(operand++) : std::nullopt});
}

void Team::sit_at(const Expr& index) {
  const Vectors quotients = code_.quotients(index, 0, runtime::most_kept_axes);
  origins_.clear();
  for (size_t operand = 0; operand < code_.operand_count(); ++operand)
    origins_.push_back(code_.locate(operand, quotients, 0, Halide::Int(64)));
  shared_inputs_.assign(held_.size(), {});
  for (size_t input = 0; input < held_.size(); ++input)
    if (is_shared_by_items(input)) shared_inputs_[input] = load(input, origin);
}

Expr Team::along_reduced_axes(size_t operand, const Expr& position) {
  if (is_shared_by_items(operand)) return index_of(0);
  return code_.locate(operand, code_.quotients(position, runtime::most_kept_axes, layout_.rank),
                      runtime::most_kept_axes, Halide::Int(64));
}

/// As words, if the access is wide.
Vectors Team::load(size_t input, int item) {
  const auto index = [&](int lane) { return origins_[input] + distance(input, item, lane); };
  if (is_wide(input, item)) return code_.read_wide(input, index(0), lanes_of(item));
  Vectors values;
  for (int lane = 0; lane < lanes_of(item); ++lane)
    values.push_back(lane > 0 && layout_.access[input].along == Along::Expands
                         ? values[0]
                         : code_.read(input, index(lane)));
  return values;
}

void Team::for_each_held(const std::function<void(size_t, int, Locals&)>& visit) {
  for (int item = 0; item < items_; ++item)
    if_present(item, [&] {
      for (size_t input = 0; input < held_.size(); ++input)
        if (!held_[input].empty()) visit(input, item, held_[input][item]);
    });
}

void Team::load_ahead() {
  for_each_held([&](size_t input, int item, Locals& values) { values.set(load(input, item)); });
}

Vectors Team::source_at(int source, int item) {
  const bool may_be_held = item >= 0 && item < items_;
  Vectors values;
  if (source < 0) {
    const Value& value = values_[~source];
    if (may_be_held && !value.items.empty()) return value.items[item].get();
    values = value.results;
    if (values.empty())
      return column_of(
          compute(*value.op, std::span(value.op->map.outputs).subspan(value.output, 1), item), 0);
  } else if (!shared_inputs_[source].empty()) {
    values = shared_inputs_[source];
    if (is_wide(source, origin)) values = code_.unpack(source, values, lanes_of(origin));
  } else {
    values = may_be_held && !held_[source].empty() ? held_[source][item].get() : load(source, item);
    return is_wide(source, item) ? code_.unpack(source, values, lanes_of(item)) : values;
  }
  values.resize(lanes_of(item), Expr(values[0]));
  return values;
}

Team::Lanes Team::compute(const RegionOp& op, std::span<const int> outputs, int item) {
  Lanes all(lanes_of(item));
  for (const int source : op.sources) {
    const Vectors values = source_at(source, item);
    for (size_t lane = 0; lane < all.size(); ++lane) all[lane].push_back(values[lane]);
  }
  for (Vectors& lane : all) lane = code_.compute(op.map, outputs, lane);
  return all;
}

void Team::store(size_t operand, int item, const Vectors& values) {
  const auto index = [&](int lane) { return origins_[operand] + distance(operand, item, lane); };
  if (is_wide(operand, item))
    return code_.when(stores(item, 0), [&] { code_.write_wide(operand, index(0), values); });
  for (int lane = 0; lane < std::ssize(values); ++lane)
    code_.when(stores(item, lane), [&] { code_.write(operand, index(lane), values[lane]); });
}

std::span<Team::Value> Team::outputs_of(const RegionOp& op) {
  return {std::ranges::find(values_, &op, &Value::op), op.stored.size()};
}

void Team::run_ops() {
  for (const RegionOp& op : ops_) {
    if (op.reduces()) {
      finish_results(op, reduce(op));
    } else {
      op.is_over_results ? map_results(op) : map_elements(op);
    }
  }
}

/// A row has one item more than a thread takes in its turn, for the elements that are left over.
void Team::map_elements(const RegionOp& op) {
  const std::span<Value> outputs = outputs_of(op);
  std::vector<std::vector<Locals>> items(outputs.size(), std::vector(items_, Locals(code_)));
  for (int item = 0; item < grid_.unroll + (grid_.form == runtime::GridForm::Columns ? 0 : 1);
       ++item)
    if_present(item, [&] {
      const Lanes lanes = compute(op, op.map.outputs, item);
      for (size_t i = 0; i < outputs.size(); ++i) {
        const Vectors values = column_of(lanes, i);
        if (item < items_) items[i][item].set(values);
        if (const std::optional<size_t> operand = outputs[i].operand) store(*operand, item, values);
      }
    });
  for (size_t i = 0; i < outputs.size(); ++i) outputs[i].items = items[i];
}

void Team::forget_elements() {
  for (Value& value : values_) value.items.clear();
}

void Team::map_results(const RegionOp& op) {
  finish_results(op, compute(op, op.map.outputs, origin));
}

void Team::finish_results(const RegionOp& op, const Lanes& lanes) {
  for (Value& value : outputs_of(op)) {
    value.results = column_of(lanes, value.output);
    if (value.operand) store(*value.operand, origin, value.results);
  }
}

Team::Lanes Team::elements(const RegionOp& op, int item) {
  return compute(op, std::span(op.map.outputs).first(op.body.outputs.size()), item);
}

Vectors Team::identity(const RegionOp& op) {
  return code_.compute(op.map, std::span(op.map.outputs).last(op.body.outputs.size()),
                       zeros_of(storage_of(op.map.inputs)));
}

Team::Lanes Team::combine(const RegionOp& op, const Lanes& earlier, Lanes later) {
  for (size_t lane = 0; lane < later.size(); ++lane)
    later[lane] = code_.combine(op, earlier[lane], later[lane]);
  return later;
}

Vectors Team::combine_either_way(const RegionOp& op, const Vectors& a, const Vectors& b) {
  if (!op.selects) return code_.combine(op, a, b);
  const Expr in_order = code_.let(a[1] < b[1]);
  return code_.combine(op, select_each(in_order, a, b), select_each(in_order, b, a));
}

bool Team::may_take_partial_results(const RegionOp& op) const {
  return op.rounds() && ops_.size() == 1 &&
         std::ranges::all_of(std::span(op.map.outputs).first(op.body.outputs.size()),
                             [&](int i) { return op.map.scalars[i].kind == Scalar::Load; });
}

Team::Lanes Team::in_sequence_or_pairwise(const RegionOp& op, int count) {
  Sums sums(code_, Lanes(lanes_of(0), zeros_of(storage_of(op.results()))));
  const auto in_sequence = [&] {
    sums.set(elements(op, 0));
    for (int item = 1; item < count; ++item)
      if_present(item, [&] { sums.set(combine(op, sums.get(), elements(op, item))); });
  };
  if (may_take_partial_results(op) && count > 3) {
    code_.when(given(grid_call.pairwise) == 0, in_sequence, [&] {
      sums.set(pairwise(op, 0, count, std::bind_front(&Team::if_present, this),
                        [&](int item) { return elements(op, item); }));
    });
  } else {
    in_sequence();
  }
  return sums.get();
}

Team::Lanes Team::pairwise(const RegionOp& op, int first, int most,
                           const std::function<void(int, const Statements::Body&)>& if_there,
                           const std::function<Lanes(int)>& value) {
  if (most == 1) return value(first);
  const Lanes earlier = pairwise(op, first, most / 2, if_there, value);
  Sums sums(code_, earlier);
  if_there(first + most / 2, [&] {
    Lanes later = pairwise(op, first + most / 2, most / 2, if_there, value);
    for (size_t lane = 0; lane < later.size(); ++lane)
      later[lane] = combine_either_way(op, earlier[lane], later[lane]);
    sums.set(later);
  });
  return sums.get();
}

Team::Lanes Team::across_threads(const RegionOp& op, const Lanes& own, const Expr& across,
                                 int most_across) {
  Sums sums(code_, own);
  const auto combine_across = [&](const Expr& distance) {
    Lanes lanes = sums.get();
    for (Vectors& lane : lanes) lane = combine_either_way(op, lane, code_.exchange(lane, distance));
    sums.set(lanes);
  };
  if (code_.on_cuda()) {
    for (int distance = most_across / 2; distance > 0; distance /= 2)
      code_.when(word_of(distance) < across, [&] { combine_across(word_of(distance)); });
  } else {
    // Each barrier under a condition would double the time that PoCL takes to compile.
    code_.loop(log2_of(across), [&](const Expr& level) {
      combine_across(code_.let(across >> (as_word(level) + 1)));
    });
  }
  return sums.get();
}

}  // namespace stride0
