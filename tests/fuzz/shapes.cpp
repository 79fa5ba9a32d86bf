#include "program/calls/calls.h"
#include "tests/fuzz/fuzz.h"

void stride0::fuzz_one(const std::string& input) {
  const CallShapes shapes = parse_shapes(input);
  if (parse_shapes(to_string(shapes)) != shapes)
    throw std::logic_error("shapes change when printed and read again");
}
