// Reads the file of calls that a library writes (runtime/record/recorder.h). docs/tuning.md has the
// format.
#pragma once

#include "program/calls/call_shapes.h"

namespace stride0 {

struct RecordedCall {
  std::string place;  // file:line:column
  double count = 0;
  std::string id;
  std::string function;
  CallShapes shapes;
};

struct RecordedCalls {
  /// Adds a file's calls. Refuses another kind of file, or a newer format, and skips a damaged line
  /// with a warning.
  void add(const std::string& text, const std::string& name);

  std::vector<RecordedCall> calls;
  std::vector<std::string> warnings;
};

}  // namespace stride0
