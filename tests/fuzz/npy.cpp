#include "cli/npy.h"

#include "tests/fuzz/fuzz.h"

void stride0::fuzz_one(const std::string& input) { npy_header(parse_npy(input, "fuzz.npy")); }
