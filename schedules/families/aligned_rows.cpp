// Rows that start anywhere in a cache line, as those of a stencil's interior do. All stores but a
// row's first and last are aligned. Those two overlap their neighbours, so they wait until these
// have been computed, and a row may overwrite its inputs.
#include "lowering/emit/funcs.h"
#include "lowering/emit/map_code.h"
#include "schedules/budget.h"

namespace stride0 {
namespace {

/// In a shorter row, aligning the stores would add a vector to few.
constexpr int least_aligned_vectors = 8;

class Writer {
 public:
  Writer(MapCode& code, const Schedule& schedule, const Layout& layout)
      : code_(code),
        layout_(layout),
        inputs_(code.kernel().inputs.size()),
        lanes_(layout.columns),
        wide_(schedule.vector) {
    for (const Element type : code.kernel().results())
      ends_.push_back({storage_of(type), code.allocate(storage_of(type), 3 * lanes_)});
  }

  void write() {
    code_.for_axes_from(1, [&](const MapCode::Place& row) {
      row_ = row;
      // Stores might change them, for all that LLVM knows.
      shared_.assign(inputs_, {});
      for (size_t i = 0; i < inputs_; ++i)
        if (layout_.access[i].along == Along::Expands)
          shared_[i] = code_.let(code_.read(i, row[i], 1));
      write_row();
    });
  }

 private:
  void write_row() {
    const Expr last = code_.let(code_.extent(0) - lanes_);
    const Expr misfit = code_.position_in_memory(inputs_, row_[inputs_]) & index_of(lanes_ - 1);
    const Expr first = code_.let(
        select(last >= (least_aligned_vectors - 1) * lanes_, lanes_ - misfit, index_of(lanes_)));
    // Those between the first and the last.
    const Expr vectors = code_.let(max(last - first + (lanes_ - 1), 0) / lanes_);
    const Expr waiting = code_.let(2 + min(vectors, 1));
    const auto column_of = [&](const Expr& slot) {
      return code_.let(
          select(slot == 0, index_of(0), slot == 1, last, first + (vectors - 1) * lanes_));
    };
    // In the order of their addresses, which the processor fetches ahead.
    code_.loop(waiting, [&](const Expr& slot) {
      const Vectors values = results(column_of(slot), lanes_);
      for (size_t i = 0; i < ends_.size(); ++i)
        code_.store(ends_[i].buffer, slot * lanes_, values[i]);
      code_.when(slot == 0, [&] { run_aligned(first, code_.let(max(vectors - 1, 0))); });
    });
    code_.loop(waiting, [&](const Expr& slot) {
      const Expr column = column_of(slot);
      for (size_t i = 0; i < ends_.size(); ++i)
        code_.write(inputs_ + i, row_[inputs_ + i] + column,
                    Statements::load(ends_[i].type, ends_[i].buffer, slot * lanes_, lanes_));
    });
  }

  void run_aligned(const Expr& first, const Expr& vectors) {
    const Expr iterations = code_.let(vectors / (wide_ / lanes_));
    code_.loop(iterations,
               [&](const Expr& iteration) { run(code_.let(first + iteration * wide_), wide_); });
    if (wide_ > lanes_)
      code_.loop(vectors % (wide_ / lanes_), [&](const Expr& iteration) {
        run(code_.let(first + iterations * wide_ + iteration * lanes_), lanes_);
      });
  }

  Vectors results(const Expr& column, int lanes) {
    Vectors inputs;
    for (size_t i = 0; i < inputs_; ++i)
      inputs.push_back(shared_[i].defined() ? widened(shared_[i], lanes)
                                            : code_.read(i, row_[i] + column, lanes));
    return code_.results(inputs, lanes);
  }

  void run(const Expr& column, int lanes) {
    const Vectors values = results(column, lanes);
    for (size_t i = 0; i < values.size(); ++i)
      code_.write(inputs_ + i, row_[inputs_ + i] + column, values[i]);
  }

  struct End {
    Halide::Type type;
    std::string buffer;
  };

  MapCode& code_;
  const Layout& layout_;
  size_t inputs_;
  int lanes_;
  int wide_;  // the lanes of one iteration
  std::vector<End> ends_;
  MapCode::Place row_;
  Vectors shared_;  // the inputs that expand along the row
};

class AlignedRows final : public WrittenFamily {
  [[nodiscard]] std::string_view name() const override { return "aligned_rows"; }
  [[nodiscard]] std::string_view purpose() const override {
    return "vectors along each row, stored on cache lines; a row may overwrite its inputs";
  }

  [[nodiscard]] bool applies(const Problem& problem) const override {
    return !problem.target.is_gpu() && problem.is_plain() && !problem.kernel.counts() &&
           problem.row_holds(problem.lanes());
  }

  [[nodiscard]] Schedule start(const Problem& problem) const override {
    const int vectors = problem.pattern.inner != 0 ? 1 : Budget(problem).copies(4);
    return {.family = "aligned_rows", .vector = std::min(problem.lanes() * vectors, 64)};
  }
  [[nodiscard]] std::vector<Knob> knobs(const Problem& problem) const override {
    const int lanes = problem.lanes();
    return {{&Schedule::vector, {lanes, lanes * 2, lanes * 4}}};
  }
  [[nodiscard]] bool allows(const Problem& problem, const Schedule& schedule) const override {
    return problem.row_holds(schedule.vector) &&
           Budget(problem).allows(schedule.vector / problem.lanes());
  }

  [[nodiscard]] Layout layout(const Problem& problem, const Schedule& /*schedule*/) const override {
    return {.access = problem.any_rows(), .path = runtime::InPlace, .columns = problem.lanes()};
  }

  void write(MapCode& code, const Schedule& schedule, const Layout& layout) const override {
    Writer(code, schedule, layout).write();
  }
};

}  // namespace

const Family& aligned_rows_family() {
  static const AlignedRows family;
  return family;
}

}  // namespace stride0
