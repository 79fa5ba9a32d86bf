#include "schedules/processors.h"

#include "support/error.h"
#include "support/system.h"

namespace stride0 {
namespace {

/// From the end of a processor's name, such as "AMD EPYC (25/1)" or "Arm 0x41/0xd0c".
void identify(const std::string& name, stride0_processor& entry) {
  const std::vector<std::string> parts = split(name.substr(name.find_last_of("( ") + 1), '/');
  if (parts.size() != 2)
    throw UsageError(str("'", name, "' does not end with a family and a model"));
  const auto number = [](const std::string& text) {
    return text.starts_with("*") ? -1 : static_cast<int>(std::strtol(text.c_str(), nullptr, 0));
  };
  entry.family = number(parts[0]);
  entry.model = number(parts[1]);
}

}  // namespace

Processor Processor::of(const Record& record) {
  using runtime::Streaming;
  Processor processor{.target = record.key.target};
  stride0_processor& entry = processor.entry;
  identify(record.key.processor, entry);
  for (const std::string& word : split(record.schedule, ' ')) {
    if (word.empty() || word == whole_processor) continue;
    const std::string name = word.substr(0, word.find('='));
    const std::string value = word.substr(word.find('=') + 1);
    const auto* const setting =
        std::ranges::find(processor_settings, name, &ProcessorSetting::name);
    if (setting == std::end(processor_settings) ||
        std::ranges::count(split(setting->values, ' '), value) == 0)
      throw UsageError(str("'", word, "' is no setting of a processor"));
    const Streaming way =
        value == "on" ? Streaming::Paced : (value == "off" ? Streaming::Off : Streaming::Bursts);
    if (name == "stream") entry.stream = way;
    if (name == "ragged") entry.ragged = way;
    if (name == "transposes") entry.bursts_transposes = value == "bursts";
    if (name == "threads_from_ns") entry.threads_from_ns = std::stoi(value);
    if (name == "shuffles") processor.shuffles_halves = value == "halves";
  }
  return processor;
}

std::vector<Processor> with_shipped_processors(std::vector<Processor> own) {
  static const std::vector<Record> shipped =
      Database::read(installed_file("processors.db"), true).winners();
  std::ranges::transform(shipped, std::back_inserter(own), Processor::of);
  return own;
}

Target fitted_to(std::span<const Processor> processors, Target target) {
  const auto found = std::ranges::find_if(processors, [&](const Processor& own) {
    return own.target == target.name || std::ranges::count(split(target.name, '-'), own.target) > 0;
  });
  target.shuffles_halves = found != processors.end() && found->shuffles_halves;
  return target;
}

}  // namespace stride0
