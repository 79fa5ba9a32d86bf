#include "autotune/measure/worker.h"

#include <poll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstring>
#include <utility>

#include "support/error.h"

namespace stride0 {
namespace {

/// Empty once the other end has gone.
std::string receive(int socket) {
  std::string message(1 << 16, '\0');
  ssize_t size = 0;
  while ((size = recv(socket, message.data(), message.size(), 0)) < 0 && errno == EINTR) {
  }
  message.resize(size < 0 ? 0 : size);
  return message;
}

void transmit(int socket, const std::string& message) {
  send(socket, message.data(), message.size(), MSG_NOSIGNAL);
}

}  // namespace

void Worker::start() {
  int ends[2];
  process_ = socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) == 0 ? fork() : -1;
  if (process_ < 0)
    refuse("cannot start a worker process: ", std::generic_category().message(errno));
  socket_ = ends[process_ == 0 ? 1 : 0];
  close(ends[process_ == 0 ? 0 : 1]);
  if (process_ == 0) serve();
}

void Worker::serve() const {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  for (const int fault : {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT}) std::signal(fault, SIG_DFL);
  for (std::string request = receive(socket_); !request.empty(); request = receive(socket_)) {
    try {
      transmit(socket_, "+" + handler_(request));
    } catch (const std::exception& error) {
      transmit(socket_, str("-", error.what()).substr(0, 4096));
    }
  }
  _exit(0);
}

int Worker::stop() {
  int status = 0;
  if (process_ <= 0) return status;
  kill(process_, SIGKILL);
  waitpid(std::exchange(process_, -1), &status, 0);
  close(socket_);
  return status;
}

Worker::Reply Worker::ask(const std::string& request, double seconds) {
  if (process_ <= 0) start();
  transmit(socket_, request);
  pollfd readable{socket_, POLLIN, 0};
  int ready = 0;
  while ((ready = poll(&readable, 1, static_cast<int>(std::min(seconds, 1e6) * 1000))) < 0 &&
         errno == EINTR) {
  }
  const std::string message = ready > 0 ? receive(socket_) : "";
  if (message.starts_with("+")) return {"ok", message.substr(1)};
  const int status = stop();
  if (ready == 0) return {"timeout", str("no answer in ", seconds, " s")};
  if (message.empty())
    return {"crashed", WIFSIGNALED(status) ? strsignal(WTERMSIG(status)) : "it exited"};
  return {"failed", message.substr(1)};
}

}  // namespace stride0
