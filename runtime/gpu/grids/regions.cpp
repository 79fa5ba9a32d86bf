// The launches of kernels that take further words: stencils, pieces and routines.
#include "runtime/gpu/regions.h"

#include "runtime/gpu/launcher.h"
#include "runtime/integers.h"

namespace stride0::runtime {
namespace {

void describe_boxes(Launcher& launcher) {
  const StencilPlan& stencil = *launcher.step.stencil;
  const size_t rank = stencil.extents.size();
  for (int i = 0; i < launcher.step.operand_count(); ++i)
    std::ranges::copy(stencil.strides.subspan(i * rank, rank), launcher.call.operands[i].terms);
  for (const int64_t word : stencil.boxes) launcher.add_word(word);
}

/// Its index counts tiles, or elements, innermost first. The last words are its extents.
int64_t describe_index(Launcher& launcher, bool counts_tiles) {
  const List whole = launcher.step.stencil->extents;
  int64_t extents[STRIDE0_MOST_STENCIL_AXES];
  for (size_t axis = 0; axis < whole.size(); ++axis)
    launcher.add_word(extents[whole.size() - 1 - axis] =
                          divide_up(whole[axis], counts_tiles ? launcher.grid.tile[axis] : 1));
  return launcher.call.count =
             launcher.describe_spans({extents, whole.size()}, 0, static_cast<int>(whole.size()));
}

void launch_stencil(Launcher& launcher) {
  describe_boxes(launcher);
  launcher.launch(describe_index(launcher, true), launcher.grid.threads);
}

void launch_pieces(Launcher& launcher) {
  const stride0_grid& grid = launcher.grid;
  describe_boxes(launcher);
  launcher.launch(divide_up(describe_index(launcher, false), int64_t{grid.threads} * grid.unroll),
                  grid.threads);
}

/// Its words are its parameters, and then the distance of each memory from the scratch memory.
/// OpenCL must be told of the constants, which lie elsewhere.
void launch_routine(Launcher& launcher) {
  const RoutinePlan& routine = *launcher.step.routine;
  const Addresses& addresses = launcher.addresses;
  launcher.call.work = addresses.scratch;
  launcher.call.operands[0].address = addresses.constants;
  for (const int64_t parameter : routine.parameters) launcher.add_word(parameter);
  const auto as_word = [](const char* address) { return reinterpret_cast<intptr_t>(address); };
  for (const Step* const bind : routine.binds)
    launcher.add_word(bind == nullptr
                          ? 0
                          : as_word(addresses.of(bind->operands[0])) - as_word(addresses.scratch));
  launcher.launch(1, launcher.grid.threads);
}

}  // namespace

const GridRules stencil_rules = {nullptr, nullptr, launch_stencil};
const GridRules piece_rules = {nullptr, nullptr, launch_pieces};
const GridRules routine_rules = {nullptr, nullptr, launch_routine};

}  // namespace stride0::runtime
