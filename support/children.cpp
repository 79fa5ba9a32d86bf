#include "support/children.h"

#include <llvm/Support/Threading.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <map>

namespace stride0 {
namespace {

/// Each takes some hundreds of megabytes.
constexpr unsigned most_children = 16;
unsigned allowed_children = most_children;

[[noreturn]] void run_and_exit(const std::function<void()>& job) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  try {
    job();
  } catch (...) {
    _exit(1);
  }
  _exit(0);
}

}  // namespace

void allow_children(unsigned count) { allowed_children = std::max(count, 1U); }

size_t children_at_once() {
  return std::min(
      {llvm::hardware_concurrency().compute_thread_count(), allowed_children, most_children});
}

std::vector<bool> try_in_children(const std::vector<std::function<void()>>& jobs) {
  const size_t most = children_at_once();
  std::vector<bool> is_done(jobs.size());
  std::map<pid_t, size_t> running;
  const auto wait_for_one = [&] {
    int status = 0;
    const pid_t child = wait(&status);
    if (child < 0 && errno != EINTR) running.clear();
    if (const auto ended = running.extract(child)) is_done[ended.mapped()] = status == 0;
  };
  for (size_t next = 0; next < jobs.size(); ++next) {
    while (running.size() >= most) wait_for_one();
    const pid_t child = fork();
    if (child == 0) run_and_exit(jobs[next]);
    if (child > 0) running[child] = next;
  }
  while (!running.empty()) wait_for_one();
  return is_done;
}

void run_in_children(const std::vector<std::function<void()>>& jobs) {
  const std::vector<bool> is_done = try_in_children(jobs);
  for (size_t job = 0; job < jobs.size(); ++job)
    if (!is_done[job]) jobs[job]();
}

}  // namespace stride0
