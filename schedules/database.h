// The tuning database: a text file with one line for each measurement. docs/tuning.md gives the
// format. It uses nothing beyond the C++ library, since a sweep bundle's runner writes it too.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace stride0 {

struct RecordKey {
  std::string kernel;  // a hash of its text
  std::string pattern;
  std::string size_class;
  std::string target;
  std::string processor;
  std::string compiler;
  friend auto operator<=>(const RecordKey&, const RecordKey&) = default;
};

struct Record {
  RecordKey key;
  std::string shapes;
  std::string schedule;
  std::string outcome;  // ok, winner, wrong, crashed, timeout, failed or unused
  double ns = 0;
  double untuned_ns = 0;  // measured in alternation with it
  std::string time;       // UTC

  [[nodiscard]] std::string line() const;
};

class Database {
 public:
  static constexpr int format_version = 1;

  /// Refuses another kind of file, or a newer format. Skips a damaged line with a warning.
  static Database parse(const std::string& text, const std::string& name);
  /// A missing file is an error only with `must_exist`.
  static Database read(const std::filesystem::path& path, bool must_exist);
  /// Safe beside other writers. Each record is on disk whole, or not at all.
  static void append(const std::filesystem::path& path, const std::vector<Record>& records);

  std::vector<Record> records;
  std::vector<std::string> warnings;
};

std::string current_time();
/// The model of this machine's processor.
std::string processor_name();
constexpr std::string_view compiler_version = "stride0-" STRIDE0_VERSION "/halide-21";

}  // namespace stride0
