// Files and processes, with errors that name them.
#pragma once

#include <unistd.h>

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace stride0 {

using Path = std::filesystem::path;

/// "-" is standard input.
std::string read_file(const Path& path, std::int64_t most_bytes);
/// As read_file, without a byte-order mark or carriage returns.
std::string read_text(const Path& path, std::int64_t most_bytes);

/// Creates the folders above it, and replaces an existing file in one step.
void write_file(const Path& path, std::string_view contents);
void create_folder(const Path& path);

/// Runs a program without a shell, and refuses with its output if it fails.
void run_program(const std::vector<std::string>& command);

/// A file that is installed with stride0, such as a runtime archive.
Path installed_file(const Path& relative);

std::string short_hash(std::string_view text);

/// Removed with all it holds on destruction.
class TemporaryFolder {
 public:
  /// In the system's folder for temporary files.
  TemporaryFolder();
  /// In `parent`, so that what it holds can be renamed into place.
  explicit TemporaryFolder(const Path& parent);
  ~TemporaryFolder();
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;

  [[nodiscard]] const Path& path() const { return path_; }
  /// Moves every file to the same place under `target`.
  void publish(const Path& target) const;
  /// Those of this process, which must end afterwards.
  static void remove_all_in_a_signal_handler();

 private:
  Path path_;
  pid_t owner_ = getpid();
};

}  // namespace stride0
