// Scatters on a GPU, in a fixed order and without atomics. Each place of the result has one thread
// as its owner. A thread reads the indices of all positions that could meet its own, in their
// order, and applies the updates whose places it owns. Where many positions could, the threads of a
// block first list those of their places together.
#include "lowering/emit/grid_code.h"
#include "schedules/budget.h"

namespace stride0 {
namespace {

using Halide::cast;
using runtime::GridCall;

/// So that all fit in a GridCall, whichever of them positions may meet along.
constexpr int axes = runtime::most_reduced_axes;

class Writer {
 public:
  Writer(GridCode& code, const Layout& layout)
      : code_(code),
        kernel_(code.kernel()),
        grid_(layout.grid),
        count_(GridCode::member(offsetof(GridCall, count))),
        thread_(code.let(GridCode::block() * word_of(grid_.threads) + GridCode::thread())) {}

  void write_each_once() {
    code_.when(thread_ < count_, [&] {
      const Update update = find(indices_at(thread_, 0));
      code_.when(update.is_valid, [&] { apply(update); });
    });
  }

  void write_in_order() {
    const Expr shares = GridCode::member(offsetof(GridCall, runs));
    const Expr share = code_.quotient(thread_, offsetof(GridCall, by_across));
    const Vectors origins = indices_at(thread_ - share * count_, 0);
    const Expr iterations = (length() + word_of(grid_.unroll - 1)) / word_of(grid_.unroll);
    code_.loop(select(share < shares, iterations, word_of(0)), [&](const Expr& iteration) {
      // The indices of an iteration are loaded together, before any store could hold them up.
      std::vector<Update> updates;
      for (int item = 0; item < grid_.unroll; ++item) {
        Update& update = updates.emplace_back(
            find_at(origins, cast<uint32_t>(iteration) * word_of(grid_.unroll) + word_of(item)));
        update.is_valid = code_.let(update.is_valid && among(scrambled(update), shares) == share);
      }
      for (const Update& update : updates) code_.when(update.is_valid, [&] { apply(update); });
    });
  }

  /// A block has a share of the places, and some columns. Each of its teams has a part of that
  /// share, and a thread for each column.
  void write_by_blocks() {
    const auto member = [](size_t offset) { return GridCode::member(offset); };
    const Expr shares = member(offsetof(GridCall, runs));
    const Expr across = member(offsetof(GridCall, across));
    const Expr columns = member(offsetof(GridCall, extents));
    const Expr part = code_.quotient(GridCode::block(), offsetof(GridCall, by_runs));
    const Expr share = code_.let(GridCode::block() - part * shares);
    const Expr row = code_.quotient(part, offsetof(GridCall, by_blocks));
    const Expr team = code_.quotient(GridCode::thread(), offsetof(GridCall, by_across));
    const Expr column = code_.let(
        (part - row * member(offsetof(GridCall, blocks)) - team) * across + GridCode::thread());
    const Vectors origins = indices_at(row * columns + min(column, columns - word_of(1)), 0);

    const int batch = grid_.threads * grid_.unroll;
    const GridCode::Shared list =
        code_.share({Halide::UInt(32)}, batch + grid_.threads / runtime::warp_threads)[0];
    code_.loop((length() + word_of(batch - 1)) / word_of(batch), [&](const Expr& iteration) {
      const Expr first = code_.let(cast<uint32_t>(iteration) * word_of(batch));
      Vectors entries;
      Vectors are_ours;
      for (int item = 0; item < grid_.unroll; ++item) {
        const Expr number = GridCode::thread() * word_of(grid_.unroll) + word_of(item);
        const Update update = find_at(origins, first + number);
        const Expr key = scrambled(update);
        are_ours.push_back(code_.let(update.is_valid && among(key, shares) == share));
        const Expr owner = among(key * shares, member(offsetof(GridCall, teams)));
        entries.push_back(number | owner << word_of(16));
      }
      const Expr listed = fill(list, batch, entries, are_ours);
      code_.loop(select(column < columns, listed, word_of(0)), [&](const Expr& at) {
        const Expr entry = code_.load_shared(list, at);
        code_.when(entry >> word_of(16) == team,
                   [&] { apply(find_at(origins, first + (entry & word_of(0xFFFF)))); });
      });
      code_.barrier();
    });
  }

 private:
  struct Update {
    Vectors indices;  // in each operand
    Expr offset;
    Expr is_valid;
  };

  static Expr length() { return GridCode::member(offsetof(GridCall, length)); }
  Expr scrambled(const Update& update) {
    return code_.let(cast<uint32_t>(update.offset) * word_of(0x9E3779B1));
  }
  /// Scales a word to a number under `count`.
  static Expr among(const Expr& word, const Expr& count) {
    return cast<uint32_t>(cast<uint64_t>(word) * cast<uint64_t>(count) >> Expr(uint64_t{32}));
  }

  /// Writes the wanted entries of all threads in their order, and gives their number. The list has
  /// a word for each warp from `spare` on.
  Expr fill(const GridCode::Shared& list, int spare, const Vectors& entries,
            const Vectors& are_wanted) {
    Expr in_warp = word_of(0);
    for (const Expr& is_wanted : are_wanted)
      in_warp = code_.let(in_warp + cast<uint32_t>(is_wanted));
    Expr next = word_of(0);
    for (int distance = 1; distance < runtime::warp_threads; distance *= 2) {
      const Expr theirs = code_.exchange({in_warp}, word_of(distance))[0];
      next = code_.let(next + select((GridCode::thread() & word_of(distance)) != word_of(0), theirs,
                                     word_of(0)));
      in_warp = code_.let(in_warp + theirs);
    }
    const Expr warp = code_.let(GridCode::thread() / word_of(runtime::warp_threads));
    code_.when(GridCode::thread() == warp * word_of(runtime::warp_threads),
               [&] { code_.store_shared(list, warp + word_of(spare), in_warp); });
    code_.barrier();
    Expr total = word_of(0);
    for (int other = 0; other < grid_.threads / runtime::warp_threads; ++other) {
      const Expr theirs = code_.load_shared(list, spare + other);
      next = code_.let(next + select(word_of(other) < warp, theirs, word_of(0)));
      total = code_.let(total + theirs);
    }
    for (size_t i = 0; i < entries.size(); ++i) {
      code_.when(are_wanted[i], [&] { code_.store_shared(list, next, entries[i]); });
      next = code_.let(next + cast<uint32_t>(are_wanted[i]));
    }
    code_.barrier();
    return total;
  }

  Vectors indices_at(const Expr& position, int slot) {
    const Vectors quotients = code_.quotients(position, slot, axes);
    Vectors indices;
    for (size_t operand = 0; operand < code_.operand_count(); ++operand)
      indices.push_back(code_.locate(operand, quotients, slot, Halide::Int(32)));
    return indices;
  }
  /// Those that nothing uses cost nothing.
  Vectors inputs_at(const Vectors& indices) {
    Vectors inputs;
    for (size_t i = 0; i < kernel_.inputs.size(); ++i) inputs.push_back(code_.read(i, indices[i]));
    return inputs;
  }

  Update find(const Vectors& indices) {
    const Vectors aim =
        code_.step_through(kernel_.map(), kernel_.offset_and_validity(), inputs_at(indices));
    return {indices, aim[0], aim[1] != 0};
  }
  /// Not valid past the last position.
  Update find_at(const Vectors& origins, const Expr& position) {
    Vectors indices = indices_at(min(position, length() - word_of(1)), runtime::most_kept_axes);
    for (size_t i = 0; i < indices.size(); ++i) indices[i] = code_.let(indices[i] + origins[i]);
    Update update = find(indices);
    update.is_valid = code_.let(update.is_valid && position < length());
    return update;
  }
  void apply(const Update& update) {
    Vectors targets;
    for (size_t i = kernel_.inputs.size(); i < update.indices.size(); ++i)
      targets.push_back(code_.let(cast<int64_t>(update.indices[i]) +
                                  Halide::reinterpret<int64_t>(update.offset)));
    code_.scatter(kernel_, inputs_at(update.indices), targets);
  }

  GridCode& code_;
  const Kernel& kernel_;
  const stride0_grid& grid_;
  Expr count_;
  Expr thread_;
};

class Owners final : public GpuFamily {
  [[nodiscard]] std::string_view name() const override { return "owners"; }
  [[nodiscard]] std::string_view purpose() const override {
    return "each place of a scatter's result has one thread, which applies its updates in order";
  }
  [[nodiscard]] bool reduces() const override { return false; }
  [[nodiscard]] bool writes_statements() const override { return true; }
  [[nodiscard]] bool applies(const Problem& problem) const override {
    return problem.target.is_gpu() && problem.kernel.scatters();
  }

  static bool is_once(const Problem& problem) {
    return problem.kernel.lead().order == RegionOp::AnyOrder;
  }
  [[nodiscard]] Schedule start(const Problem& problem) const override {
    return {.family = "owners",
            .unroll = is_once(problem) || !Budget(problem).allows(8) ? 1 : 8,
            .group = 128};
  }
  [[nodiscard]] std::vector<Knob> knobs(const Problem& /*problem*/) const override {
    return {{&Schedule::unroll, {1, 4, 8, 16}}, {&Schedule::group, {64, 128, 256}}};
  }
  [[nodiscard]] bool allows(const Problem& problem, const Schedule& schedule) const override {
    return schedule.unroll == 1 || (!is_once(problem) && Budget(problem).allows(schedule.unroll));
  }

  [[nodiscard]] Layout layout(const Problem& problem, const Schedule& schedule) const override {
    return {.access = Accesses(problem.pattern.access.size(), {Along::Any, Across::Any}),
            .rank = axes,
            .grid = {is_once(problem) ? runtime::GridForm::Elements : runtime::GridForm::Owners,
                     schedule.group, 1, schedule.unroll}};
  }

  void write(GridCode& code, const Layout& layout) const override {
    Writer writer(code, layout);
    layout.grid.form == runtime::GridForm::Owners ? writer.write_in_order()
                                                  : writer.write_each_once();
  }
};

class OwnerBlocks final : public GpuFamily {
  [[nodiscard]] std::string_view name() const override { return "owner_blocks"; }
  [[nodiscard]] std::string_view purpose() const override {
    return "a block lists the updates of its places of a scatter's result, and applies them in "
           "order";
  }
  [[nodiscard]] bool reduces() const override { return false; }
  [[nodiscard]] bool writes_statements() const override { return true; }
  [[nodiscard]] bool applies(const Problem& problem) const override {
    const Kernel& kernel = problem.kernel;
    return problem.target.is_gpu() && kernel.scatters() &&
           kernel.lead().order == RegionOp::InSequence &&
           (problem.outputs_are(Along::Expands) ||
            !problem.varies_along_a_row(kernel.offset_and_validity()));
  }

  [[nodiscard]] Schedule start(const Problem& problem) const override {
    return {.family = "owner_blocks",
            .unroll = Budget(problem).shared_by(2).allows(4) ? 4 : 1,
            .group = 256};
  }
  [[nodiscard]] std::vector<Knob> knobs(const Problem& /*problem*/) const override {
    return {{&Schedule::unroll, {1, 4, 8, 16}}, {&Schedule::group, {64, 128, 256}}};
  }
  [[nodiscard]] bool allows(const Problem& problem, const Schedule& schedule) const override {
    return schedule.unroll == 1 || Budget(problem).allows(schedule.unroll);
  }

  [[nodiscard]] Layout layout(const Problem& problem, const Schedule& schedule) const override {
    Layout layout{.access = problem.any_rows(),
                  .rank = axes,
                  .grid = {runtime::GridForm::OwnerBlocks, schedule.group, 1, schedule.unroll}};
    for (Access& operand : layout.access)
      if (operand.along != Along::Expands) operand.along = Along::Any;
    return layout;
  }

  void write(GridCode& code, const Layout& layout) const override {
    Writer(code, layout).write_by_blocks();
  }
};

}  // namespace

const GpuFamily& owner_blocks_family() {
  static const OwnerBlocks family;
  return family;
}

const GpuFamily& owners_family() {
  static const Owners family;
  return family;
}

}  // namespace stride0
