// Reductions and scans on a GPU whose order is not free. A block takes a few columns, a
// tile at a time. All its threads load the tile and compute its elements; one thread for each
// column reduces them; and all store the running results.
#include "lowering/emit/funcs.h"
#include "lowering/emit/grid_code.h"
#include "schedules/budget.h"

namespace stride0 {
namespace {

using Halide::cast;

/// The types of a step's elements, and then those of the results that a scan stores.
std::vector<Halide::Type> shared_types(const Kernel& kernel) {
  const ScalarFunction& body = kernel.lead().body;
  std::vector<Halide::Type> types;
  for (const Element type : std::span(body.inputs).subspan(body.outputs.size()))
    types.push_back(storage_of(type));
  if (kernel.lead().scans())
    for (const Element type : kernel.results()) types.push_back(storage_of(type));
  return types;
}

class Writer {
 public:
  Writer(GridCode& code, const Layout& layout)
      : code_(code),
        kernel_(code.kernel()),
        layout_(layout),
        grid_(layout.grid),
        columns_(given(grid_call.across)),
        length_(cast<uint64_t>(given(grid_call.length))),
        steps_(code.let(word_of(int64_t{grid_.threads} * grid_.unroll) >> log2_of(columns_))),
        arrays_(code.share(shared_types(kernel_), grid_.threads * (grid_.unroll + 1))),
        elements_(kernel_.map().outputs.size() - kernel_.results().size()),
        state_(code) {}

  void write() {
    for (int iteration = 0; iteration < grid_.unroll; ++iteration)
      items_.push_back(item_of(iteration));
    const Item own = item_at(GridCode::thread(), word_of(0));
    const Expr zero = Expr(uint64_t{0});
    state_.set(code_.compute(kernel_.map(), std::span(kernel_.map().outputs).subspan(elements_),
                             read(own, zero)));
    const Expr walks = code_.let(GridCode::thread() < columns_);
    const Expr shift = cast<uint64_t>(log2_of(steps_));
    code_.loop(((length_ - 1) >> shift) + 1, [&](const Expr& tile) {
      const Expr first = code_.let(cast<uint64_t>(tile) << shift);
      const Expr count = code_.let(cast<uint32_t>(min(length_ - first, cast<uint64_t>(steps_))));
      bring(first, count);
      code_.barrier();
      code_.when(walks, [&] { walk(own.slot, count); });
      code_.barrier();
      if (!scans()) return;
      for (const Item& item : items_)
        code_.when(item.exists && item.step < count, [&] {
          Vectors results;
          for (size_t i = elements_; i < arrays_.size(); ++i)
            results.push_back(code_.load_shared(arrays_[i], item.slot));
          write(item, first + cast<uint64_t>(item.step), results);
        });
    });
    if (!scans()) code_.when(walks && own.exists, [&] { write(own, zero, state_.get()); });
  }

 private:
  /// A place in the tile.
  struct Item {
    Expr step;
    Expr slot;  // in shared memory
    Expr exists;
    Vectors columns;  // where its column starts in each operand
  };

  [[nodiscard]] bool scans() const { return kernel_.lead().scans(); }

  Item item_at(const Expr& column, const Expr& step) {
    const Expr count = given(grid_call.count);
    const Expr number = code_.let(GridCode::block() * columns_ + column);
    // One spare element keeps the columns in different banks.
    Item item{code_.let(step), code_.let(column * (steps_ + word_of(1)) + step), number < count};
    const Vectors quotients =
        code_.quotients(min(number, count - word_of(1)), 0, runtime::most_kept_axes);
    for (size_t operand = 0; operand < code_.operand_count(); ++operand)
      item.columns.push_back(code_.locate(operand, quotients, 0, Halide::Int(64)));
    return item;
  }

  /// Neighbouring threads take neighbouring columns if those are dense, and else neighbouring
  /// steps.
  Item item_of(int iteration) {
    const Expr number = GridCode::thread() + word_of(int64_t{iteration} * grid_.threads);
    if (all_among(std::span(layout_.access).first(kernel_.inputs.size()),
                  {Along::Expands, Along::Dense}))
      return item_at(GridCode::thread() & (columns_ - word_of(1)), number >> log2_of(columns_));
    return item_at(number >> log2_of(steps_), number & (steps_ - word_of(1)));
  }

  Expr locate(size_t operand, const Item& item, const Vectors& position) {
    return item.columns[operand] +
           code_.locate(operand, position, runtime::most_kept_axes, Halide::Int(64));
  }
  Vectors read(const Item& item, const Expr& position) {
    const Vectors quotients = code_.quotients(position, runtime::most_kept_axes, layout_.rank);
    Vectors values;
    for (size_t input = 0; input < kernel_.inputs.size(); ++input)
      values.push_back(code_.read(input, locate(input, item, quotients)));
    return values;
  }
  void write(const Item& item, const Expr& position, const Vectors& values) {
    for (size_t i = 0; i < values.size(); ++i) {
      const size_t operand = kernel_.inputs.size() + i;
      code_.write(operand, locate(operand, item, {position}), values[i]);
    }
  }

  void bring(const Expr& first, const Expr& count) {
    std::vector<Vectors> inputs;
    inputs.reserve(items_.size());
    for (const Item& item : items_)
      inputs.push_back(read(item, first + cast<uint64_t>(min(item.step, count - word_of(1)))));
    for (size_t iteration = 0; iteration < items_.size(); ++iteration) {
      const Vectors values = code_.compute(
          kernel_.map(), std::span(kernel_.map().outputs).first(elements_), inputs[iteration]);
      for (size_t i = 0; i < elements_; ++i)
        code_.store_shared(arrays_[i], items_[iteration].slot, values[i]);
    }
  }

  /// Several steps are loaded at once, since a load from shared memory takes as long as they all
  /// do.
  void walk(const Expr& first_slot, const Expr& count) {
    const auto take = [&](const Expr& first, const Expr& iterations, int together) {
      code_.loop(iterations, [&](const Expr& iteration) {
        const Expr slot = code_.let(first + cast<uint32_t>(iteration) * word_of(together));
        std::vector<Vectors> steps(together);
        for (int step = 0; step < together; ++step)
          for (size_t i = 0; i < elements_; ++i)
            steps[step].push_back(code_.load_shared(arrays_[i], slot + word_of(step)));
        for (int step = 0; step < together; ++step) {
          const Vectors state = code_.combine(kernel_.lead(), state_.get(), steps[step]);
          state_.set(state);
          for (size_t i = elements_; i < arrays_.size(); ++i)
            code_.store_shared(arrays_[i], slot + word_of(step), state[i - elements_]);
        }
      });
    };
    const int together = Budget(Kernel::of({.map = kernel_.lead().body}), {.device = Device::Cuda})
                                 .shared_by(4)
                                 .allows(8)
                             ? 8
                             : 1;
    const Expr rest = code_.let(count % word_of(together));
    take(first_slot, count / word_of(together), together);
    if (together > 1) take(first_slot + count - rest, rest, 1);
  }

  GridCode& code_;
  const Kernel& kernel_;
  const Layout& layout_;
  const stride0_grid& grid_;
  Expr columns_;  // of a tile
  Expr length_;
  Expr steps_;  // of a tile
  std::vector<GridCode::Shared> arrays_;
  size_t elements_;  // of one step
  Locals state_;
  std::vector<Item> items_;
};

class Sequence final : public GpuFamily {
  [[nodiscard]] std::string_view name() const override { return "sequence"; }
  [[nodiscard]] std::string_view purpose() const override {
    return "a thread walks each column, which its block loads and stores a tile at a time";
  }
  [[nodiscard]] bool reduces() const override { return true; }
  [[nodiscard]] bool applies(const Problem& problem) const override {
    return problem.target.is_gpu() && !problem.kernel.lead().is_divisible() &&
           problem.kernel.ops.size() == 1 && !scan_family().applies(problem);
  }

  [[nodiscard]] Schedule start(const Problem& problem) const override {
    // A scan along rows has the general pattern too, and is common enough for the longer code.
    const bool is_rare = problem.is_general() && !problem.kernel.lead().scans();
    Schedule schedule{.family = "sequence", .unroll = is_rare ? 2 : 8, .group = 128};
    while (!allows(problem, schedule)) schedule.unroll /= 2;
    return schedule;
  }
  [[nodiscard]] std::vector<Knob> knobs(const Problem& /*problem*/) const override {
    return {{&Schedule::unroll, {1, 2, 4, 8, 16}}, {&Schedule::group, {64, 128, 256}}};
  }
  [[nodiscard]] bool allows(const Problem& problem, const Schedule& schedule) const override {
    int bytes = 0;
    for (const Halide::Type type : shared_types(problem.kernel)) bytes += type.bytes();
    const auto operands = static_cast<int>(problem.pattern.access.size());
    return bytes * schedule.group * (schedule.unroll + 1) <= most_shared_bytes &&
           (schedule.unroll == 1 ||
            (schedule.unroll * operands <= 48 && Budget(problem).allows(schedule.unroll)));
  }

  [[nodiscard]] Layout layout(const Problem& problem, const Schedule& schedule) const override {
    Layout layout{.access = problem.any_access(),
                  .rank = std::min(problem.pattern.axes, runtime::most_reduced_axes),
                  .grid = {runtime::GridForm::Sequence, schedule.group, 1, schedule.unroll}};
    if (problem.inputs_among({Along::Expands, Along::Dense}))
      for (size_t i = 0; i < problem.kernel.inputs.size(); ++i)
        layout.access[i].along = problem.pattern.access[i].along;
    return layout;
  }

  void write(GridCode& code, const Schedule& /*schedule*/, const Layout& layout,
             int /*pass*/) const override {
    Writer(code, layout).write();
  }
};

}  // namespace

const GpuFamily& sequence_family() {
  static const Sequence family;
  return family;
}

}  // namespace stride0
