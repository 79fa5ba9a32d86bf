#include "program/fusion/kernels.h"

#include <ranges>

#include "program/shapes/ordering.h"

namespace stride0 {
namespace {

using runtime::StageKind;

class Kernels {
 public:
  Kernels(Program& program, Expressions& expressions)
      : program_(program), expressions_(expressions) {
    for (int i = 0; i < runtime::copy_kernel_count; ++i) index_of(Kernel::copy(1 << i));
  }

  runtime::Stage stage_for(const Draft& draft) {
    runtime::Stage stage{.kind = draft.kind, .domain = draft.domain, .reduced = draft.reduced};
    std::vector<Expression> roots = draft.roots;
    roots.insert(roots.end(), draft.starts.begin(), draft.starts.end());
    auto [kernel, views] = expressions_.extract(roots);
    if (draft.sequel) kernel.sequel = std::make_shared<Sequel>(*draft.sequel);
    if (draft.fold) {
      Fold fold = *draft.fold;
      if (draft.counter)
        fold.counter = static_cast<int>(std::ranges::find(views, *draft.counter) - views.begin());
      kernel.fold = std::make_shared<Fold>(fold);
      stage.combiner = fold.is_divisible() ? index_of(combiner_for(draft)) : -1;
    }
    if (draft.kind == StageKind::Copy && views.size() == 1 && kernel.inputs[0] != Element::I1)
      kernel = Kernel::copy(bytes_of(kernel.inputs[0]));
    // These have the form of a copy, so that planning needs no other.
    stage.kernel = runtime::steers(draft.kind) ? 0 : index_of(kernel);
    if (draft.kind == StageKind::Verify) {
      stage.message = static_cast<int>(program_.messages.size());
      program_.messages.push_back(draft.message);
    }

    stage.read_count = static_cast<int>(views.size());
    stage.write_count = static_cast<int>(draft.targets.size());
    if (stage.read_count > runtime::max_inputs || stage.write_count > runtime::max_outputs)
      throw std::logic_error("a stage has too many operands");
    std::ranges::copy(views, stage.reads);
    std::ranges::copy(draft.targets, stage.writes);
    return stage;
  }

 private:
  /// It folds partial results.
  Kernel combiner_for(const Draft& draft) {
    const Fold& fold = draft.fold.value();
    std::vector<Expression> parts;
    for (const Element type : fold.body.results())
      parts.push_back(expressions_.load(type, static_cast<Register>(parts.size())));
    const std::vector<Expression> starts = fold.selects ? parts : draft.starts;
    parts.insert(parts.end(), starts.begin(), starts.end());
    Kernel kernel = expressions_.extract(parts).first;
    kernel.fold = std::make_shared<Fold>(fold);
    return kernel;
  }

  int index_of(const Kernel& kernel) {
    const auto [place, added] = indices_.emplace(kernel.text(), program_.kernels.size());
    if (added) program_.kernels.push_back(kernel);
    return place->second;
  }

  Program& program_;
  Expressions& expressions_;
  std::map<std::string, int> indices_;
};

}  // namespace

void write_stages(const std::vector<Draft>& drafts, Program& program, Assembler& code,
                  Expressions& expressions) {
  Kernels kernels(program, expressions);
  Registers defined_before;
  for (const Draft& draft : drafts) {
    const Assembler::Guarded guarded(code, draft.guard);
    code.emit(Opcode::Stage, {}, std::ssize(program.stages));
    program.stages.push_back(kernels.stage_for(draft));
    defined_before.push_back(runtime::steers(draft.kind) ? draft.written_at : 0);
  }
  order_instructions(program, defined_before);
}

}  // namespace stride0
