#include "program/calls/recorded_calls.h"
#include "tests/fuzz/fuzz.h"

void stride0::fuzz_one(const std::string& input) { RecordedCalls().add(input, "fuzz.calls"); }
