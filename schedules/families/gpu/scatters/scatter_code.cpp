#include "schedules/families/gpu/scatters/scatter_code.h"

#include "schedules/families/gpu/merge_sort.h"

namespace stride0 {
namespace {

constexpr const runtime::GridCall::Sort& sort = grid_call.sort;

/// That of an update that is dropped.
Expr no_key() { return word_of(UINT32_MAX); }

}  // namespace

Expr ScatterCode::thread_number() const {
  return code_.let(GridCode::block() * grid_.threads + GridCode::thread());
}

Vectors ScatterCode::indices_at(const Expr& position, int slot) {
  const Vectors quotients = code_.quotients(position, slot, scatter_axes);
  Vectors indices;
  for (size_t operand = 0; operand < code_.operand_count(); ++operand)
    indices.push_back(code_.locate(operand, quotients, slot, Halide::Int(32)));
  return indices;
}

/// To a position among those that may meet.
Vectors ScatterCode::moved(Vectors origins, const Expr& position) {
  const Vectors distances = indices_at(position, runtime::most_kept_axes);
  for (size_t i = 0; i < origins.size(); ++i) origins[i] = code_.let(origins[i] + distances[i]);
  return origins;
}

/// Those that nothing uses cost nothing.
Vectors ScatterCode::inputs_at(const Vectors& indices) {
  Vectors inputs;
  for (size_t i = 0; i < kernel_.inputs.size(); ++i) inputs.push_back(code_.read(i, indices[i]));
  return inputs;
}

ScatterCode::Update ScatterCode::find(const Vectors& indices) {
  const Vectors aim =
      code_.step_through(kernel_.map(), kernel_.offset_and_validity(), inputs_at(indices));
  return {indices, Halide::reinterpret<int64_t>(aim[0]), aim[1] != 0};
}

Vectors ScatterCode::targets_of(const Vectors& indices, const Expr& offset) {
  Vectors targets;
  for (size_t i = kernel_.inputs.size(); i < indices.size(); ++i)
    targets.push_back(code_.let(as_index(indices[i]) + offset));
  return targets;
}

Vectors ScatterCode::elements_of(const Vectors& inputs) {
  const std::span<const int> outputs = kernel_.map().outputs;
  return code_.step_through(kernel_.map(), outputs.first(outputs.size() - 2), inputs);
}

void ScatterCode::write_each_alone() {
  const Expr first =
      code_.let(GridCode::block() * (grid_.threads * grid_.unroll) + GridCode::thread());
  const RegionOp& op = kernel_.lead();
  std::vector<Update> updates;
  updates.reserve(grid_.unroll);
  for (int item = 0; item < grid_.unroll; ++item)
    updates.push_back(
        find(indices_at(min(first + item * grid_.threads, given(grid_call.count) - 1), 0)));
  for (int item = 0; const auto& [indices, offset, is_valid] : updates)
    code_.when(first + item++ * grid_.threads < given(grid_call.count) && is_valid, [&] {
      const Vectors targets = targets_of(indices, offset);
      if (op.order == RegionOp::AnyOrder)
        return code_.scatter(kernel_, inputs_at(indices), targets);
      code_.combine_atomically(kernel_.inputs.size(), targets[0], op.orderless_op().value(),
                               is(op.results()[0], Signed), elements_of(inputs_at(indices))[0]);
    });
}

void ScatterCode::write_in_order() {
  const Expr thread = thread_number();
  const Expr length = as_word(given(grid_call.length));
  const Vectors origins = indices_at(thread, 0);
  code_.loop(select(thread < given(grid_call.count), (length + (grid_.unroll - 1)) / grid_.unroll,
                    word_of(0)),
             [&](const Expr& iteration) {
               // The indices of an iteration are loaded together, before any store could hold them
               // up.
               const Expr first = code_.let(as_word(iteration) * grid_.unroll);
               std::vector<Update> updates;
               updates.reserve(grid_.unroll);
               for (int item = 0; item < grid_.unroll; ++item)
                 updates.push_back(find(moved(origins, min(first + item, length - 1))));
               for (int item = 0; const auto& [indices, offset, is_valid] : updates)
                 code_.when(first + item++ < length && is_valid, [&] {
                   code_.scatter(kernel_, inputs_at(indices), targets_of(indices, offset));
                 });
             });
}

void ScatterCode::write_sorted(int pass) {
  if (pass == runtime::ApplyUpdates) return apply_sorted_updates();
  MergeSort sorter(code_, grid_);
  if (pass == runtime::MergeRuns) return sorter.merge_runs();
  sorter.sort_tiles([&](const Expr& list, const Expr& position) {
    const Update update = find(moved(indices_at(list * given(sort.columns), 0), position));
    return select(update.is_valid, as_word(update.offset - given(sort.lowest)), no_key());
  });
}

void ScatterCode::apply_sorted_updates() {
  const int lanes = grid_.vector;
  const int stretch = grid_.unroll;
  const Expr thread = thread_number();
  const Expr length = given(sort.length);
  const Expr row = code_.quotient(thread, sort.by_columns);
  const Expr list = code_.quotient(row, sort.by_row);
  const Expr start = code_.let((row - list * given(sort.row_blocks)) * stretch);
  const auto word_at = [&](const Expr& rank) {
    return code_.let(
        select(rank < length, MergeSort::word_at(list, min(rank, length - 1)), Expr(~uint64_t{0})));
  };
  const auto key_of = [&](const Expr& word) { return code_.let(as_word(word >> 32)); };
  const auto is_wide = [&](size_t input) { return (grid_.wide >> input & 1) != 0; };
  const auto aside = [&](size_t operand, int lane) {
    return GridCode::term(operand, 0, Halide::Int(32)) * lane;
  };

  code_.when(list < given(sort.rows), [&] {
    const Vectors origins = indices_at(thread * lanes - (row - list) * given(sort.columns), 0);
    const Expr earlier_key = key_of(word_at(start - 1));
    const Expr last_key = key_of(word_at(start + (stretch - 1)));
    const auto is_ours = [&](const Expr& key) {
      return code_.let(key != earlier_key && key <= last_key && key != no_key());
    };
    Locals next(code_, {start, earlier_key});
    std::vector<Locals> states(lanes, Locals(code_));
    for (Locals& state : states) state.set(zeros_of(storage_of(kernel_.results())));

    code_.repeat([&] {
      const Vectors from = next.get();
      Vectors keys = {from[1]};
      Vectors words;
      for (int i = 0; i <= stretch; ++i)
        keys.push_back(key_of(words.emplace_back(word_at(from[0] + i))));
      // All updates are on their way before the first is needed.
      std::vector<std::vector<Locals>> loaded(stretch,
                                              std::vector(kernel_.inputs.size(), Locals(code_)));
      for (int i = 0; i < stretch; ++i)
        code_.when(is_ours(keys[i + 1]), [&] {
          const Vectors indices = moved(origins, as_word(words[i]));
          for (size_t input = 0; input < kernel_.inputs.size(); ++input) {
            Vectors values =
                is_wide(input) ? code_.read_wide(input, indices[input], lanes) : Vectors();
            for (int lane = 0; lane < lanes && !is_wide(input); ++lane)
              values.push_back(code_.read(input, indices[input] + aside(input, lane)));
            loaded[i][input].set(values);
          }
        });
      for (int i = 0; i < stretch; ++i)
        code_.when(is_ours(keys[i + 1]), [&] {
          const Vectors targets = targets_of(origins, as_index(keys[i + 1]) + given(sort.lowest));
          const auto for_targets =
              [&](const std::function<void(int, size_t, size_t, const Expr&)>& body) {
                for (int lane = 0; lane < lanes; ++lane)
                  for (size_t k = 0, operand = kernel_.inputs.size(); k < targets.size();
                       ++k, ++operand)
                    body(lane, k, operand, targets[k] + as_index(aside(operand, lane)));
              };
          code_.when(keys[i] != keys[i + 1], [&] {
            std::vector<Vectors> values(lanes);
            for_targets([&](int lane, size_t, size_t operand, const Expr& index) {
              values[lane].push_back(code_.read(operand, index));
            });
            for (int lane = 0; lane < lanes; ++lane) states[lane].set(values[lane]);
          });
          std::vector<Vectors> values(lanes);
          for (size_t input = 0; input < kernel_.inputs.size(); ++input) {
            const Vectors own = is_wide(input) ? code_.unpack(input, loaded[i][input].get(), lanes)
                                               : loaded[i][input].get();
            for (int lane = 0; lane < lanes; ++lane) values[lane].push_back(own[lane]);
          }
          const ScalarFunction& body = kernel_.lead().body;
          for (int lane = 0; lane < lanes; ++lane) {
            Vectors both = states[lane].get();
            std::ranges::copy(elements_of(values[lane]), std::back_inserter(both));
            states[lane].set(values[lane] = code_.step_through(body, body.outputs, both));
          }
          code_.when(keys[i + 1] != keys[i + 2], [&] {
            for_targets([&](int lane, size_t k, size_t operand, const Expr& index) {
              code_.write(operand, index, values[lane][k]);
            });
          });
        });
      next.set({from[0] + stretch, keys[stretch]});
      return is_ours(keys.back());
    });
  });
}

}  // namespace stride0
