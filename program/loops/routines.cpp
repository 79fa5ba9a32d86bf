#include "program/loops/routines.h"

#include <algorithm>

#include "program/loops/forwarding.h"
#include "program/loops/memories.h"
#include "program/loops/nests.h"
#include "runtime/gpu/grid_call.h"

namespace stride0 {
namespace {

using runtime::is_control_flow;
using runtime::StageKind;
using Statement = Routine::Statement;
using Statements = std::vector<Statement>;

/// LLVM's time grows faster than a function does, so later stages are left to the runtime.
constexpr int most_routine_cost = 20'000;
/// The driver compiles a GPU's, at the first call.
constexpr int most_cost_on_a_gpu = 8000;
/// A segment looks this many stages ahead of its first.
constexpr size_t horizon = 256;

/// For the runtime, which cannot take all drafts as they are.
std::vector<Draft> parts_of(std::span<const Draft> drafts) {
  std::vector<Draft> parts;
  for (const Draft& draft : drafts)
    std::ranges::copy(draft.parts.empty() ? std::vector{draft} : draft.parts,
                      std::back_inserter(parts));
  return parts;
}

class RoutineWriter {
 public:
  /// `shared` has the memories that other stages touch.
  RoutineWriter(std::span<Draft> drafts, std::set<Register> shared, Program& program,
                Assembler& code, Expressions& expressions)
      : left_(drafts),
        shared_(std::move(shared)),
        program_(program),
        code_(code),
        expressions_(expressions),
        memories_(code),
        flag_(code.emit(Opcode::ScratchView, {code.constant({})}, 1)) {
    for (const Draft& draft : drafts) written_.insert(draft.writes.begin(), draft.writes.end());
  }

  /// The host's stages come first, and then the routine that takes their place in some calls.
  void write_for_a_gpu(std::vector<Draft>& drafts) {
    std::vector<Draft> hosted = parts_of(left_);
    std::set<Register> unread_flags;
    for (const Draft& draft : hosted)
      if (draft.kind == StageKind::Test && !draft.parameters.empty())
        unread_flags.insert(*draft.reads.begin());
    std::erase_if(hosted, [&](const Draft& draft) {
      return !is_control_flow(draft.kind) && std::ranges::includes(unread_flags, draft.writes);
    });
    std::vector<Draft> own;
    if (const std::optional<Register> is_large = inline_all()) {
      const Register is_small = code_.arithmetic({IntegerOp::Not, 1, false}, {*is_large});
      write(own);
      if (memories_.parameters().size() + own.size() > runtime::most_call_words(2)) own.clear();
      for (Draft& draft : own) draft.guard = code_.both_guards(is_small, draft.guard);
      for (Draft& draft : hosted)
        draft.guard = code_.both_guards(own.empty() ? always : *is_large, draft.guard);
    }
    std::ranges::move(hosted, std::back_inserter(drafts));
    std::ranges::move(own, std::back_inserter(drafts));
  }

  void write(std::vector<Draft>& drafts) {
    routine_.statements = write_until_a_repeat();
    const auto bindings = memories_.settle(written_, shared_, routine_.memories);
    name_what_segments_need(routine_.statements);
    choose_latest_stores(routine_.statements);

    drafts.push_back(control(StageKind::Enter, flag_));
    for (const RoutineMemories::Binding& binding : bindings) drafts.push_back(bind(binding));
    // A segment may be the first to need an argument, whose copy must not wait for that.
    for (const Register view : dense_arguments_) drafts.push_back(bind({view, always, -1, false}));
    const Register table =
        code_.emit(Opcode::ScratchView, {code_.scalar(std::ssize(bindings) + 1)}, sizeof(void*));
    Draft& call = drafts.emplace_back(control(StageKind::Routine, table));
    routine_.parameter_count = memories_.parameters().size();
    call.routine = std::make_shared<Routine>(std::move(routine_));
    call.parameters = memories_.parameters();
    std::ranges::move(segments_, std::back_inserter(drafts));
    drafts.push_back(control(StageKind::Repeat, flag_));
  }

 private:
  Draft control(StageKind kind, Register view, Register guard = always, int number = 0) {
    return {.kind = kind,
            .domain = code_.constant({}),
            .roots = {expressions_.load(Element::I1, view)},
            .targets = {view},
            .number = number,
            .guard = guard};
  }

  Draft bind(const RoutineMemories::Binding& binding) {
    Draft draft = control(StageKind::Bind, binding.view, binding.guard, binding.address);
    if (binding.is_written) return draft;
    const Assembler::Guarded guarded(code_, binding.guard);
    const Register shape = code_.shape_of_view(binding.view).value();
    draft.targets = {code_.emit(Opcode::Broadcast, {flag_, shape})};
    return draft;
  }

  void append(Statements& statements, Register guard, Statements body) {
    if (guard == always) {
      std::ranges::move(body, std::back_inserter(statements));
    } else {
      statements.push_back(
          {.kind = Statement::If, .condition = memories_.term(guard), .body = std::move(body)});
    }
  }

  /// Gives whether any stage is large. None if a GPU's routine cannot have them all.
  std::optional<Register> inline_all() {
    Register is_large = code_.emit(Opcode::NeedsTheHost, {}, 0, 1);
    int cost = 0;
    for (Draft& draft : left_) {
      if (draft.kind == StageKind::Verify ||
          (draft.kind == StageKind::Swap && !exchange_contents(draft)))
        return std::nullopt;
      if (is_control_flow(draft.kind)) continue;
      const std::optional<InlineStage> stage = inlined(draft);
      if (!stage || is_always_large(draft, *stage)) return std::nullopt;
      for (const NestDraft& nest : stage->nests) cost += nest.kernel.cost();
      is_large = or_large(is_large, draft, *stage);
    }
    takes_all_ = true;
    return cost <= most_cost_on_a_gpu ? std::optional(is_large) : std::nullopt;
  }

  /// The host does not learn how often a GPU's routine has swapped two memories.
  bool exchange_contents(Draft& swap) {
    const Assembler::Guarded guarded(code_, swap.guard);
    const Register a = *swap.reads.begin();
    const Register b = *swap.writes.begin();
    const int64_t bytes = code_.attribute_of(a);
    if (code_.opcode_of(a) != Opcode::ScratchView || bytes > 8) return false;
    const Element type = integer_type(8 * static_cast<int>(bytes), Unsigned);
    swap = {.kind = StageKind::Copy,
            .domain = code_.shape_of_view(a).value(),
            .roots = {expressions_.load(type, a), expressions_.load(type, b)},
            .targets = {b, a},
            .guard = swap.guard};
    return true;
  }

  bool is_always_large(const Draft& draft, const InlineStage& stage) {
    return draft.guard == always && code_.value_of(stage.is_large) == 1;
  }
  Register or_large(Register is_large, const Draft& draft, const InlineStage& stage) {
    if (code_.value_of(stage.is_large) == 0) return is_large;
    // That of a stage which the call skips is an empty list, and so false.
    const Register counts = code_.both_guards(draft.guard, stage.is_large);
    return code_.emit(Opcode::Choose,
                      {counts == always ? code_.scalar(1) : counts, code_.scalar(1), is_large}, 0,
                      1);
  }

  Statements write_until_a_repeat() {
    Statements statements;
    while (!left_.empty()) {
      const Draft& draft = left_.front();
      if (!is_control_flow(draft.kind)) {
        write_stages(statements);
        continue;
      }
      left_ = left_.subspan(1);
      if (draft.kind == StageKind::Repeat) break;
      append(statements, draft.guard, control_flow(draft));
    }
    return statements;
  }

  Statements control_flow(const Draft& draft) {
    if (draft.kind == StageKind::Enter)
      return {{.kind = Statement::Loop, .body = write_until_a_repeat()}};
    const Register first = *draft.reads.begin();
    const int memory = memories_.use(first, draft.guard);
    if (draft.kind == StageKind::Test) return {{Statement::Test, 0, {memory}}};
    if (draft.kind == StageKind::Verify) {
      program_.messages.push_back(draft.message);
      return {{Statement::Verify, static_cast<int>(program_.messages.size()) - 1, {memory}}};
    }
    const Register second = *draft.writes.begin();
    Statements swap = {{Statement::Swap, 0, {memory, memories_.use(second, draft.guard)}}};
    // The runtime must know too where each then lies.
    if (!memories_.pair(first, second)) swap.push_back(segment({&draft, 1}, draft.guard));
    return swap;
  }

  std::optional<InlineStage> inlined(const Draft& draft) {
    return cost_ > most_routine_cost ? std::nullopt : inline_stage(draft, code_, expressions_);
  }
  bool is_always_small(const std::optional<InlineStage>& stage) {
    return stage && code_.value_of(stage->is_large) == 0;
  }

  /// One that is always small, or else a segment.
  void write_stages(Statements& statements) {
    const auto write_next = [&] {
      const Draft& draft = left_.front();
      const InlineStage stage = inline_stage(draft, code_, expressions_).value();
      append(statements, draft.guard, runs_of(stage, draft.guard));
      left_ = left_.subspan(1);
    };
    if (takes_all_ || is_always_small(inlined(left_.front()))) return write_next();
    const std::span<Draft> members = gather_a_segment();
    while (left_.data() < members.data()) write_next();
    left_ = left_.subspan(members.size());
    write_segment(members, statements);
  }

  /// Stages that may be large stay together, so that the runtime can make regions of them. So do
  /// small ones between them that write a part of a large value, as its border.
  std::span<Draft> gather_a_segment() {
    std::vector<bool> is_small;
    for (const Draft& draft : left_.first(std::min(left_.size(), horizon))) {
      if (is_control_flow(draft.kind)) break;
      is_small.push_back(is_always_small(inlined(draft)));
    }
    while (is_small.back()) is_small.pop_back();
    Gathering gathering(left_.first(is_small.size()));
    for (size_t i = 1; i < is_small.size(); ++i) {
      const bool is_scalar_work =
          is_small[i] && std::ranges::all_of(gathering.next().writes, [&](Register memory) {
            return memories_.is_small(memory);
          });
      if (!is_scalar_work && !gathering.next_may_join()) break;
      is_scalar_work ? gathering.pass() : gathering.join();
    }
    return gathering.settle();
  }

  void write_segment(std::span<const Draft> members, Statements& statements) {
    std::vector<InlineStage> stages;
    Register is_large = code_.emit(Opcode::NeedsTheHost, {}, 0, 1);
    for (const Draft& draft : members) {
      std::optional<InlineStage> stage = inlined(draft);
      if (!stage || is_always_large(draft, *stage))
        return statements.push_back(segment(members, always));
      is_large = or_large(is_large, draft, *stage);
      stages.push_back(std::move(*stage));
    }
    const Register is_small = code_.arithmetic({IntegerOp::Not, 1, false}, {is_large});
    Statement choice{.kind = Statement::If,
                     .condition = memories_.term(is_small),
                     .otherwise = {segment(members, is_large)}};
    for (size_t i = 0; i < members.size(); ++i)
      append(choice.body, members[i].guard,
             runs_of(stages[i], code_.both_guards(is_small, members[i].guard)));
    statements.push_back(std::move(choice));
  }

  Statements runs_of(const InlineStage& stage, Register guard) {
    const auto terms = [&](const Registers& scalars) {
      std::vector<Routine::Term> all;
      for (const Register scalar : scalars) all.push_back(memories_.term(scalar));
      return all;
    };
    Statements runs;
    for (const auto& [kernel, extents, operands] : stage.nests) {
      runs.push_back({Statement::Run, static_cast<int>(routine_.nests.size())});
      Routine::Nest& nest = routine_.nests.emplace_back(kernel, terms(extents));
      for (const AffineView& operand : operands) {
        if (nest.operands.size() >= kernel.inputs.size()) written_.insert(operand.memory);
        nest.operands.push_back({memories_.use(operand.memory, guard),
                                 memories_.term(operand.offset), terms(operand.strides)});
      }
      cost_ += kernel.cost();
    }
    return runs;
  }

  Statement segment(std::span<const Draft> members, Register guard) {
    const auto number = static_cast<int>(touched_.size());
    std::set<Register>& touched = touched_.emplace_back();
    segments_.push_back(control(StageKind::Segment, flag_, guard, number));
    for (Draft& draft : parts_of(members)) {
      for (const auto* const memories : {&draft.reads, &draft.writes})
        touched.insert(memories->begin(), memories->end());
      for (Register view : expressions_.views(draft.all_roots()))
        for (; code_.view_behind(view); view = code_.view_behind(view).value())
          if (code_.opcode_of(view) == Opcode::Plain &&
              code_.opcode_of(code_.view_behind(view).value()) == Opcode::ArgumentView)
            dense_arguments_.insert(view);
      draft.guard = code_.both_guards(guard, draft.guard);
      draft.written_at = 0;
      segments_.push_back(std::move(draft));
    }
    shared_.insert(touched.begin(), touched.end());
    return {Statement::Segment, number};
  }

  /// An iteration that looks up what the last one stored would wait for it to pass through memory.
  void choose_latest_stores(const Statements& block) {
    std::set<int> stored;
    std::set<int> looked_up;
    const auto note = [&](const auto& self, const Statements& statements) -> void {
      for (const Statement& statement : statements) {
        if (statement.kind == Statement::Loop) choose_latest_stores(statement.body);
        if (statement.kind == Statement::If) self(self, statement.body);
        if (statement.kind != Statement::Run || !routine_.nests[statement.number].is_single())
          continue;
        const auto& [kernel, extents, operands] = routine_.nests[statement.number];
        if (kernel.scatters() && kernel.results().size() == 1)
          stored.insert(operands.back().memory);
        for (size_t i = 0; i < kernel.inputs.size(); ++i)
          if (kernel.is_table(i)) looked_up.insert(operands[i].memory);
      }
    };
    note(note, block);
    for (const int memory : stored)
      routine_.memories[memory].keeps_latest |= looked_up.contains(memory);
  }

  /// The routine may hold some of their contents.
  void name_what_segments_need(Statements& statements) {
    for (Statement& statement : statements) {
      name_what_segments_need(statement.body);
      name_what_segments_need(statement.otherwise);
      if (statement.kind != Statement::Segment) continue;
      for (const Register memory : touched_[statement.number])
        if (const std::optional<int> number = memories_.number_of(memory))
          if (routine_.memories[*number].is_written) statement.memories.push_back(*number);
    }
  }

  std::span<Draft> left_;
  std::set<Register> shared_;
  Program& program_;
  Assembler& code_;
  Expressions& expressions_;
  RoutineMemories memories_;
  Register flag_;  // for the stages that must have an operand
  std::set<Register> written_;
  Routine routine_;
  int cost_ = 0;
  bool takes_all_ = false;  // however large
  std::vector<Draft> segments_;
  std::vector<std::set<Register>> touched_;  // the memories of each segment
  std::set<Register> dense_arguments_;
};

}  // namespace

void form_routines(std::vector<Draft>& drafts, Program& program, Assembler& code,
                   Expressions& expressions) {
  if (std::ranges::count(drafts, StageKind::Enter, &Draft::kind) == 0) return;
  forward_look_ups(drafts, code, expressions);
  std::vector<bool> may_join;
  int depth = 0;
  for (const Draft& draft : drafts) {
    const auto is_tiny = [&] {
      const Assembler::Guarded guarded(code, draft.guard);
      if (code.value_of(code.count(draft.domain)).value_or(INT64_MAX) > few_elements) return false;
      const std::optional<InlineStage> stage = inline_stage(draft, code, expressions);
      return stage && code.value_of(stage->is_large) == 0;
    };
    depth += draft.kind == StageKind::Enter ? 1 : 0;
    may_join.push_back(depth > 0 || (!is_control_flow(draft.kind) && is_tiny()));
    depth -= draft.kind == StageKind::Repeat ? 1 : 0;
  }

  std::vector<Draft> all;
  for (size_t first = 0, end = 1; first < drafts.size(); first = end++) {
    while (may_join[first] && end < drafts.size() && may_join[end]) ++end;
    const std::span<Draft> own = std::span(drafts).subspan(first, end - first);
    if (std::ranges::count(own, StageKind::Enter, &Draft::kind) == 0) {
      all.insert(all.end(), own.begin(), own.end());
      continue;
    }
    std::set<Register> shared;
    for (const std::span<Draft> others :
         {std::span(drafts).first(first), std::span(drafts).subspan(end)})
      for (const Draft& other : others)
        for (const auto* const memories : {&other.reads, &other.writes})
          shared.insert(memories->begin(), memories->end());
    RoutineWriter writer(own, std::move(shared), program, code, expressions);
    program.knobs.for_gpu ? writer.write_for_a_gpu(all) : writer.write(all);
  }
  drafts = std::move(all);
}

}  // namespace stride0
