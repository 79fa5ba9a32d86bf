// Transposed operands on a GPU. A block reads a tile along the operand's dense axis into shared
// memory and writes it along the output's, so that both are coalesced.
#include "lowering/emit/grid_code.h"
#include "schedules/budget.h"

namespace stride0 {
namespace {

constexpr int warp = runtime::warp_threads;

class Writer {
 public:
  Writer(GridCode& code, const Layout& layout)
      : code_(code),
        kernel_(code.kernel()),
        layout_(layout),
        vector_(layout.grid.vector),
        items_(layout.columns * layout.rows / layout.grid.threads / vector_),
        // One spare element in each row keeps a column out of a single bank.
        pitch_(word_of(layout.columns + 1)) {
    const Vectors quotients = code.quotients(GridCode::block(), 0, std::max(layout.rank, 3));
    for (size_t operand = 0; operand < code.operand_count(); ++operand)
      corners_.push_back(code.locate(operand, quotients, 0, Halide::Int(32)));
    for (const int axis : {0, 1}) {
      const Expr side = word_of(axis == 0 ? layout.columns : layout.rows);
      const Expr extent = given(grid_call.extents[axis]);
      Expr tile = quotients[axis];
      if (axis + 1 < layout.rank)
        tile -= quotients[axis + 1] * ((extent + side - word_of(1)) / side);
      last_[axis] = code.let(extent - tile * side - word_of(1));
    }
  }

  void write() {
    std::vector<size_t> transposed;
    std::vector<Halide::Type> types;
    for (size_t input = 0; input < kernel_.inputs.size(); ++input) {
      if (layout_.access[input].along != Along::Transposed) continue;
      transposed.push_back(input);
      types.push_back(code_.type_of(input));
    }
    const auto tiles = code_.share(types, (layout_.columns + 1) * layout_.rows);
    // By item and input, for each lane.
    std::vector<std::vector<Vectors>> inputs(items_);
    for (int item = 0; item < items_; ++item)
      for (size_t input = 0; input < kernel_.inputs.size(); ++input)
        inputs[item].push_back(
            read(input, within_bounds(place_of(item, is_transposed(input)), is_transposed(input))));
    for (int item = 0; item < items_; ++item)
      for (size_t i = 0; i < tiles.size(); ++i)
        for (int lane = 0; lane < vector_; ++lane)
          code_.store_shared(tiles[i], slot(place_of(item, true)) + pitch_ * lane,
                             inputs[item][transposed[i]][lane]);
    code_.barrier();
    for (int item = 0; item < items_; ++item)
      for (size_t i = 0; i < tiles.size(); ++i)
        for (int lane = 0; lane < vector_; ++lane)
          inputs[item][transposed[i]][lane] =
              code_.load_shared(tiles[i], slot(place_of(item, false)) + lane);
    for (int item = 0; item < items_; ++item) {
      const Place place = place_of(item, false);
      code_.when(place[0] <= last_[0] && place[1] <= last_[1],
                 [&] { finish(place, inputs[item]); });
    }
  }

 private:
  /// A column and a row of the tile.
  using Place = std::array<Expr, 2>;

  [[nodiscard]] bool is_transposed(size_t input) const {
    return layout_.access[input].along == Along::Transposed;
  }

  /// Neighbouring threads go along a row, or else `down` a column.
  [[nodiscard]] Place place_of(int item, bool down) const {
    const int side = (down ? layout_.rows : layout_.columns) / vector_;
    const int together = std::min(side, warp);
    const int turns = side / together;
    const Expr along = (GridCode::thread() % together + item % turns * together) * vector_;
    const Expr across =
        GridCode::thread() / together + item / turns * (layout_.grid.threads / together);
    return down ? Place{across, along} : Place{along, across};
  }
  [[nodiscard]] Place within_bounds(const Place& place, bool down) const {
    return {min(place[0], last_[0] - (down ? 0 : vector_ - 1)),
            min(place[1], last_[1] - (down ? vector_ - 1 : 0))};
  }

  Vectors read(size_t input, const Place& place) {
    if ((layout_.grid.wide >> input & 1) != 0)
      return code_.unpack(input, code_.read_wide(input, locate(input, place), vector_), vector_);
    Vectors lanes;
    for (int lane = 0; lane < vector_; ++lane)
      lanes.push_back(lane > 0 && layout_.access[input].along == Along::Expands
                          ? lanes[0]
                          : code_.read(input, locate(input, {place[0] + lane, place[1]})));
    return lanes;
  }

  void finish(const Place& place, const std::vector<Vectors>& inputs) {
    std::vector<Vectors> outputs(kernel_.results().size());
    for (int lane = 0; lane < vector_; ++lane) {
      Vectors own;
      for (const Vectors& input : inputs) own.push_back(input[lane]);
      for (size_t i = 0;
           const Expr& result : code_.compute(kernel_.map(), kernel_.map().outputs, own))
        outputs[i++].push_back(result);
    }
    for (size_t operand = inputs.size(); const Vectors& lanes : outputs) {
      const Expr index = locate(operand, place);
      vector_ > 1 ? code_.write_wide(operand, index, lanes) : code_.write(operand, index, lanes[0]);
      ++operand;
    }
  }

  [[nodiscard]] Expr slot(const Place& place) const { return place[1] * pitch_ + place[0]; }

  [[nodiscard]] Expr locate(size_t operand, const Place& place) const {
    const Along along = layout_.access[operand].along;
    Expr index = corners_[operand];
    for (const int axis : {0, 1}) {
      const bool is_dense = along == (axis == 0 ? Along::Dense : Along::Transposed);
      index +=
          Halide::cast<int32_t>(place[axis]) *
          (is_dense ? 1
                    : GridCode::term(operand, runtime::max_kernel_rank + axis, Halide::Int(32)));
    }
    return index;
  }

  GridCode& code_;
  const Kernel& kernel_;
  const Layout& layout_;
  int vector_;
  int items_;  // for each thread
  Expr pitch_;
  Vectors corners_;
  Place last_;  // that lies in the operands
};

class SharedTiles final : public GpuFamily {
  [[nodiscard]] std::string_view name() const override { return "shared_tiles"; }
  [[nodiscard]] std::string_view purpose() const override {
    return "transposes tiles through shared memory";
  }
  [[nodiscard]] bool reduces() const override { return false; }

  [[nodiscard]] bool applies(const Problem& problem) const override {
    const auto transposed =
        std::ranges::count(problem.pattern.access, Along::Transposed, &Access::along);
    return problem.target.is_gpu() && transposed >= 1 && transposed <= 2 &&
           problem.outputs_are(Along::Dense) && problem.row_holds(warp) &&
           problem.pattern.axes >= 2;
  }

  [[nodiscard]] Schedule start(const Problem& problem) const override {
    const bool is_light =
        Budget(problem).shared_by(5).allows(2) && problem.kernel.inputs.size() <= 4;
    return {.family = "shared_tiles",
            .unroll = is_light && problem.row_holds(2 * warp) ? 2 : 1,
            .rows = warp,
            .group = 256};
  }
  [[nodiscard]] std::vector<Schedule> untuned(const Problem& problem,
                                              bool /*static_inner*/) const override {
    Schedule wide = start(problem);
    wide.vector =
        16 / std::max(bytes_of(std::ranges::max(problem.kernel.operands(), {}, bytes_of)), 4);
    if (allows(problem, wide)) return {wide, start(problem)};
    return {start(problem)};
  }
  [[nodiscard]] std::vector<Knob> knobs(const Problem& /*problem*/) const override {
    return {{&Schedule::vector, {1, 2, 4}},
            {&Schedule::unroll, {1, 2}},
            {&Schedule::rows, {warp, 2 * warp}},
            {&Schedule::group, {64, 128, 256}}};
  }
  [[nodiscard]] bool allows(const Problem& problem, const Schedule& schedule) const override {
    int bytes = 0;
    for (size_t i = 0; i < problem.kernel.inputs.size(); ++i)
      if (problem.pattern.access[i].along == Along::Transposed)
        bytes += bytes_of(problem.kernel.inputs[i]);
    const int columns = warp * schedule.unroll;
    return (schedule.vector == 1 || (problem.target.device == Device::Cuda &&
                                     problem.pattern.inner % schedule.vector == 0)) &&
           problem.row_holds(columns) && columns * schedule.rows <= 32 * schedule.group &&
           (columns + 1) * schedule.rows * bytes <= most_shared_bytes;
  }

  [[nodiscard]] Layout layout(const Problem& problem, const Schedule& schedule) const override {
    Layout layout{
        .access = problem.any_rows(),
        .rank = problem.pattern.axes,
        .columns = warp * schedule.unroll,
        .rows = schedule.rows,
        .grid = {runtime::GridForm::Tiles, schedule.group, schedule.vector, schedule.unroll}};
    for (size_t i = 0; i < layout.access.size() && schedule.vector > 1; ++i)
      if (all_among({&layout.access[i], 1}, {Along::Dense, Along::Transposed}))
        layout.grid.wide |= uint64_t{1} << i;
    return layout;
  }

  void write(GridCode& code, const Schedule& /*schedule*/, const Layout& layout,
             int /*pass*/) const override {
    Writer(code, layout).write();
  }
};

}  // namespace

const GpuFamily& shared_tiles_family() {
  static const SharedTiles family;
  return family;
}

}  // namespace stride0
