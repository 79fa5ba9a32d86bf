// What the untuned code does differently from one processor to the next. The project ships records
// of that, and `stride0 calibrate` writes them.
#pragma once

#include <span>

#include "schedules/database.h"
#include "schedules/target.h"

namespace stride0 {

struct ProcessorSetting {
  std::string_view name;
  std::string_view values;  // the default comes first
};
constexpr ProcessorSetting processor_settings[] = {{"stream", "on off bursts"},
                                                   {"ragged", "on off bursts"},
                                                   {"transposes", "auto bursts"},
                                                   {"threads_from_ns", "3000 1000 10000 30000"},
                                                   {"shuffles", "whole halves"}};

struct Processor {
  stride0_processor entry = runtime::any_processor;
  std::string target;  // whose code is for this processor, or a feature of all such
  bool shuffles_halves = false;

  /// Throws UsageError.
  static Processor of(const Record& record);
};

/// Those that `own` leaves open, after them.
std::vector<Processor> with_shipped_processors(std::vector<Processor> own);
/// By the first of them that the target is for.
Target fitted_to(std::span<const Processor> processors, Target target);

}  // namespace stride0
