// A program as the tables that the runtime reads.
#pragma once

#include "program/program.h"
#include "runtime/abi/tables.h"

namespace stride0 {

/// The program must outlive it.
class Tables {
 public:
  explicit Tables(const Program& program);
  Tables(const Tables&) = delete;
  Tables& operator=(const Tables&) = delete;
  ~Tables() = default;

  [[nodiscard]] const stride0_function& function() const { return function_; }
  [[nodiscard]] const std::vector<int64_t>& pool() const { return pool_; }
  /// The caller keeps the variants alive.
  void set_variants(size_t kernel, std::span<const stride0_variant> variants);

 private:
  std::vector<stride0_parameter> parameters_;
  std::vector<stride0_instruction> instructions_;
  std::vector<int64_t> pool_;
  std::vector<const char*> messages_;
  std::vector<stride0_kernel> kernels_;
  stride0_function function_{};
};

}  // namespace stride0
