#include "schedules/winners.h"

#include <algorithm>
#include <set>

#include "graph/ir/kernel_key.h"
#include "support/error.h"
#include "support/system.h"

namespace stride0 {

namespace {

RecordKey without_compiler(RecordKey key) {
  key.compiler.clear();
  return key;
}

}  // namespace

std::string kernel_id(const Kernel& kernel) { return short_hash(kernel_key(kernel)); }

Winners::Winners(const Database& database, const std::vector<Target>& targets,
                 const std::string& processor)
    : notes(database.warnings) {
  std::vector<Record> all;
  for (const Record& record : database.winners()) {
    try {
      if (record.key.kernel == whole_processor) {
        processors.push_back(Processor::of(record));
      } else {
        all.push_back(record);
      }
    } catch (const UsageError& error) {
      notes.push_back(str("warning: not using the settings for a processor: ", error.what()));
    }
  }
  std::map<std::string, std::set<std::string>> tuned_on;
  for (const Record& record : all) tuned_on[record.key.target].insert(record.key.processor);
  std::map<std::string, std::string> chosen;
  for (const Target& target : targets) {
    const std::set<std::string>& found = tuned_on[target.name];
    const bool local = !target.is_gpu() && target.runs_here();
    chosen[target.name] = processor.empty() && local ? processor_name() : processor;
    if (!processor.empty() || local || found.size() != 1) continue;
    chosen[target.name] = *found.begin();
    notes.push_back(str("note: using the schedules tuned on '", *found.begin(), "'"));
  }

  std::map<std::pair<std::string, std::string>, int> unused;
  // This compiler's own measurements outrank another's, and then the latest do.
  std::map<RecordKey, std::string> compilers;
  for (const Record& record : all) {
    std::string& compiler = compilers[without_compiler(record.key)];
    if (compiler.empty() || record.key.compiler == compiler_version) compiler = record.key.compiler;
  }
  for (const Record& record : all) {
    const auto wanted = chosen.find(record.key.target);
    if (wanted == chosen.end() || wanted->second != record.key.processor) {
      ++unused[{record.key.processor, record.key.target}];
    } else if (record.key.compiler == compilers[without_compiler(record.key)]) {
      winners_.push_back(record);
    }
  }
  // Those for a part of a size class go before the one for all of it.
  std::ranges::stable_sort(winners_, {}, [](const Record& record) {
    return std::pair(record.key, !record.bytes.exists());
  });
  for (const auto& [source, count] : unused)
    notes.push_back(str("note: not using ", counted(count, "schedule"),
                        " tuned on another machine or target: '", source.first, "', ",
                        source.second, "; to use them, give that --processor and --target"));
  if (std::ranges::any_of(
          winners_, [](const Record& record) { return record.key.compiler != compiler_version; }))
    notes.emplace_back(
        "note: some schedules were tuned with another version of stride0; they are right, but "
        "tuning again may find faster ones");
}

std::string Winners::for_function(const std::string& id, const Target& target) const {
  const auto found = std::ranges::find_if(winners_, [&](const Record& record) {
    return record.key.kernel == id && record.key.target == target.name;
  });
  return found != winners_.end() ? found->schedule : "";
}

std::vector<Variant> Winners::variants(const Kernel& kernel, const Target& target) {
  std::vector<Variant> variants;
  const std::string id = kernel_id(kernel);
  for (const Record& record : winners_) {
    if (record.key.kernel != id || record.key.target != target.name) continue;
    const std::optional<Pattern> pattern = Pattern::parse(record.key.pattern);
    const auto size = size_class_named(record.key.size_class);
    try {
      if (!pattern || pattern->access.size() != kernel.operands().size() ||
          (pattern->axes != 0) != target.is_gpu() || !size)
        throw UsageError("the pattern or size class is not one of this kernel's");
      const Problem problem{kernel, *pattern, target};
      Schedule schedule;
      schedule.update(record.schedule);
      if (!is_valid(problem, schedule)) throw UsageError("it does not suit the pattern");
      variants.push_back(Variant::tuned(problem, schedule, *size));
      variants.back().bytes = record.bytes;
      variants.back().has_only_stayed = record.untuned_ns == 0;
    } catch (const UsageError& error) {
      notes.push_back(str("warning: not using the tuned schedule '", record.schedule, "' for ",
                          record.key.pattern, ": ", error.what()));
    }
  }
  // On a GPU, a variant for more axes would also take the calls with fewer.
  std::ranges::stable_sort(variants, {},
                           [](const Variant& variant) { return variant.layout.rank; });
  return variants;
}

}  // namespace stride0
