// A schedule as a value: a family and its knobs. A knob that a family does not use keeps its
// default.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "schedules/cell.h"

namespace stride0 {

struct Schedule {
  // The numbers index the words that spell them.
  enum Form : std::uint8_t { Stride0 = 0, Clamp = 1 };
  enum Tail : std::uint8_t { Shift = 0, Mask = 1 };

  std::string family;
  // These shape the code.
  int form = Stride0;
  int vector = 1;
  int unroll = 1;
  int rows = 1;
  int tail = Shift;
  int fixed = 0;   // built for the pattern's own inner extent
  int flat = 0;    // on a GPU, a vector may run on into the next row
  int wide = 0;    // on a GPU, a thread's vector is one aligned access
  int group = 0;   // threads in a GPU block
  int chains = 1;  // on a GPU, those of a product that a block takes side by side
  Cell cell;       // the one that it is built for
  // These only steer the runtime.
  int threads = runtime::Automatic;
  int stream = 0;  // a runtime::Streaming
  int task_kib = 0;
  int block_bytes = 0;
  int threads_from_ns = 0;
  int pack = runtime::Automatic;
  int by_columns = runtime::Automatic;

  /// "rows vector=8 unroll=4 stream=on".
  [[nodiscard]] std::string text() const;
  /// Sets the family and the knobs that the text names. Throws UsageError.
  void update(std::string_view text);
  [[nodiscard]] Schedule code_only() const;

  friend auto operator<=>(const Schedule&, const Schedule&) = default;
};

/// Whether there is such a knob, and it needs no other code.
bool only_steers_the_runtime(std::string_view knob);

/// A knob and the values worth trying.
struct Knob {
  int Schedule::* member;
  std::vector<int> values;
};

}  // namespace stride0
