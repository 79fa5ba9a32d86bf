// Compiles variants for a sweep: on all cores, and once for all of its workers.
#pragma once

#include "generators/executable.h"

namespace stride0 {

class Workshop {
 public:
  struct Order {
    const Kernel* kernel;
    Variant variant;
    bool has_transfers;
  };

  /// The first compilation sets up what all the others need, so it should come before any worker.
  void warm_up(const Order& order);
  void build(const std::vector<Order>& orders) const;
  [[nodiscard]] KernelCode load(const Order& order) const;

 private:
  [[nodiscard]] bool has(const Order& order) const { return exists(file_of(order)); }
  [[nodiscard]] Path file_of(const Order& order) const;
  void compile(const Order& order) const;

  TemporaryFolder folder_;
  bool is_warm_ = false;
};

}  // namespace stride0
