// A child process that answers requests, so that a crash or a hang costs only that request.
#pragma once

#include <functional>
#include <string>

namespace stride0 {

class Worker {
 public:
  /// Runs in the child. A request is never empty.
  using Handler = std::function<std::string(const std::string& request)>;
  explicit Worker(Handler handler) : handler_(std::move(handler)) {}
  ~Worker() { stop(); }
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;

  struct Reply {
    std::string outcome;  // ok, crashed or timeout; failed if the handler threw
    std::string text;
  };
  /// Starts a child if there is none. After any outcome but ok, the next request gets a new one.
  Reply ask(const std::string& request, double seconds);

  /// Returns the child's wait status.
  int stop();

 private:
  void start();
  [[noreturn]] void serve() const;

  Handler handler_;
  int process_ = -1;
  int socket_ = -1;
};

}  // namespace stride0
