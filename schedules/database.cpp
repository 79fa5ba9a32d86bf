#include "schedules/database.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <ctime>
#include <fstream>
#include <map>
#include <memory>
#include <set>

#include "support/plain_text.h"

namespace stride0 {
namespace {

constexpr std::string_view magic = "stride0-tuning";
constexpr std::string_view columns =
    "# kernel\tpattern\tsize\ttarget\tprocessor\tcompiler\tshapes\tschedule\toutcome\tns\tuntuned "
    "ns\ttime";

std::string trimmed(std::string_view text) {
  // Files that were joined have a mark at the start of each.
  if (text.starts_with(byte_order_mark)) text.remove_prefix(byte_order_mark.size());
  const size_t first = text.find_first_not_of(" \t\r");
  return first == std::string_view::npos
             ? ""
             : std::string(text.substr(first, text.find_last_not_of(" \t\r") + 1 - first));
}

bool has_header(const std::filesystem::path& path) {
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);)
    if (trimmed(line).starts_with(magic)) return true;
  return false;
}

std::optional<Record> parse_record(const std::string& line) {
  std::vector<std::string> fields = split(line, '\t');
  for (std::string& field : fields) field = trimmed(field);
  // The time comes last and has one length, so a line that was cut short shows.
  if (fields.size() != 12 || fields[11].size() != std::size("2000-01-01T00:00:00Z") - 1)
    return std::nullopt;
  const std::optional<double> ns = parse_number<double>(fields[9]);
  const std::optional<double> untuned_ns = parse_number<double>(fields[10]);
  if (!ns || !untuned_ns || !std::isfinite(*ns) || !std::isfinite(*untuned_ns)) return std::nullopt;
  // "cache", or "cache:4096-8192".
  const size_t colon = fields[2].find(':');
  ByteRange bytes;
  if (colon != std::string::npos) {
    const std::vector<std::string> ends = split(fields[2].substr(colon + 1), '-');
    if (ends.size() == 2)
      bytes = {parse_number<int64_t>(ends[0]).value_or(INT64_MAX),
               parse_number<int64_t>(ends[1]).value_or(0)};
    if (!bytes.exists() || bytes.least > bytes.most) return std::nullopt;
  }
  return Record{{fields[0], fields[1], fields[2].substr(0, colon), fields[3], fields[4], fields[5]},
                fields[6],
                fields[7],
                fields[8],
                *ns,
                *untuned_ns,
                fields[11],
                bytes};
}

}  // namespace

std::string Record::line() const {
  const std::string size =
      bytes.exists() ? str(key.size_class, ":", bytes.least, "-", bytes.most) : key.size_class;
  const std::string fields[] = {key.kernel,
                                key.pattern,
                                size,
                                key.target,
                                key.processor,
                                key.compiler,
                                shapes,
                                schedule,
                                outcome,
                                str(std::fixed, std::setprecision(1), ns),
                                str(std::fixed, std::setprecision(1), untuned_ns),
                                time};
  return join(fields, "\t");
}

Database Database::parse(const std::string& text, const std::string& name) {
  Database database;
  bool started = false;
  int number = 0;
  for (const std::string& raw : split(plain_text(text, name), '\n')) {
    ++number;
    const std::string line = trimmed(raw);
    if (line.empty() || line[0] == '#') continue;
    if (line.starts_with(magic)) {
      const std::string version = trimmed(line.substr(magic.size()));
      if (parse_number<int>(version) != format_version)
        refuse(name, ":", number, ":1: this tuning database has format version ", version,
               ", but this stride0 reads version ", format_version, "; use a newer stride0");
      started = true;
    } else if (!started) {
      refuse(name, ":", number, ":1: this is not a tuning database, which starts with '", magic,
             " ", format_version, "'");
    } else if (const std::optional<Record> record = parse_record(line)) {
      database.records.push_back(*record);
    } else {
      database.warnings.push_back(str(
          name, ":", number,
          ":1: warning: skipped a truncated or damaged record; one has 12 fields between tabs"));
    }
  }
  return database;
}

Database Database::read(const std::filesystem::path& path, bool must_exist) {
  std::ifstream file(path, std::ios::binary);
  if (!file && (must_exist || errno != ENOENT))
    refuse(path.string(), ": cannot read it: ", std::generic_category().message(errno));
  if (std::filesystem::is_directory(path))
    refuse(path.string(), ": cannot read it: it is a folder");
  return file && file.peek() != EOF ? parse(str(file.rdbuf()), path.string()) : Database{};
}

void Database::append(const std::filesystem::path& path, const std::vector<Record>& records) {
  const auto fail = [&](int error) {
    refuse(path.string(), ": cannot write it: ", std::generic_category().message(error));
  };
  std::error_code reported_by_fopen;
  std::filesystem::create_directories(path.parent_path(), reported_by_fopen);
  const std::unique_ptr<FILE, int (*)(FILE*)> stream(std::fopen(path.c_str(), "a+e"), std::fclose);
  if (!stream) fail(errno);
  const int file = fileno(stream.get());
  if (flock(file, LOCK_EX) != 0) fail(errno);
  const off_t size = lseek(file, 0, SEEK_END);
  std::string text;
  if (char last = '\n'; size > 0 && pread(file, &last, 1, size - 1) == 1 && last != '\n')
    text = "\n";
  if (!has_header(path)) text += str(magic, " ", format_version, "\n", columns, "\n");
  for (const Record& record : records) text += record.line() + "\n";
  errno = ENOSPC;  // a short write sets none
  if (write(file, text.data(), text.size()) != std::ssize(text)) {
    const int error = errno;
    std::ignore = ftruncate(file, size);
    fail(error);
  }
}

std::vector<Record> Database::winners() const {
  std::vector<Record> verdicts;
  for (const Record& record : records | std::views::reverse)
    if (record.outcome == "winner" || record.outcome == "retired") verdicts.push_back(record);
  std::ranges::stable_sort(verdicts, std::greater(), &Record::time);
  std::set<std::pair<RecordKey, ByteRange>> seen;
  std::vector<Record> latest;
  for (const Record& record : verdicts)
    if (seen.emplace(record.key, record.bytes).second && record.outcome == "winner")
      latest.push_back(record);
  return latest;
}

std::string current_time() {
  const std::time_t now = std::time(nullptr);
  std::tm parts{};
  return str(std::put_time(gmtime_r(&now, &parts), "%FT%TZ"));
}

std::string processor_name() {
  std::map<std::string, std::string> facts;
  std::ifstream file("/proc/cpuinfo");
  for (std::string line; std::getline(file, line) && !line.empty();)
    if (const size_t colon = line.find(':'); colon != std::string::npos)
      facts[trimmed(line.substr(0, colon))] = trimmed(line.substr(colon + 1));
  // A virtual machine may give every generation the same name.
  if (facts.contains("cpu family"))
    return str(facts["model name"], " (", facts["cpu family"], "/", facts["model"], ")");
  return str("Arm ", facts["CPU implementer"], "/", facts["CPU part"]);
}

}  // namespace stride0
