// Remembers recent plans, so that a call with shapes seen before goes straight to its kernels.
#pragma once

#include "runtime/plan.h"

namespace stride0::runtime {

struct PlanSlot;

/// Holds a plan, found or newly made, for the length of one call.
class PlanLease {
 public:
  /// The tensors must be there, with a rank in range and a shape.
  explicit PlanLease(const Request& request);
  ~PlanLease();
  PlanLease(const PlanLease&) = delete;
  PlanLease& operator=(const PlanLease&) = delete;

  [[nodiscard]] Status status() const { return status_; }
  [[nodiscard]] const Plan& plan() const { return *plan_; }

 private:
  PlanSlot* slot_ = nullptr;
  const Plan* plan_ = nullptr;
  bool borrowed_ = true;
  Status status_ = Done;
};

}  // namespace stride0::runtime
