#include "program/calls/recorded_calls.h"

#include <iterator>

#include "runtime/record/recorder.h"
#include "support/plain_text.h"

namespace stride0 {
namespace {

std::optional<RecordedCall> parse_call(const std::vector<std::string>& fields) try {
  if (fields.size() != 5 || !parse_number<std::uint64_t>(fields[1])) return std::nullopt;
  const std::uint64_t count = parse_number<std::uint64_t>(fields[0]).value_or(0);
  if (count == 0) return std::nullopt;
  return RecordedCall{"", static_cast<double>(count), fields[2], fields[4],
                      fields[3] == "-" ? CallShapes() : parse_shapes(fields[3])};
} catch (const UsageError&) {
  return std::nullopt;
}

}  // namespace

void RecordedCalls::add(const std::string& text, const std::string& name) {
  bool started = false;
  int number = 0;
  for (const std::string& line : split(plain_text(text, name), '\n')) {
    const std::string place = str(name, ":", ++number, ":1");
    std::istringstream words(line);
    const std::vector<std::string> fields{std::istream_iterator<std::string>(words), {}};
    if (fields.empty() || fields[0].starts_with("#")) continue;
    // Files that were joined may have a byte-order mark at the start of each.
    if (fields[0].ends_with(runtime::calls_magic) && fields.size() == 2) {
      if (parse_number<int>(fields[1]) != runtime::calls_version)
        refuse(place, ": this file of calls has format version ", fields[1],
               ", but this stride0 reads version ", runtime::calls_version,
               "; use a newer stride0");
      started = true;
    } else if (!started) {
      refuse(place, ": this is not a file of calls, which starts with '", runtime::calls_magic, " ",
             runtime::calls_version, "'");
    } else if (const std::optional<RecordedCall> call = parse_call(fields)) {
      calls.emplace_back(*call).place = place;
    } else {
      warnings.push_back(place +
                         ": warning: skipped a damaged line; one has a count, bytes, an id, shapes "
                         "and a function's name");
    }
  }
}

}  // namespace stride0
