#include "cli/recorded.h"

#include <iostream>
#include <set>

#include "support/error.h"
#include "support/limits.h"
#include "support/system.h"

namespace stride0 {
namespace {

/// Those that are its own and pass its checks, with equal ones joined.
template <typename IsOwn>
void take(Imported& function, const Program& program, const RecordedCalls& all,
          const IsOwn& is_own) {
  const Tables tables(program);
  std::map<CallShapes, std::pair<double, RecordedCall>> found;  // with their guessed times
  std::vector<std::string> refusals;
  for (const RecordedCall& call : all.calls) {
    if (!is_own(call)) continue;
    try {
      const double ns = guessed_ns(nests_of(tables.function(), call.shapes, false));
      auto& [time, joined] = found[call.shapes];
      time += ns * call.count;
      joined = {call.place, joined.count + call.count, call.id, call.function, call.shapes};
    } catch (const InputError& error) {
      refusals.push_back(str(call.place, ": warning: skipped a call that ", function.label,
                             " refuses: ", error.what()));
    }
  }
  if (!refusals.empty())
    std::cerr << refusals[0]
              << (refusals.size() > 1 ? str(" (and ", refusals.size() - 1, " more)\n") : "\n");
  for (const auto& [shapes, own] : found) function.recorded.push_back(own.second);
  std::ranges::stable_sort(function.recorded, std::greater(),
                           [&](const RecordedCall& call) { return found[call.shapes].first; });
}

}  // namespace

void hand_out_recorded_calls(const std::vector<std::string>& files,
                             std::vector<Imported>& functions) {
  RecordedCalls all;
  for (const std::string& file : files) all.add(read_file(file, limits::module_bytes), file);
  for (const std::string& warning : all.warnings) std::cerr << warning << "\n";
  const auto has_none = [&] {
    return std::ranges::all_of(functions, [](const Imported& own) { return own.recorded.empty(); });
  };
  std::vector<Program> programs;
  std::set<std::string> ids;
  for (Imported& function : functions) {
    const std::string id = function_id(programs.emplace_back(lower(function.graph)));
    ids.insert(id);
    take(function, programs.back(), all, [&](const RecordedCall& call) { return call.id == id; });
  }
  // An id changes with the module, and where a release fuses it in another way.
  bool took_others = false;
  for (size_t i = 0; i < functions.size(); ++i) {
    if (!functions[i].recorded.empty()) continue;
    take(functions[i], programs[i], all, [&](const RecordedCall& call) {
      return !ids.contains(call.id) && call.function == programs[i].signature.name;
    });
    took_others |= !functions[i].recorded.empty();
  }
  if (has_none())
    refuse(join(files), ": there is no call of ",
           join(functions, " or ", [](const Imported& own) { return own.label; }), " in it",
           all.calls.empty() ? ""
                             : str("; its first is of @", all.calls[0].function,
                                   ", and --function or --all-functions chooses others"));
  if (took_others)
    std::cerr << "note: these calls were recorded from another version of the function\n";
}

}  // namespace stride0
