// A sweep's outcome as one self-contained web page.
#pragma once

#include "autotune/measure/outcome.h"

namespace stride0 {

std::string html_report(const Outcomes& outcomes);

}  // namespace stride0
