// The commands that fill a tuning database.
#pragma once

#include "cli/arguments.h"

namespace stride0 {

void tune_command(const Arguments& arguments);
void bundle_command(const Arguments& arguments);
void survey_command(const Arguments& arguments);
void fit_command(const Arguments& arguments);
void merge_command(const Arguments& arguments);

}  // namespace stride0
