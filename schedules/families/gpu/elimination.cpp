// Factorisations and triangular solves on a GPU, where they lie. One block finishes a *panel* of 32
// rows or columns, a step at a time, and then many take the panel's products from the rest. An
// element thus loses its products in the order of graph/ir/elimination.h.
#include "lowering/emit/grid_code.h"
#include "lowering/math/numerics.h"
#include "schedules/family.h"

namespace stride0 {
namespace {

constexpr const runtime::GridCall::Solve& solve = grid_call.solve;
constexpr int warp = runtime::warp_threads;
enum SolveOperand : uint8_t { Triangles, Pivots, Matrices };

class Writer {
 public:
  Writer(GridCode& code, const stride0_grid& grid)
      : code_(code),
        grid_(grid),
        op_(code.kernel().lead()),
        substitutes_(op_.solve >= Solve::Forward),
        rows_(given(solve.rows)),
        columns_(given(solve.columns)),
        first_(given(solve.first)),
        end_(given(solve.end)),
        tile_(code.quotients(GridCode::block(), 0, 3)) {
    arithmetic_.apply = [this](Op op, const Vectors& operands) { return apply(op, operands); };
    arithmetic_.real = [this](int64_t number) { return real(static_cast<double>(number)); };
    for (const int axis : {0, 1})
      tile_[axis] = code.let(tile_[axis] - tile_[axis + 1] * given(grid_call.extents[axis]));
  }

  void write_panel() {
    // The columns that this block brings up to date.
    const Expr left = substitutes_ ? code_.let(tile_[0] * warp) : word_of(0);
    const Expr right = substitutes_ ? code_.let(min(left + warp, columns_)) : columns_;
    for_steps([&](const Expr& k) {
      if (op_.solve == Solve::Cholesky) {
        take_the_root(k);
        eliminate(k, end_, k + 1, right);
      } else if (op_.solve == Solve::Lu) {
        bring_up_the_largest(k);
        divide_the_column(k);
        eliminate(k, rows_, k + 1, end_);
      } else {
        if (op_.solve == Solve::Forward)
          for_box(k, k + 1, left, right, [&](const Expr& i, const Expr& j) {
            set(i, j, arithmetic_.divide(at(i, j), factor(k, k)));
          });
        eliminate(k, end_, left, right);
      }
    });
    // The exchanges of rows had to come first.
    if (op_.solve == Solve::Lu)
      for_steps([&](const Expr& k) { eliminate(k, end_, end_, columns_); });
  }

  /// A thread takes `unroll` rows of one column.
  void write_rest() {
    const Expr j =
        code_.let((substitutes_ ? word_of(0) : end_) + tile_[0] * warp + GridCode::thread() % warp);
    const Expr top = code_.let(
        end_ + (tile_[1] * (grid_.threads / warp) + GridCode::thread() / warp) * grid_.unroll);
    code_.when(j < columns_ && top < rows_ && is_wanted(top, j), [&] {
      const auto row = [&](int i) { return code_.let(min(top + i, rows_ - 1)); };
      std::vector<Locals> sums;
      sums.reserve(grid_.unroll);
      for (int i = 0; i < grid_.unroll; ++i) sums.emplace_back(code_, at(row(i), j));
      for_steps([&](const Expr& k) {
        const Vectors above = at(k, j);
        for (int i = 0; i < grid_.unroll; ++i) {
          Vectors sum = sums[i].get();
          arithmetic_.subtract_product(sum, factor(row(i), k), above);
          sums[i].set(sum);
        }
      });
      for (int i = 0; i < grid_.unroll; ++i)
        code_.when(top + i < rows_ && is_wanted(top + i, j),
                   [&] { set(top + i, j, sums[i].get()); });
    });
  }

 private:
  Expr apply(Op op, const Vectors& operands) {
    std::vector<Number> numbers;
    for (const Expr& operand : operands) numbers.push_back({operand});
    const Element type = op_.map.inputs[0];
    return code_.let(lower_op(code_.target(), op, type, type, numbers).real);
  }
  [[nodiscard]] Expr real(double value) const {
    return Real(code_.target(), zeros_of({code_.type_of(Matrices)})[0]).constant(value).expr();
  }
  [[nodiscard]] int parts() const { return op_.solves_complex ? 2 : 1; }
  [[nodiscard]] Expr is_wanted(const Expr& i, const Expr& j) const {
    return op_.solve == Solve::Cholesky ? i <= j : Halide::Internal::const_true();
  }

  Expr origin(size_t operand) { return code_.locate(operand, {tile_[2]}, 0, Halide::Int(64)); }
  Vectors number_at(size_t operand, const Expr& index) {
    Vectors number;
    for (int part = 0; part < parts(); ++part)
      number.push_back(code_.read(operand, origin(operand) + index + part));
    return number;
  }
  [[nodiscard]] Expr index_in_matrix(const Expr& i, const Expr& j) const {
    return (as_index(i) * as_index(columns_) + as_index(j)) * parts();
  }
  Vectors at(const Expr& i, const Expr& j) { return number_at(Matrices, index_in_matrix(i, j)); }
  void set(const Expr& i, const Expr& j, const Vectors& number) {
    for (int part = 0; part < parts(); ++part)
      code_.write(Matrices, origin(Matrices) + index_in_matrix(i, j) + part, number[part]);
  }
  /// Row i loses so many times row k.
  Vectors factor(const Expr& i, const Expr& k) {
    if (substitutes_)
      return number_at(Triangles, as_index(i) * given(solve.triangle_strides[0]) +
                                      as_index(k) * given(solve.triangle_strides[1]));
    if (op_.solve == Solve::Lu) return at(i, k);
    Vectors conjugate = at(k, i);
    if (op_.solves_complex) conjugate[1] = apply(Op::Negate, {conjugate[1]});
    return conjugate;
  }

  void for_steps(const std::function<void(const Expr&)>& body) {
    code_.loop(end_ - first_, [&](const Expr& step) { body(code_.let(first_ + as_word(step))); });
  }
  /// The block shares out so many, in turn.
  void share_out(const Expr& count, const std::function<void(const Expr&)>& body) {
    const Expr threads = given(solve.threads);
    code_.loop(
        (count + threads - 1 - GridCode::thread()) >> log2_of(threads),
        [&](const Expr& turn) { body(code_.let(as_word(turn) * threads + GridCode::thread())); });
  }
  /// And waits until all are done.
  void for_box(const Expr& top, const Expr& bottom, const Expr& left, const Expr& right,
               const std::function<void(const Expr&, const Expr&)>& body) {
    const Expr width = code_.let(right - left);
    share_out(code_.let((bottom - top) * width), [&](const Expr& number) {
      const Expr row = code_.let(number / width);
      body(code_.let(top + row), code_.let(left + number - row * width));
    });
    code_.barrier();
  }

  /// From the rows below k.
  void eliminate(const Expr& k, const Expr& bottom, const Expr& left, const Expr& right) {
    for_box(k + 1, bottom, left, right, [&](const Expr& i, const Expr& j) {
      code_.when(is_wanted(i, j), [&] {
        Vectors number = at(i, j);
        arithmetic_.subtract_product(number, factor(i, k), at(k, j));
        set(i, j, number);
      });
    });
  }

  void take_the_root(const Expr& k) {
    const Expr root = apply(Op::Sqrt, {at(k, k)[0]});
    code_.barrier();
    for_box(k, k + 1, k, columns_, [&](const Expr& i, const Expr& j) {
      Vectors number = at(i, j);
      for (int part = 0; part < parts(); ++part)
        number[part] =
            select(j == k, part == 0 ? root : real(0), apply(Op::Divide, {number[part], root}));
      set(i, j, number);
    });
  }

  /// The first of the largest. No NaN takes the place of another, nor leaves its own.
  void bring_up_the_largest(const Expr& k) {
    Locals best(code_, {arithmetic_.magnitude(at(k, k)), k});
    const auto consider = [&](const Vectors& other) {
      const Vectors own = best.get();
      best.set(select_each(apply(Op::Less, {own[0], other[0]}) ||
                               (apply(Op::Equal, {own[0], other[0]}) && other[1] < own[1]),
                           other, own));
    };
    share_out(rows_ - k - 1, [&](const Expr& number) {
      const Expr i = code_.let(k + 1 + number);
      consider({arithmetic_.magnitude(at(i, k)), i});
    });
    code_.loop(log2_of(given(solve.threads)), [&](const Expr& level) {
      consider(code_.exchange_in_block(best.get(), code_.let(word_of(1) << as_word(level))));
    });
    const Expr pivot = best.get()[1];
    code_.barrier();
    code_.when(GridCode::thread() == 0,
               [&] { code_.write(Pivots, origin(Pivots) + as_index(k), pivot); });
    for_box(k, k + 1, word_of(0), columns_, [&](const Expr& i, const Expr& j) {
      const Vectors above = at(i, j);
      set(i, j, at(pivot, j));
      set(pivot, j, above);
    });
  }

  void divide_the_column(const Expr& k) {
    const Vectors pivot = at(k, k);
    const Expr is_zero = apply(Op::Equal, {arithmetic_.magnitude(pivot), real(0)});
    for_box(k + 1, rows_, k, k + 1, [&](const Expr& i, const Expr& j) {
      code_.when(!is_zero, [&] { set(i, j, arithmetic_.divide(at(i, j), pivot)); });
    });
  }

  GridCode& code_;
  const stride0_grid& grid_;
  const RegionOp& op_;
  bool substitutes_;
  Expr rows_;
  Expr columns_;
  Expr first_;  // of the panel
  Expr end_;
  Vectors tile_;  // the block's: across, down, and its matrix
  Elimination<Expr> arithmetic_;
};

class EliminationFamily final : public GpuFamily {
  [[nodiscard]] std::string_view name() const override { return "elimination"; }
  [[nodiscard]] std::string_view purpose() const override {
    return "a block finishes each panel of a solve, and many then update the rest";
  }
  [[nodiscard]] bool reduces() const override { return false; }
  [[nodiscard]] bool applies(const Problem& problem) const override {
    return problem.kernel.lead().kind == RegionOp::Solve;
  }
  [[nodiscard]] Schedule start(const Problem& /*problem*/) const override {
    return {.family = "elimination", .unroll = 4, .group = 256};
  }
  [[nodiscard]] std::vector<Knob> knobs(const Problem& /*problem*/) const override {
    return {{&Schedule::unroll, {1, 4, 8, 16}}, {&Schedule::group, {128, 256, 512}}};
  }
  [[nodiscard]] Layout layout(const Problem& problem, const Schedule& schedule) const override {
    return {.access = problem.any_access(),
            .rank = 1,
            .grid = {runtime::GridForm::Solve, schedule.group, 1, schedule.unroll}};
  }
  [[nodiscard]] int passes() const override { return 2; }
  void write(GridCode& code, const Schedule& /*schedule*/, const Layout& layout,
             int pass) const override {
    Writer writer(code, layout.grid);
    pass == runtime::SolvePanel ? writer.write_panel() : writer.write_rest();
  }
};

}  // namespace

const GpuFamily& elimination_family() {
  static const EliminationFamily family;
  return family;
}

}  // namespace stride0
