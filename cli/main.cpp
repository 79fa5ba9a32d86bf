#include <llvm/Support/ErrorHandling.h>
#include <llvm/Support/thread.h>
#include <unistd.h>

#include <CLI/CLI.hpp>
#include <cmath>
#include <csignal>
#include <iostream>

#include "cli/bench.h"
#include "cli/calibrate.h"
#include "cli/compile.h"
#include "cli/explain.h"
#include "cli/run.h"
#include "cli/serve.h"
#include "cli/tune.h"
#include "runtime/machine.h"
#include "support/children.h"
#include "support/error.h"
#include "support/system.h"

namespace stride0 {
namespace {

constexpr int interruptions[] = {SIGINT, SIGTERM, SIGHUP};

using Command = void (*)(const Arguments&);

class CommandLine {
 public:
  CommandLine() {
    app_.set_version_flag("--version", "stride0 " STRIDE0_VERSION);
    app_.require_subcommand(0, 1);  // so that a misspelt one is named

    CLI::App& run = add("run", "Run a module on .npy files", run_command, false);
    run.add_option("inputs", arguments_.files, "One .npy file for each argument");
    add_output(run, "Folder for out0.npy, out1.npy, ...");
    add_schedule_sources(run);
    run.add_flag("--reference", arguments_.reference,
                 "Use the slow reference evaluator in place of kernels");

    CLI::App& compile = add("compile", "Build a C library", compile_command, true);
    add_output(compile, "Folder for include/ and lib/");
    compile.add_option("--name", arguments_.name,
                       "The library's name (default: the first file's stem)");
    compile.add_flag("--header-only", arguments_.header_only,
                     "Write only include/, as editors and linters need");
    compile.add_flag("--one-function", arguments_.one_function,
                     "Take only main, or the only public function, as the other commands do");
    add_jobs(compile);
    add_shapes(compile);
    add_calls(compile);
    add_schedule_sources(compile);

    CLI::App& tune = add("tune", "Find the fastest schedules on this machine", tune_command, true);
    add_sweep_options(tune);
    tune.add_option("--db", arguments_.database, "Tuning database; an existing one is resumed")
        ->required();
    tune.add_option("--budget", arguments_.budget, "Seconds for the whole sweep")
        ->check(CLI::PositiveNumber)
        ->capture_default_str();
    tune.add_flag("--exhaustive", arguments_.exhaustive,
                  "Measure every candidate, whatever the budget");
    tune.add_flag("--json", arguments_.json, "Print one JSON object for each event");
    tune.add_option("--report", arguments_.report, "Write an HTML page with plots");

    CLI::App& bench = add("bench", "Check and time a module", bench_command, false);
    add_shapes(bench);
    add_schedule_sources(bench);
    bench.add_flag("--json", arguments_.json, "Print one JSON object for each call");

    CLI::App& explain =
        add("explain", "Show a module's stages and schedules, and what will be slow",
            explain_command, false);
    add_shapes(explain);
    add_calls(explain);
    explain.add_flag("--detail", arguments_.detail,
                     "Show every check, kernel, pattern and variant");
    add_schedule_sources(explain);

    CLI::App& bundle =
        add("bundle", "Export a sweep for a machine that has no toolchain", bundle_command, true);
    add_output(bundle, "Folder for the bundle");
    add_sweep_options(bundle);
    bundle
        .add_option("--candidates", arguments_.candidates,
                    "At most this many for each pattern and size")
        ->check(CLI::Range(1, 100'000))
        ->capture_default_str();

    add("calibrate", "Measure this processor for the untuned code", calibrate_command)
        .add_option("--db", arguments_.database, "The database to add to")
        ->required();

    CLI::App& survey =
        *add("survey", "Time random candidates, for the cost model", survey_command, true)
             .group("");
    add_sweep_options(survey);
    survey.add_option("--db", arguments_.database, "The database to add to")->required();

    CLI::App& fit = *add("fit", "Fit the cost model that the project ships", fit_command).group("");
    fit.add_option("databases", arguments_.files, "The databases to read")->required();
    add_output(fit, "The file of weights");

    CLI::App& merge = add("merge", "Add other databases' records to one", merge_command);
    merge.add_option("databases", arguments_.files, "The databases to read")->required();
    merge.add_option("--db,-o", arguments_.database, "The database to add to")->required();
    add_commands_for_python();
  }

  int execute(int argc, char** argv) {
    try {
      app_.parse(argc, argv);
    } catch (const CLI::ParseError& error) {
      return app_.exit(error) == 0 ? 0 : 2;
    }
    if (command_ == nullptr) throw UsageError(app_.help());
    if (std::isnan(arguments_.budget))
      throw UsageError("--budget must be a positive number of seconds");
    const CLI::Option* const database = app_.get_subcommands()[0]->get_option_no_throw("--db");
    if (database != nullptr && database->count() > 0 && arguments_.database.empty())
      throw UsageError("the database's name is empty");
    if (!module_.empty()) arguments_.modules = {module_};
    if (arguments_.modules.empty() &&
        app_.get_subcommands()[0]->get_option_no_throw("--function") != nullptr)
      throw UsageError("the module's name is empty");
    allow_children(std::min(arguments_.jobs, runtime::machine().threads));
    command_(arguments_);
    // A reader that has seen enough, such as head, is no failure.
    if (!std::cout.flush() && errno != EPIPE) refuse("cannot write to standard output");
    return 0;
  }

 private:
  CLI::App& add(const char* name, const char* purpose, Command command) {
    return *app_.add_subcommand(name, purpose)->callback([this, command] { command_ = command; });
  }
  CLI::App& add(const char* name, const char* purpose, Command command, bool several_modules) {
    CLI::App& sub = add(name, purpose, command);
    (several_modules
         ? sub.add_option("modules", arguments_.modules,
                          "MLIR text or bytecode; - is standard input")
         : sub.add_option("module", module_, "MLIR text or bytecode; - is standard input"))
        ->required();
    sub.add_option("--function", arguments_.function,
                   "The function (default: main, else the only public one; compile takes all)");
    sub.add_option("--target", arguments_.target, "host, cuda, opencl, or a Halide target")
        ->capture_default_str();
    sub.add_flag("--fma", arguments_.fuses_multiply_adds,
                 "Round a * b + c once, which is faster and gives other bits");
    return sub;
  }
  void add_output(CLI::App& sub, const char* purpose) {
    sub.add_option("-o,--output", arguments_.output, purpose)->required();
  }
  void add_jobs(CLI::App& sub) {
    sub.add_option("-j,--jobs", arguments_.jobs, "At most this many processes compile at once")
        ->check(CLI::PositiveNumber);
  }
  /// The help leaves these out.
  void add_commands_for_python() {
    CLI::App& parts = *add("parts", "", parts_command, false).group("");
    parts.preparse_callback([this](size_t) { arguments_.one_function = true; });
    add_output(parts, "");
    parts.add_option("--code", arguments_.files, "Write only these images");
    parts.add_option("--threads", arguments_.threads, "Write only what --shapes need on so many");
    parts.add_option("--cached", arguments_.cached, "How the paths of images that exist begin");
    add_jobs(parts);
    add_shapes(parts);
    add_calls(parts);
    add_schedule_sources(parts);
  }
  void add_shapes(CLI::App& sub) {
    sub.add_option("--shapes", arguments_.shapes,
                   "One call's arguments, as in 64x768,768 or =4096,scalar; may be repeated")
        ->allow_extra_args(false);
  }
  void add_calls(CLI::App& sub) {
    sub.add_option("--calls", arguments_.calls,
                   "A file of the calls that a library has recorded; may be repeated")
        ->allow_extra_args(false);
  }
  void add_sweep_options(CLI::App& sub) {
    add_shapes(sub);
    add_calls(sub);
    sub.add_flag("--all-functions", arguments_.all_functions,
                 "Take every public function, as compile does")
        ->excludes("--function");
  }
  void add_schedule_sources(CLI::App& sub) {
    sub.add_option("--db", arguments_.database, "Tuning database to take schedules from");
    sub.add_option("--processor", arguments_.processor,
                   "Take the schedules that were tuned on this processor")
        ->needs("--db");
    sub.add_option("--variants", arguments_.variants,
                   "At most this many untuned variants for a function")
        ->check(CLI::Range(0, 1000))
        ->capture_default_str();
    sub.add_option("--schedule", arguments_.schedule,
                   "Force a schedule wherever it suits, as in 'rows form=clamp'")
        ->excludes("--db");
  }

  CLI::App app_{"Compiles array functions in MLIR once, for every shape, to CPU and GPU kernels.",
                "stride0"};
  Arguments arguments_;
  std::string module_;
  Command command_ = nullptr;
};

[[noreturn]] void die(std::string_view message, int status) {
  std::ignore = write(STDERR_FILENO, message.data(), message.size());
  _exit(status);
}

/// A fault of ours, or of a library's, must end in an exit status and never in a signal.
void catch_faults() {
  static char handler_stack[1 << 16];
  const stack_t stack{.ss_sp = handler_stack, .ss_flags = 0, .ss_size = sizeof handler_stack};
  sigaltstack(&stack, nullptr);
  struct sigaction action{};
  action.sa_handler = [](int) {
    die("stride0: internal fault: it crashed; please report this with the module\n", 3);
  };
  action.sa_flags = SA_ONSTACK;
  for (const int fault : {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT})
    sigaction(fault, &action, nullptr);
  // Failed writes are reported where they happen.
  for (const int quiet : {SIGPIPE, SIGXFSZ}) std::signal(quiet, SIG_IGN);
  std::set_new_handler([] { die("stride0: out of memory\n", 1); });
  llvm::install_bad_alloc_error_handler(
      [](void*, const char*, bool) { die("stride0: out of memory\n", 1); });
}

void clean_up_when_interrupted() {
  for (const int stop : interruptions) {
    const auto handler = [](int number) {
      TemporaryFolder::remove_all_in_a_signal_handler();
      std::signal(number, SIG_DFL);
      std::raise(number);
    };
    if (std::signal(stop, handler) == SIG_IGN) std::signal(stop, SIG_IGN);
  }
}

/// The thread that gets one stops working while it cleans up, so no other may get them.
void mask_interruptions(int how) {
  sigset_t set;
  sigemptyset(&set);
  for (const int stop : interruptions) sigaddset(&set, stop);
  pthread_sigmask(how, &set, nullptr);
}

int run_command_line(int argc, char** argv) try {
  return CommandLine().execute(argc, argv);
} catch (const std::exception& error) {
  std::cerr << (exit_status(error) == 3 ? "stride0: internal fault: " : "") << error.what() << "\n";
  return exit_status(error);
}

int run(int argc, char** argv) {
  catch_faults();
  clean_up_when_interrupted();
  mask_interruptions(SIG_UNBLOCK);
  return argc == 2 && std::string_view(argv[1]) == "serve" ? serve(run_command_line)
                                                           : run_command_line(argc, argv);
}

}  // namespace
}  // namespace stride0

int main(int argc, char** argv) {
  // Long chains of ops recurse deeply, here and in MLIR.
  int status = 0;
  stride0::mask_interruptions(SIG_BLOCK);
  llvm::thread(std::optional<unsigned>(128 << 20), [&] {
    status = stride0::run(argc, argv);
  }).join();
  return status;
}
