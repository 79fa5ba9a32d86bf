// Scatters on a GPU, in a fixed order and without atomics. Each place of the result has one thread
// as its owner. A thread reads the indices of all positions that could meet its own, in their order,
// and applies the updates whose places it owns.
#include "lowering/grid_code.h"
#include "schedules/family.h"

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
    const Expr length = GridCode::member(offsetof(GridCall, length));
    const Expr share = code_.quotient(thread_, offsetof(GridCall, by_across));
    const Vectors origins = indices_at(thread_ - share * count_, 0);
    const Expr turns = (length + word_of(grid_.unroll - 1)) / word_of(grid_.unroll);
    code_.loop(select(share < shares, turns, word_of(0)), [&](const Expr& turn) {
      // The indices of a turn are loaded together, before any store could hold them up.
      std::vector<Update> updates;
      for (int item = 0; item < grid_.unroll; ++item) {
        const Expr position = code_.let(cast<uint32_t>(turn) * word_of(grid_.unroll) + word_of(item));
        Vectors indices = indices_at(min(position, length - word_of(1)), runtime::most_kept_axes);
        for (size_t i = 0; i < indices.size(); ++i) indices[i] = code_.let(indices[i] + origins[i]);
        Update& update = updates.emplace_back(find(indices));
        const Expr scrambled = cast<uint32_t>(update.offset) * word_of(0x9E3779B1);
        const Expr owner = cast<uint32_t>(cast<uint64_t>(scrambled) * cast<uint64_t>(shares) >> Expr(uint64_t{32}));
        update.is_valid = code_.let(update.is_valid && position < length && owner == share);
      }
      for (const Update& update : updates) code_.when(update.is_valid, [&] { apply(update); });
    });
  }

 private:
  struct Update {
    Vectors indices;  // in each operand
    Expr offset;
    Expr is_valid;
  };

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
    const Vectors aim = code_.step_through(kernel_, std::span(kernel_.outputs).last(2), inputs_at(indices));
    return {indices, aim[0], aim[1] != 0};
  }
  void apply(const Update& update) {
    Vectors targets;
    for (size_t i = kernel_.inputs.size(); i < update.indices.size(); ++i)
      targets.push_back(code_.let(cast<int64_t>(update.indices[i]) + Halide::reinterpret<int64_t>(update.offset)));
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
  [[nodiscard]] bool folds() const override { return false; }
  [[nodiscard]] bool takes_stepwise() const override { return true; }
  [[nodiscard]] bool applies(const Problem& problem) const override {
    return problem.target.is_gpu() && problem.kernel.scatters();
  }

  static bool is_once(const Problem& problem) {
    return problem.kernel.sequel->form == Sequel::ScatterOnce;
  }
  [[nodiscard]] Schedule start(const Problem& problem) const override {
    return {.family = "owners", .unroll = is_once(problem) || problem.kernel.cost() > 100 ? 1 : 8, .group = 128};
  }
  [[nodiscard]] std::vector<Knob> knobs(const Problem& /*problem*/) const override {
    return {{&Schedule::unroll, {1, 4, 8, 16}}, {&Schedule::group, {64, 128, 256}}};
  }
  [[nodiscard]] bool allows(const Problem& problem, const Schedule& schedule) const override {
    return schedule.unroll == 1 || (!is_once(problem) && schedule.unroll * problem.kernel.cost() <= 1000);
  }

  [[nodiscard]] Layout layout(const Problem& problem, const Schedule& schedule) const override {
    return {.access = Accesses(problem.pattern.access.size(), {Along::Any, Across::Any}),
            .rank = axes,
            .grid = {is_once(problem) ? runtime::GridForm::Elements : runtime::GridForm::Owners,
                     schedule.group, 1, schedule.unroll}};
  }

  void write(GridCode& code, const Layout& layout) const override {
    Writer writer(code, layout);
    layout.grid.form == runtime::GridForm::Owners ? writer.write_in_order() : writer.write_each_once();
  }
};

}  // namespace

const GpuFamily& owners_family() {
  static const Owners family;
  return family;
}

}  // namespace stride0
