// A program's tables of constants, with equal ones shared.
#pragma once

#include "program/fusion/expressions.h"
#include "program/shapes/assembler.h"

namespace stride0 {

class Constants {
 public:
  Constants(Program& program, Assembler& code, Expressions& expressions)
      : bytes_(program.constants), code_(code), expressions_(expressions) {}

  /// One element is part of the kernel; more are loaded. `location` is for a refusal.
  Expression expression(const Tensor& literal, const Location& location);

 private:
  std::string& bytes_;
  Assembler& code_;
  Expressions& expressions_;
  std::map<std::string, int64_t> offsets_;
};

}  // namespace stride0
