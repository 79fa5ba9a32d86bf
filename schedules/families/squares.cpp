// Transposed operands, a whole cache line of each at a time. Loads of 128 bits put the parts of a
// vector in place, and what remains is a square within each part, which processors transpose
// quickly. A strip of the outcome waits in the cache for the kernel, and for every plane that
// repeats it.
#include "lowering/emit/funcs.h"
#include "lowering/emit/map_code.h"
#include "schedules/budget.h"

namespace stride0 {
namespace {

using Halide::Internal::Shuffle;

constexpr int part_bytes = 16;
constexpr int line_bytes = 64;

bool is_transposed(Access access) { return access.along == Along::Transposed; }

class Writer {
 public:
  Writer(MapCode& code, const Schedule& schedule, const Layout& layout)
      : code_(code), schedule_(schedule), layout_(layout), strips_(code.kernel().inputs.size()) {
    for (size_t i = 0; i < strips_.size(); ++i) {
      if (!is_transposed(layout.access[i])) continue;
      code.fix_stride(i, 1, 1);
      strips_[i] = code.allocate(type_of(i), layout.columns * schedule.rows);
      repeats_ = layout.access[i].across == Across::Repeats;
    }
    for (size_t i = 0; i < layout.access.size(); ++i)
      if (const std::optional<int> stride = fixed_stride(layout.access[i].along))
        code.fix_stride(i, 0, *stride);
  }

  void write() {
    code_.for_axes_from(repeats_ ? 3 : 2, [&](const MapCode::Place& plane) {
      code_.cover(1, index_of(0), schedule_.rows, [&](const Expr& row) {
        const MapCode::Place band = code_.moved(plane, 1, row);
        code_.cover(0, index_of(0), layout_.columns, [&](const Expr& column) {
          const MapCode::Place corner = code_.moved(band, 0, column);
          for (size_t i = 0; i < strips_.size(); ++i)
            if (!strips_[i].empty()) fill_strip(i, corner[i]);
          repeats_ ? write_planes(corner) : write_rows(corner);
        });
      });
    });
  }

 private:
  [[nodiscard]] Halide::Type type_of(size_t input) const {
    return storage_of(code_.kernel().inputs[input]);
  }

  void fill_strip(size_t input, const Expr& corner) {
    const int bytes = type_of(input).bytes();
    const int lanes =
        std::min(layout_.columns, code_.target().natural_vector_size<std::uint8_t>() / bytes);
    const int side = std::min({part_bytes / bytes, lanes, schedule_.rows});
    const Expr& stride = code_.stride(input, 0);
    code_.loop(index_of(layout_.columns / lanes), [&](const Expr& vector) {
      code_.loop(index_of(schedule_.rows / side), [&](const Expr& square) {
        const Expr first = code_.let(corner + vector * lanes * stride + square * side);
        Vectors rows;
        for (int i = 0; i < side; ++i) {
          Vectors parts;
          for (int column = i; column < lanes; column += side)
            parts.push_back(code_.read(input, first + stride * column, side));
          rows.push_back(code_.let(Shuffle::make_concat(parts)));
        }
        for (int round = 1; round < side; round *= 2) rows = zipped(rows);
        for (int i = 0; i < side; ++i)
          code_.store(strips_[input], (square * side + i) * layout_.columns + vector * lanes,
                      rows[i]);
      });
    });
  }

  /// Zips each row of the first half with one of the second, within each part.
  Vectors zipped(const Vectors& rows) {
    const int side = static_cast<int>(rows.size());
    const int lanes = rows[0].type().lanes();
    Vectors next;
    for (int row = 0; row < side; ++row) {
      std::vector<int> picks(lanes);
      for (int lane = 0; lane < lanes; ++lane)
        picks[lane] = lane % 2 * lanes + lane / side * side + (row % 2 * side + lane % side) / 2;
      next.push_back(code_.let(Shuffle::make({rows[row / 2], rows[(row + side) / 2]}, picks)));
    }
    return next;
  }

  /// In the order of the output's memory. The other order takes up to twice as long.
  void write_planes(const MapCode::Place& corner) {
    const auto for_planes = [&](const auto& body) {
      code_.loop(code_.extent(2), [&](const Expr& at) { body(code_.moved(corner, 2, at)); });
    };
    const size_t output = strips_.size();
    code_.when(
        Halide::abs(code_.stride(output, 2)) < Halide::abs(code_.stride(output, 1)),
        [&] {
          code_.loop(index_of(schedule_.rows), [&](const Expr& row) {
            for_planes([&](const MapCode::Place& plane) { write_row(plane, row); });
          });
        },
        [&] { for_planes([&](const MapCode::Place& plane) { write_rows(plane); }); });
  }

  void write_rows(const MapCode::Place& corner) {
    code_.loop(index_of(schedule_.rows), [&](const Expr& row) { write_row(corner, row); });
  }

  void write_row(const MapCode::Place& corner, const Expr& row) {
    const int lanes = schedule_.vector;
    const MapCode::Place first = code_.moved(corner, 1, row);
    const auto write_vector = [&](const Expr& number) {
      const Expr column = number * lanes;
      Vectors inputs;
      for (size_t i = 0; i < strips_.size(); ++i) {
        if (!strips_[i].empty()) {
          inputs.push_back(
              MapCode::load(type_of(i), strips_[i], row * layout_.columns + column, lanes));
        } else if (layout_.access[i].along == Along::Expands) {
          inputs.push_back(Halide::Internal::Broadcast::make(code_.read(i, first[i], 1), lanes));
        } else {
          inputs.push_back(code_.read(i, first[i] + column, lanes));
        }
      }
      size_t operand = strips_.size();
      for (const Expr& result : code_.results(inputs, lanes)) {
        code_.write(operand, first[operand] + column, result);
        ++operand;
      }
    };
    if (!Budget(code_.kernel(), {}).shared_by(6).allows(schedule_.unroll))
      return code_.loop(index_of(schedule_.unroll), write_vector);
    for (int number = 0; number < schedule_.unroll; ++number) write_vector(index_of(number));
  }

  MapCode& code_;
  const Schedule& schedule_;
  const Layout& layout_;
  std::vector<std::string> strips_;  // for each transposed input
  bool repeats_ = false;
};

class Squares final : public WrittenFamily {
  [[nodiscard]] std::string_view name() const override { return "squares"; }
  [[nodiscard]] std::string_view purpose() const override {
    return "transposes whole cache lines, in squares of 128 bits";
  }

  [[nodiscard]] bool applies(const Problem& problem) const override {
    return !problem.target.is_gpu() &&
           problem.inputs_among({Along::Expands, Along::Dense, Along::Transposed}) &&
           problem.outputs_are(Along::Dense) && !problem.is_plain() && problem.row_holds(8) &&
           allows(problem, start(problem));
  }

  [[nodiscard]] Schedule start(const Problem& problem) const override {
    int narrowest = 8;
    for (size_t i = 0; i < problem.kernel.inputs.size(); ++i)
      if (is_transposed(problem.pattern.access[i]))
        narrowest = std::min(narrowest, bytes_of(problem.kernel.inputs[i]));
    Schedule schedule{
        .family = "squares", .vector = problem.lanes(), .rows = line_bytes / narrowest};
    while (!problem.row_holds(schedule.vector)) schedule.vector /= 2;
    // A strip that repeats visits every plane, and a single line of each is too little for that.
    const bool repeats =
        std::ranges::count(problem.pattern.access, Access{Along::Transposed, Across::Apart}) == 0;
    while (schedule.vector * schedule.unroll * narrowest < (repeats ? 2 : 1) * line_bytes &&
           (schedule.unroll < 4 || schedule.vector * schedule.unroll * narrowest < line_bytes) &&
           problem.row_holds(2 * schedule.vector * schedule.unroll))
      schedule.unroll *= 2;
    return schedule;
  }
  [[nodiscard]] std::vector<Knob> knobs(const Problem& /*problem*/) const override {
    return {{&Schedule::unroll, {1, 2, 4}}, {&Schedule::rows, {4, 8, 16, 32, 64}}};
  }
  [[nodiscard]] bool allows(const Problem& problem, const Schedule& schedule) const override {
    return problem.fits_strips(schedule.vector * schedule.unroll, schedule.rows);
  }

  [[nodiscard]] Layout layout(const Problem& problem, const Schedule& schedule) const override {
    return {.access = problem.any_rows_but_shared_strips(),
            .columns = schedule.vector * schedule.unroll,
            .rows = schedule.rows};
  }

  void write(MapCode& code, const Schedule& schedule, const Layout& layout) const override {
    Writer(code, schedule, layout).write();
  }
};

}  // namespace

const Family& squares_family() {
  static const Squares family;
  return family;
}

}  // namespace stride0
