#include "program/calls/sample_shapes.h"

#include "program/calls/failed_check.h"
#include "program/calls/likely_bindings.h"

namespace stride0 {
namespace {

constexpr int64_t usual_extents[] = {192, 24, 4, 1};
constexpr int most_raises = 16;

/// None if the call was refused by something other than a check of the program.
std::optional<FailedCheck> failed_check_in(const runtime::Plan& plan, const Program& program,
                                           const Unknowns& unknowns) {
  if (plan.failed_instruction < 0) return std::nullopt;
  const auto condition =
      static_cast<Register>(program.instructions[plan.failed_instruction].operands[0]);
  std::vector<std::optional<int64_t>> values(condition + 1);
  for (Register i = 0; i <= condition; ++i)
    if (plan.registers[i].size() == 1) values[i] = plan.registers[i][0];
  return FailedCheck{program, unknowns, condition, std::move(values)};
}

}  // namespace

Sampler::Sampler(const Program& program)
    : program_(program), tables_(program), unknowns_(program) {}

std::vector<Bindings> Sampler::likely_bindings() const {
  return stride0::likely_bindings(unknowns_);
}

Bindings Sampler::with_innermost(Bindings bindings, int64_t extent) const {
  std::map<int, int> seen;  // unknowns so far, by argument
  int most = 0;
  std::optional<Unknown> innermost;
  for (Unknown unknown = 0; unknown < unknowns_.count(); ++unknown) {
    const int own = ++seen[unknowns_.argument_of(unknown)];
    if (own < most) continue;
    most = own;
    innermost = unknown;
  }
  if (innermost) bindings.emplace(*innermost, extent);
  return bindings;
}

std::optional<CallShapes> Sampler::solve(const Bindings& bindings, int64_t usual) const {
  if (!unknowns_.can_be_made_up()) return std::nullopt;
  Bindings given_and_raised = bindings;
  Bindings all = bindings;  // also those that were matched
  for (int raises = 0; raises <= most_raises;) {
    CallShapes call = unknowns_.call_with(all, usual);
    const TensorList tensors(function(), call);
    const OwnedPlan attempt(function(), tensors.data(), runtime::Goal::Shapes);
    if (attempt.status() == runtime::Done) {
      // Many long axes may be too much for any plan.
      const OwnedPlan whole(function(), tensors.data(), runtime::Goal::Nests);
      return whole.status() == runtime::Done ? std::optional(call) : std::nullopt;
    }
    const std::optional<FailedCheck> check = failed_check_in(attempt.plan(), program_, unknowns_);
    if (!check) return std::nullopt;

    if (const std::optional<Binding> matched = binding_by_matching(*check, all)) {
      all[matched->unknown] = matched->value;
    } else if (const std::optional<Binding> raised = binding_by_raising(*check, bindings)) {
      given_and_raised[raised->unknown] = raised->value;
      // The matches may have copied its old value, so they are worked out again.
      all = given_and_raised;
      ++raises;
    } else {
      return std::nullopt;
    }
  }
  return std::nullopt;
}

std::optional<CallShapes> Sampler::solve(const Bindings& bindings) const {
  for (const int64_t usual : usual_extents)
    if (auto call = solve(bindings, usual)) return call;
  return std::nullopt;
}

}  // namespace stride0
