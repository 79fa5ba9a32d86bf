#include "runtime/record/recorder.h"

#include <fcntl.h>
#include <pthread.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <climits>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <utility>

#include "runtime/error.h"
#include "runtime/integers.h"
#include "runtime/machine.h"
#include "runtime/record/call_text.h"

namespace stride0::runtime {

std::atomic<bool> is_recording;

namespace {

struct Entry {
  uint64_t hash;
  uint64_t count;
  uint64_t bytes;  // of one call's tensors
  char* text;

  /// The smallest call takes as long as moving a few thousand bytes.
  [[nodiscard]] double weight() const {
    return static_cast<double>(count) * (static_cast<double>(bytes) + 4096);
  }
};

class Tally {
 public:
  void add(std::string_view text, uint64_t count, uint64_t bytes) {
    uint64_t hash = 0;
    for (const char letter : text) hash = (hash ^ static_cast<uint8_t>(letter)) * 0x100000001B3;
    for (size_t at = 0; at < size_; ++at) {
      if (entries_[at].hash != hash || entries_[at].text != text) continue;
      entries_[at].count += count;
      std::swap(entries_[at], entries_[at / 2]);  // frequent calls are found sooner
      return;
    }
    while (size_ > 0 && (size_ == most_recorded_calls || text_ + text.size() > most_recorded_text))
      keep_heaviest(size_ / 2);
    char* const own = strndup(text.data(), text.size());
    if (own == nullptr) return;
    entries_[size_++] = {hash, count, bytes, own};
    text_ += std::strlen(own);
  }

  /// And puts them first.
  void keep_heaviest(size_t count) {
    const DefaultFloatEnvironment environment;
    std::ranges::sort(entries_, entries_ + size_, std::greater(), &Entry::weight);
    while (size_ > count) {
      char* const text = entries_[--size_].text;
      text_ -= std::strlen(text);
      std::free(text);
    }
  }

  void read(FILE* file) {
    char* line = nullptr;
    for (size_t room = 0; getline(&line, &room, file) > 0;) {
      char* rest = line;
      const uint64_t count = std::strtoull(rest, &rest, 10);
      const uint64_t bytes = std::strtoull(rest, &rest, 10);
      rest += std::strspn(rest, " \t");
      if (count > 0) add({rest, std::strcspn(rest, "\r\n")}, count, bytes);
    }
    std::free(line);
  }

  void write(FILE* file) {
    keep_heaviest(size_);
    std::fprintf(file, "%s %d\n# count\tbytes\tid\tshapes\tfunction\n", calls_magic, calls_version);
    for (const Entry& entry : std::span(entries_, size_))
      std::fprintf(file, "%ju\t%ju\t%s\n", entry.count, entry.bytes, entry.text);
  }

 private:
  Entry entries_[most_recorded_calls];
  size_t size_;
  size_t text_;
};

// The mutex guards the rest.
pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
Tally tally;
CallText call_text;
char path[PATH_MAX];  // absolute, and without links

Status cannot_write(const char* name) {
  // NOLINTNEXTLINE(concurrency-mt-unsafe): glibc's is safe
  return fail(Refused, "%s: cannot write it: %s", name, std::strerror(errno));
}

/// An empty file will do. Any other kind must not be replaced.
Status check_first_line(FILE* file) {
  char line[64];
  if (std::fgets(line, sizeof line, file) == nullptr) return Done;
  const char* const magic = std::strstr(line, calls_magic);
  if (magic != nullptr &&
      std::strtol(magic + std::strlen(calls_magic), nullptr, 10) == calls_version)
    return Done;
  return fail(Refused, "%s: it exists, and does not start with '%s %d' as a file of calls does",
              path, calls_magic, calls_version);
}

Status add_to_the_file() {
  if (FILE* const old = std::fopen(path, "re")) {
    const Status status = check_first_line(old);
    if (status == Done) tally.read(old);
    std::fclose(old);
    if (status != Done) return status;
  } else if (errno != ENOENT) {
    return cannot_write(path);
  }
  char fresh[sizeof path + 16];
  std::snprintf(fresh, sizeof fresh, "%s.stride0-new", path);
  FILE* const file = std::fopen(fresh, "we");
  if (file == nullptr) return cannot_write(path);
  tally.write(file);
  const bool is_whole = std::ferror(file) == 0;
  if (std::fclose(file) == 0 && is_whole && std::rename(fresh, path) == 0) return Done;
  const Status status = cannot_write(path);
  unlink(fresh);
  return status;
}

/// Other libraries and processes may share the file. It is replaced, so its folder is the lock.
Status save() {
  char* const name = std::strrchr(path, '/') + 1;
  const char first = std::exchange(*name, '\0');
  const int folder = open(path, O_RDONLY | O_CLOEXEC);
  *name = first;
  flock(folder, LOCK_EX);
  const Status status = add_to_the_file();
  close(folder);
  tally.keep_heaviest(0);
  return status;
}

Status start(const char* name) {
  const int file = open(name, O_RDWR | O_CREAT | O_CLOEXEC | O_NONBLOCK, 0666);
  if (file < 0) return cannot_write(name);
  struct stat facts{};
  fstat(file, &facts);
  close(file);
  if (!S_ISREG(facts.st_mode)) return fail(Refused, "%s: calls can go only to a plain file", name);
  if (realpath(name, path) == nullptr) return cannot_write(name);
  const Status status = save();
  is_recording = status == Done;
  return status;
}

/// The calls so far are the parent's to write.
[[gnu::constructor]] void start_afresh_after_fork() {
  pthread_atfork([] { pthread_mutex_lock(&mutex); }, [] { pthread_mutex_unlock(&mutex); },
                 [] {
                   tally.keep_heaviest(0);
                   pthread_mutex_unlock(&mutex);
                 });
}

[[gnu::destructor]] void save_at_exit() { stride0_record_calls(nullptr); }

}  // namespace

void record_call(const stride0_function& function, const DLTensor* const* tensors) {
  uint64_t bytes = 0;
  for (const DLTensor* tensor : std::span(tensors, function.arguments + function.results))
    bytes += count_elements(tensor->shape, tensor->ndim) * bytes_for_bits(tensor->dtype.bits);
  pthread_mutex_lock(&mutex);
  if (const std::string_view text = call_text.spell(function, tensors);
      is_recording && !text.empty())
    tally.add(text, 1, bytes);
  pthread_mutex_unlock(&mutex);
}

}  // namespace stride0::runtime

using namespace stride0::runtime;

int stride0_record_calls(const char* file) {
  pthread_mutex_lock(&mutex);
  Status status = is_recording.exchange(false) ? save() : Done;
  if (status == Done && file != nullptr) status = start(file);
  pthread_mutex_unlock(&mutex);
  return status;
}
