// A whole loop (graph/ir/routine.h) in one launch, of one thread or one block.
#include "schedules/family.h"

#include "schedules/families/gpu/routine/nests.h"

namespace stride0 {
namespace {

using Statement = Routine::Statement;

bool may_leave(const Statement& statement) {
  return statement.kind == Statement::Test ||
         (statement.kind == Statement::If && std::ranges::any_of(statement.body, may_leave));
}

BlockPlan plan_for(const Kernel& kernel, int most_threads) {
  return {*kernel.routine, most_threads};
}

class Writer {
 public:
  Writer(GridCode& code, const Schedule& schedule)
      : code_(code),
        routine_(*code.kernel().routine),
        plan_(plan_for(code.kernel(), schedule.group)),
        memories_(code, routine_, plan_) {}

  void write() {
    memories_.copy(true);
    Locals outside_any_loop(code_);
    write(routine_.statements, outside_any_loop);
    memories_.copy(false);
  }

 private:
  /// All threads agree on each condition.
  void write(std::span<const Statement> statements, Locals& goes_on) {
    for (size_t i = 0; i < statements.size(); ++i) {
      write(statements[i], goes_on);
      if (may_leave(statements[i]))
        return write_if(goes_on.get()[0] != 0, statements.subspan(i + 1), goes_on);
    }
  }

  void write_if(const Expr& condition, std::span<const Statement> statements, Locals& goes_on) {
    const BlockMemories::Touched before = memories_.touched;
    code_.when(condition, [&] { write(statements, goes_on); });
    memories_.touched.read.insert(before.read.begin(), before.read.end());
    memories_.touched.written.insert(before.written.begin(), before.written.end());
  }

  void write(const Statement& statement, Locals& goes_on) {
    if (statement.kind == Statement::Run)
      return write_block_nest(code_, memories_, plan_, routine_.nests[statement.number]);
    if (statement.kind == Statement::If)
      return write_if(memories_.value_of(statement.condition) != 0, statement.body, goes_on);
    if (statement.kind == Statement::Test) {
      memories_.prepare({.read = {statement.memories[0]}});
      return goes_on.set({memories_.load(statement.memories[0], Halide::UInt(8), index_of(0))});
    }
    memories_.settle();
    code_.repeat([&] {
      Locals own(code_, {Expr(uint8_t{1})});
      write(statement.body, own);
      memories_.settle();
      return own.get()[0] != 0;
    });
  }

  GridCode& code_;
  const Routine& routine_;
  BlockPlan plan_;
  BlockMemories memories_;
};

class BlockRoutine final : public GpuFamily {
  [[nodiscard]] std::string_view name() const override { return "block_routine"; }
  [[nodiscard]] std::string_view purpose() const override {
    return "one thread or one block runs a whole loop";
  }
  [[nodiscard]] bool reduces() const override { return false; }
  [[nodiscard]] bool applies(const Problem& problem) const override {
    return problem.kernel.routine != nullptr && problem.target.is_gpu();
  }
  [[nodiscard]] Schedule start(const Problem& /*problem*/) const override {
    return {.family = "block_routine", .group = 256};
  }
  [[nodiscard]] std::vector<Knob> knobs(const Problem& /*problem*/) const override { return {}; }
  [[nodiscard]] Layout layout(const Problem& problem, const Schedule& schedule) const override {
    return {
        .access = problem.any_access(),
        .grid = {runtime::GridForm::Routine, plan_for(problem.kernel, schedule.group).threads, 1}};
  }
  void write(GridCode& code, const Schedule& schedule, const Layout& /*layout*/,
             int /*pass*/) const override {
    Writer(code, schedule).write();
  }
};

}  // namespace

const GpuFamily& block_routine_family() {
  static const BlockRoutine family;
  return family;
}

}  // namespace stride0
