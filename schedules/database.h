// The tuning database: a text file with one line for each measurement. docs/tuning.md gives the
// format. It uses nothing beyond the C++ library, since a sweep bundle's runner writes it too.
#pragma once

#include <algorithm>
#include <filesystem>
#include <string>
#include <vector>

namespace stride0 {

/// Of the bytes that a nest touches, with both ends.
struct ByteRange {
  std::int64_t least = 0;
  std::int64_t most = 0;

  [[nodiscard]] bool exists() const { return most != 0; }
  [[nodiscard]] bool holds(std::int64_t bytes) const { return least <= bytes && bytes <= most; }
  [[nodiscard]] ByteRange with(std::int64_t bytes) const {
    return {exists() ? std::min(least, bytes) : bytes, std::max(most, bytes)};
  }
  friend auto operator<=>(const ByteRange&, const ByteRange&) = default;
};

/// The pattern of the records that are for a whole function, and not for a kernel.
constexpr std::string_view whole_function = "function";
/// The kernel and the pattern of those that hold the settings of a processor.
constexpr std::string_view whole_processor = "processor";

struct RecordKey {
  std::string kernel;  // a hash of its text, or the id of a whole function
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
  std::string outcome;  // docs/tuning.md lists them
  double ns = 0;
  double untuned_ns = 0;  // measured in alternation with it; 0 if a winner is that choice
  std::string time;       // UTC
  ByteRange bytes;        // if a winner holds for only a part of its size class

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

  /// The latest winner of each key and range, unless it has been retired. The latest come first.
  [[nodiscard]] std::vector<Record> winners() const;

  std::vector<Record> records;
  std::vector<std::string> warnings;
};

std::string current_time();
/// The model of this machine's processor.
std::string processor_name();
constexpr std::string_view compiler_version = "stride0-" STRIDE0_VERSION "/halide-21";

}  // namespace stride0
