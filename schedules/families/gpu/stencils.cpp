// The families for kernels whose maps each have a box of their own (program/gpu/stencils.h).
#include <numeric>

#include "graph/ir/stencil_tile.h"
#include "lowering/emit/funcs.h"
#include "lowering/emit/grid_code.h"
#include "schedules/budget.h"

namespace stride0 {
namespace {

using Halide::cast;

constexpr int most_loads_ahead = 32;

/// What the two have in common. Positions are signed, and have the outermost axis first.
class Boxes {
 protected:
  explicit Boxes(GridCode& code)
      : code_(code), kernel_(code.kernel()), rank_(kernel_.extents.size()) {}

  Expr corner(size_t op, size_t axis) {
    const std::vector<int64_t>& known = kernel_.ops[op].corner;
    return known.empty() ? code_.word(2 * op * rank_ + axis, Halide::Int(32))
                         : Expr(static_cast<int>(known[axis]));
  }
  Expr extent(size_t op, size_t axis) {
    return code_.word((2 * op + 1) * rank_ + axis, Halide::Int(32));
  }
  Expr is_within(size_t op, size_t axis, const Expr& position) {
    return as_word(position) < as_word(extent(op, axis));
  }

  /// Of a number in the launch's index.
  Vectors position_of(const Expr& number) {
    const Vectors quotients = code_.quotients(number, 0, static_cast<int>(rank_));
    Vectors position;
    for (size_t axis = 0, inner = rank_ - 1; axis < rank_; ++axis, --inner) {
      const Expr whole = code_.word(2 * kernel_.ops.size() * rank_ + axis, Halide::UInt(32));
      position.push_back(code_.let(cast<int32_t>(
          axis == 0 ? quotients[inner] : quotients[inner] - quotients[inner + 1] * whole)));
    }
    return position;
  }
  /// The planner has seen to it that distances fit 32 bits.
  Expr locate(size_t operand, const Vectors& position) {
    Expr index = word_of(0);
    for (size_t axis = 0; axis < rank_; ++axis)
      index += as_word(position[axis]) *
               GridCode::term(operand, static_cast<int>(axis), Halide::UInt(32));
    return code_.let(cast<int32_t>(index));
  }

  GridCode& code_;
  const Kernel& kernel_;
  size_t rank_;
};

class HaloTileWriter : Boxes {
 public:
  HaloTileWriter(GridCode& code, StencilTile tile)
      : Boxes(code), tile_(std::move(tile)), seat_(rank_) {
    code.reserve(static_cast<int>(tile_.shared_bytes));
    tiles_ = position_of(GridCode::block());
    // The threads along the walked axis are the farthest apart.
    Expr rest = GridCode::thread();
    for (size_t axis = rank_; axis-- > 0;) {
      if (is_walked(axis)) continue;
      seat_[axis] = code.let(cast<int32_t>(rest % static_cast<int>(tile_.threads[axis])));
      rest = code.let(rest / static_cast<int>(tile_.threads[axis]));
    }
    if (tile_.walked_axis >= 0) seat_[tile_.walked_axis] = code.let(cast<int32_t>(rest));
  }

  void write() {
    for (size_t op = 0; op < kernel_.ops.size(); ++op) {
      if (op > 0) code_.barrier();
      write_op(op);
    }
  }

 private:
  [[nodiscard]] bool is_walked(size_t axis) const {
    return std::cmp_equal(axis, tile_.walked_axis);
  }
  [[nodiscard]] int length(const StencilTile::Box& box, size_t axis) const {
    return static_cast<int>(box[axis].extent(tile_.extents[axis]));
  }

  /// Of a place in an array's box.
  std::pair<GridCode::Shared, Expr> slot(int number, const Vectors& place) {
    const StencilTile::Array& array = tile_.arrays[number];
    Expr index = 0;
    for (size_t axis = 0; axis < rank_; ++axis)
      index = index * length(array.box, axis) + place[axis];
    return {code_.arrays_at(static_cast<int>(array.place), {storage_of(array.type)}, 0)[0], index};
  }

  /// A thread's places are within the op's box of this tile, and its positions within the op's own.
  void write_op(size_t op) {
    const StencilTile::Box& box = tile_.ops[op];
    Vectors place = seat_;
    Vectors offsets;  // from a place to its position
    Expr takes_part = Halide::Internal::const_true();
    int count = 1;
    for (size_t axis = 0; axis < rank_; ++axis) {
      const int own = length(box, axis);
      offsets.push_back(
          code_.let(tiles_[axis] * static_cast<int>(box[axis].scale * tile_.extents[axis]) +
                    static_cast<int>(box[axis].low) - corner(op, axis)));
      if (is_walked(axis)) {
        // The last thread steps back, and repeats some of its neighbour's work.
        const int threads = static_cast<int>(tile_.threads[axis]);
        count = (own + threads - 1) / threads;
        takes_part = takes_part && seat_[axis] * count < own;
        place[axis] = code_.let(min(seat_[axis] * count, own - count));
      }
      const Expr first = place[axis] + offsets[axis];
      takes_part =
          takes_part && (is_walked(axis) ? first + count > 0 && first < extent(op, axis)
                                         : place[axis] < own && is_within(op, axis, first));
    }
    code_.when(takes_part, [&] {
      std::vector<Vectors> places(count, place);
      for (int i = 1; i < count; ++i) places[i][tile_.walked_axis] += i;
      // As many loads from memory come first as the registers have room for. The stores come last,
      // so that neighbours share their loads of arrays.
      const RegionOp& own = kernel_.ops[op];
      const auto loads = std::ranges::count_if(own.sources, [](int source) { return source >= 0; });
      const int together = loads == 0 ? 1 : std::max(most_loads_ahead / static_cast<int>(loads), 1);
      std::vector<Vectors> values;
      for (int i = 0; i < count; ++i) {
        while (i % together == 0 && std::ssize(values) < std::min(i + together, count))
          values.push_back(inputs_at(op, places[values.size()], offsets));
        values[i] = code_.compute(own.map, own.map.outputs, values[i]);
      }
      for (int i = 0; i < count; ++i) store(op, places[i], offsets, values[i]);
    });
  }

  Vectors inputs_at(size_t op, const Vectors& place, const Vectors& offsets) {
    const RegionOp& own = kernel_.ops[op];
    Vectors position;
    for (size_t axis = 0; axis < rank_; ++axis) {
      const Expr at = place[axis] + offsets[axis];
      position.push_back(code_.let(
          is_walked(axis) ? cast<int32_t>(min(as_word(at), as_word(extent(op, axis) - 1))) : at));
    }
    Vectors values;
    for (size_t i = 0; i < own.sources.size(); ++i) {
      const int source = own.sources[i];
      if (source >= 0) {
        values.push_back(code_.read(source, locate(source, position)));
        continue;
      }
      const auto& [steps, shifts] = own.reaches[i];
      Vectors there;
      for (size_t axis = 0; axis < rank_; ++axis)
        there.push_back(
            place[axis] * static_cast<int>(steps[axis]) +
            static_cast<int>(steps[axis] * (tile_.ops[op][axis].low - own.corner[axis]) +
                             shifts[axis] - tile_.arrays[~source].box[axis].low));
      const auto [array, index] = slot(~source, there);
      values.push_back(code_.load_shared(array, Halide::Internal::simplify(index)));
    }
    return values;
  }

  void store(size_t op, const Vectors& place, const Vectors& offsets, const Vectors& values) {
    const RegionOp& own = kernel_.ops[op];
    Vectors position;
    for (size_t axis = 0; axis < rank_; ++axis) position.push_back(place[axis] + offsets[axis]);
    const int walked = tile_.walked_axis;
    for (size_t i = 0; i < values.size(); ++i) {
      Expr is_wanted =
          walked < 0 ? Halide::Internal::const_true() : is_within(op, walked, position[walked]);
      if (own.arrays.empty()) {
        const size_t operand = kernel_.inputs.size() + i;
        code_.when(is_wanted, [&] { code_.write(operand, locate(operand, position), values[i]); });
        continue;
      }
      const StencilTile::Box& box = tile_.arrays[own.arrays[i]].box;
      Vectors there;
      for (size_t axis = 0; axis < rank_; ++axis) {
        there.push_back(place[axis] + static_cast<int>(tile_.ops[op][axis].low - box[axis].low));
        if (length(box, axis) < length(tile_.ops[op], axis))
          is_wanted = is_wanted && as_word(there[axis]) < length(box, axis);
      }
      const auto [array, index] = slot(own.arrays[i], there);
      code_.when(is_wanted, [&] {
        code_.store_shared(array, Halide::Internal::simplify(index),
                           Halide::reinterpret(array.type, values[i]));
      });
    }
  }

  StencilTile tile_;
  Vectors tiles_;  // the block's number along each axis
  Vectors seat_;   // the thread's
};

class PiecesWriter : Boxes {
 public:
  explicit PiecesWriter(GridCode& code) : Boxes(code) {}

  void write(const stride0_grid& grid) {
    std::vector<Vectors> positions;
    positions.reserve(grid.unroll);
    for (int item = 0; item < grid.unroll; ++item)
      positions.push_back(position_of(
          code_.let((GridCode::block() * grid.unroll + item) * grid.threads + GridCode::thread())));
    // All loads come first.
    std::vector<std::vector<Locals>> inputs(grid.unroll,
                                            std::vector(kernel_.ops.size(), Locals(code_)));
    for (int item = 0; item < grid.unroll; ++item)
      in_its_piece(positions[item], [&](size_t op, const Vectors& position) {
        Vectors values;
        for (const int source : kernel_.ops[op].sources)
          values.push_back(code_.read(source, locate(source, position)));
        inputs[item][op].set(values);
      });
    for (int item = 0; item < grid.unroll; ++item)
      in_its_piece(positions[item], [&](size_t op, const Vectors& position) {
        size_t operand = kernel_.inputs.size();
        for (const RegionOp& earlier : std::span(kernel_.ops).first(op))
          operand += earlier.stored.size();
        const ScalarFunction& map = kernel_.ops[op].map;
        for (const Expr& value : code_.compute(map, map.outputs, inputs[item][op].get())) {
          code_.write(operand, locate(operand, position), value);
          ++operand;
        }
      });
  }

 private:
  /// The costliest piece is likely the largest, as an interior is, so it is tried first.
  void in_its_piece(const Vectors& whole, const std::function<void(size_t, const Vectors&)>& body) {
    std::vector<size_t> order(kernel_.ops.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, std::greater(),
                             [&](size_t op) { return kernel_.ops[op].cost(); });
    const std::function<void(std::span<const size_t>)> try_each = [&](std::span<const size_t> ops) {
      if (ops.empty()) return;
      Vectors position;
      Expr is_inside = Halide::Internal::const_true();
      for (size_t axis = 0; axis < rank_; ++axis)
        is_inside = code_.let(is_inside && is_within(ops[0], axis,
                                                     position.emplace_back(code_.let(
                                                         whole[axis] - corner(ops[0], axis)))));
      code_.when(is_inside, [&] { body(ops[0], position); }, [&] { try_each(ops.subspan(1)); });
    };
    try_each(order);
  }
};

bool has_arrays(const Kernel& kernel) { return !kernel.ops.front().arrays.empty(); }

class HaloTiles final : public GpuFamily {
  [[nodiscard]] std::string_view name() const override { return "halo_tiles"; }
  [[nodiscard]] std::string_view purpose() const override {
    return "a block computes a tile of a stencil, with the inner values and their halos in shared "
           "memory";
  }
  [[nodiscard]] bool reduces() const override { return false; }
  [[nodiscard]] bool applies(const Problem& problem) const override {
    return problem.kernel.is_stencil() && has_arrays(problem.kernel);
  }
  [[nodiscard]] Schedule start(const Problem& problem) const override {
    const auto [threads, positions] =
        StencilTile::usual_threads_and_positions(problem.kernel).value();
    return {.family = "halo_tiles", .unroll = positions, .group = threads};
  }
  [[nodiscard]] std::vector<Knob> knobs(const Problem& /*problem*/) const override {
    return {{&Schedule::unroll, {2, 4, 8, 16}}, {&Schedule::group, {128, 256, 512, 1024}}};
  }
  [[nodiscard]] bool allows(const Problem& problem, const Schedule& schedule) const override {
    return StencilTile::of(problem.kernel, schedule.group, schedule.unroll).has_value();
  }
  [[nodiscard]] Layout layout(const Problem& problem, const Schedule& schedule) const override {
    const StencilTile tile =
        StencilTile::of(problem.kernel, schedule.group, schedule.unroll).value();
    Layout layout{.access = problem.any_access(),
                  .grid = {runtime::GridForm::Stencil, static_cast<int>(tile.thread_count()), 1}};
    std::ranges::copy(tile.extents, layout.grid.tile);
    return layout;
  }
  void write(GridCode& code, const Schedule& schedule, const Layout& /*layout*/,
             int /*pass*/) const override {
    HaloTileWriter(code, StencilTile::of(code.kernel(), schedule.group, schedule.unroll).value())
        .write();
  }
};

class Pieces final : public GpuFamily {
  [[nodiscard]] std::string_view name() const override { return "pieces"; }
  [[nodiscard]] std::string_view purpose() const override {
    return "a thread takes each position of a result, and runs the map of the piece that lies "
           "there";
  }
  [[nodiscard]] bool reduces() const override { return false; }
  [[nodiscard]] bool applies(const Problem& problem) const override {
    return problem.kernel.is_stencil() && !has_arrays(problem.kernel);
  }
  [[nodiscard]] Schedule start(const Problem& problem) const override {
    return {.family = "pieces", .unroll = Budget(problem).shared_by(4).copies(4), .group = 256};
  }
  [[nodiscard]] std::vector<Knob> knobs(const Problem& /*problem*/) const override {
    return {{&Schedule::unroll, {1, 2, 4, 8}}, {&Schedule::group, {128, 256, 512}}};
  }
  [[nodiscard]] Layout layout(const Problem& problem, const Schedule& schedule) const override {
    return {.access = problem.any_access(),
            .grid = {runtime::GridForm::Pieces, schedule.group, 1, schedule.unroll}};
  }
  void write(GridCode& code, const Schedule& /*schedule*/, const Layout& layout,
             int /*pass*/) const override {
    PiecesWriter(code).write(layout.grid);
  }
};

}  // namespace

const GpuFamily& halo_tiles_family() {
  static const HaloTiles family;
  return family;
}

const GpuFamily& pieces_family() {
  static const Pieces family;
  return family;
}

}  // namespace stride0
