#include "support/system.h"

#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/FileSystem.h>
#include <llvm/Support/Path.h>
#include <llvm/Support/Program.h>
#include <llvm/Support/raw_ostream.h>
#include <llvm/Support/xxhash.h>
#include <spawn.h>
#include <sys/wait.h>

#include <atomic>

#include "support/plain_text.h"

namespace stride0 {

namespace fs = llvm::sys::fs;

namespace {

std::atomic<const TemporaryFolder*> live_folders[16];

}  // namespace

std::string read_file(const Path& path, std::int64_t most_bytes) {
  const auto checked = [&]<typename T>(llvm::Expected<T> value) {
    if (!value) refuse(path.string(), ": cannot read it: ", llvm::toString(value.takeError()));
    return *value;
  };
  const auto too_large = [&] {
    refuse(path.string(), ": it is larger than the limit of ", most_bytes >> 20, " MiB");
  };
  std::uint64_t size = 0;
  if (!fs::file_size(path.string(), size) && std::cmp_greater(size, most_bytes)) too_large();
  fs::file_t file =
      path == "-" ? fs::getStdinHandle() : checked(fs::openNativeFileForRead(path.string()));
  std::string contents;
  contents.reserve(size);
  // In chunks, since a pipe has no size and may have no end.
  std::vector<char> chunk(1 << 16);
  while (const size_t count = checked(fs::readNativeFile(file, chunk))) {
    contents.append(chunk.data(), count);
    if (std::ssize(contents) > most_bytes) too_large();
  }
  if (path != "-") std::ignore = fs::closeFile(file);
  return contents;
}

std::string read_text(const Path& path, std::int64_t most_bytes) {
  return plain_text(read_file(path, most_bytes), path.string());
}

void create_folder(const Path& path) {
  if (path.empty()) return;
  std::error_code error;
  std::filesystem::create_directories(path, error);
  if (error) refuse(path.string(), ": cannot create this folder: ", error.message());
}

void write_file(const Path& path, std::string_view contents) {
  create_folder(path.parent_path());
  const auto send = [&](llvm::raw_ostream& out) {
    auto& file = static_cast<llvm::raw_fd_ostream&>(out << contents);
    file.flush();
    const std::error_code failure = file.error();
    file.clear_error();
    return llvm::errorCodeToError(failure);
  };
  llvm::Error error = [&] {
    // A link keeps pointing at the file, and a pipe or a device is written to, not replaced.
    std::error_code failure;
    if (path != "-" && !std::filesystem::is_other(path, failure)) {
      const Path target = std::filesystem::weakly_canonical(path, failure);
      return failure ? llvm::errorCodeToError(failure) : llvm::writeToOutput(target.string(), send);
    }
    llvm::raw_fd_ostream out(path.string(), failure);
    return failure ? llvm::errorCodeToError(failure) : send(out);
  }();
  if (error) refuse(path.string(), ": cannot write it: ", llvm::toString(std::move(error)));
}

void run_program(const std::vector<std::string>& command) {
  const auto program = llvm::sys::findProgramByName(command[0]);
  if (!program)
    refuse("the program '", command[0],
           "' is needed, and is not on the PATH. It comes with a C compiler, such as Debian's "
           "package gcc");
  const TemporaryFolder folder;
  const std::string log = folder.path() / "log";
  const std::vector<llvm::StringRef> arguments(command.begin(), command.end());
  std::string problem;
  if (llvm::sys::ExecuteAndWait(*program, arguments, std::nullopt, {{"", log, log}}, 0, 0,
                                &problem) != 0)
    refuse("'", command[0], "' failed: ", problem, "\n", read_file(log, 1 << 24));
}

Path installed_file(const Path& relative) {
  const Path executable = fs::getMainExecutable(nullptr, nullptr);
  return executable.parent_path().parent_path() / "lib" / "stride0" / relative;
}

std::string short_hash(std::string_view text) {
  return llvm::utohexstr(llvm::xxh3_64bits(text), /*LowerCase=*/true, 16);
}

TemporaryFolder::TemporaryFolder()
    : TemporaryFolder([] {
        // A child process may be killed at any time, so its parent does the cleaning.
        for (const TemporaryFolder* const other : live_folders)
          if (other != nullptr && other->owner_ != getpid()) return other->path_;
        llvm::SmallString<128> folder;
        llvm::sys::path::system_temp_directory(/*erasedOnReboot=*/true, folder);
        return Path(std::string(folder));
      }()) {}

TemporaryFolder::TemporaryFolder(const Path& parent) {
  create_folder(parent);
  std::string name = std::filesystem::absolute(parent) / ".stride0-XXXXXX";
  if (mkdtemp(name.data()) == nullptr)
    refuse(parent.string(),
           ": cannot write in this folder: ", std::generic_category().message(errno));
  path_ = name;
  for (auto& slot : live_folders)
    if (const TemporaryFolder* none = nullptr; slot.compare_exchange_strong(none, this)) break;
}

void TemporaryFolder::remove_all_in_a_signal_handler() {
  for (const TemporaryFolder* const folder : live_folders) {
    if (folder == nullptr || folder->owner_ != getpid()) continue;
    // The library's own removal would allocate.
    const char* const command[] = {"rm", "-rf", "--", folder->path_.c_str(), nullptr};
    // A child that has not ended yet may add a file meanwhile.
    for (int status = 1, tries = 0; status != 0 && tries < 3; ++tries)
      if (pid_t remover = 0; posix_spawn(&remover, "/bin/rm", nullptr, nullptr,
                                         const_cast<char**>(command), environ) == 0)
        waitpid(remover, &status, 0);
  }
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
  for (auto& slot : live_folders)
    if (slot == this) slot = nullptr;
}

void TemporaryFolder::publish(const Path& target) const {
  std::vector<Path> files;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(path_))
    if (entry.is_regular_file()) files.push_back(entry.path().lexically_relative(path_));
  // Whatever can fail is tried before the first file is replaced.
  for (const Path& file : files) {
    const Path folder = (target / file).parent_path();
    create_folder(folder);
    if (std::filesystem::is_directory(target / file))
      refuse((target / file).string(), ": cannot write it: it is a folder");
    if (!fs::can_write(folder.string())) refuse(folder.string(), ": cannot write in this folder");
  }
  for (const Path& file : files)
    if (const std::error_code error = fs::rename((path_ / file).string(), (target / file).string()))
      refuse((target / file).string(), ": cannot write it: ", error.message());
}

}  // namespace stride0
