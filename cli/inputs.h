// What several commands make of the same arguments.
#pragma once

#include "cli/arguments.h"
#include "generators/build.h"
#include "program/calls/recorded_calls.h"

namespace stride0 {

/// "kernels" for standard input.
std::string stem_of(const std::string& module);

struct Imported {
  std::string file;
  std::string label;  // the file's stem, or the function's name where a file gives several
  Graph graph;
  std::vector<CallShapes> calls;  // the --shapes with its stem or name before them, or with none
  std::vector<RecordedCall> recorded;  // its own from --calls; those that take the most time first
};
/// Each module's chosen function; or, with `all` and no --function, its public ones.
std::vector<Imported> import_functions(const Arguments& arguments, bool all);

BuildOptions build_options(const Arguments& arguments);
void print_notes(const BuildOptions& options);

/// The one function of the one module, planned as a library of it would be.
std::pair<Imported, Build> plan_single(const Arguments& arguments);

}  // namespace stride0
