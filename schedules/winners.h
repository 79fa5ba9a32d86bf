// The tuned schedules that a build may use.
#pragma once

#include <map>

#include "schedules/database.h"
#include "schedules/processors.h"
#include "schedules/variant.h"

namespace stride0 {

/// What a kernel is called in the database.
std::string kernel_id(const Kernel& kernel);

class Winners {
 public:
  Winners() = default;
  /// An empty `processor` means this machine's for a target that runs on its CPU, and otherwise the
  /// only one that the database has for the target.
  Winners(const Database& database, const std::vector<Target>& targets,
          const std::string& processor);

  /// The knobs of a whole function; empty if it has no winner.
  [[nodiscard]] std::string for_function(const std::string& id, const Target& target) const;
  /// Notes a record that this version cannot build.
  std::vector<Variant> variants(const Kernel& kernel, const Target& target);

  std::vector<Processor> processors;  // the latest first
  /// What the user should know about records that are not used, or not from this machine.
  std::vector<std::string> notes;

 private:
  std::vector<Record> winners_;
};

}  // namespace stride0
