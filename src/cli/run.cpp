#include "cli/run.h"

#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <map>
#include <utility>

#include "base/text.h"
#include "cli/console.h"
#include "cli/job_text.h"
#include "cli/job_watch.h"
#include "cli/spec_input.h"
#include "platform/os/clock.h"
#include "protocol/spec_job.h"
#include "protocol/suggestion.h"

namespace stoker::cli {
namespace {

constexpr Duration kReasonInterval = 10s;
constexpr int kKilledBySignal = 128;  // plus the signal, as shells report it

Result<doc::Value> command_of(const std::vector<std::string>& words) {
  if (words.front().contains(".py::")) {
    return fail(
        ErrorCode::InvalidInput,
        "running FILE.py::FUNCTION is not supported by this version. Deploy the file and call it with "
        "stoker invoke, or run a script: stoker run --source . -- python3 FILE.py");
  }
  doc::Value command = doc::list();
  for (const std::string& word : words) {
    if (to_valid_utf8(word) != word) {
      return fail(ErrorCode::InvalidInput, "the command's word {} is not UTF-8; put it in a script",
                  quote(word));
    }
    command.items.push_back(doc::text(word));
  }
  const bool is_script = words.size() == 1 && words.front().contains(' ');
  return is_script ? command.items.front() : command;
}

Result<std::string> variable_setting(const std::string& written) {
  if (written.starts_with('=') || written.empty()) {
    return fail(ErrorCode::InvalidInput, "--env: {} names no variable; write it like MODE=fast",
                quote(written));
  }
  if (written.contains('=')) {
    return "env." + written;
  }
  const char* value = std::getenv(written.c_str());
  if (value == nullptr) {
    return fail(ErrorCode::InvalidInput, "--env: {} is not set here; write it like MODE=fast",
                quote(written));
  }
  return fmt::format("env.{}={}", written, value);
}

Result<std::string> volume_setting(const std::string& written) {
  if (written.starts_with('/') && written.contains('=')) {
    return "volumes." + written;
  }
  const auto [name, path] = cut(written, ':');
  if (name.empty() || name.contains('/') || !path.starts_with('/') || path.contains(':')) {
    return fail(ErrorCode::InvalidInput,
                "--volume: {} is not a volume's name and a path; write it like models:/models",
                quote(written));
  }
  return fmt::format("volumes.{}={}", path, name);
}

Result<JobSpec> spec_of(const RunOptions& options) {
  doc::Value spec = doc::mapping();
  spec.add("kind", doc::text("Job"));
  spec.add("name", doc::text(options.name));
  spec.add("command", TRY(command_of(options.command)));
  if (options.source) {
    spec.add("source", doc::text(*options.source));
  }
  for (const auto& [field, value] : options.fields) {
    TRY(apply_setting(spec, fmt::format("{}={}", field, value), "--" + field));
  }
  for (const std::string& variable : options.env) {
    TRY(apply_setting(spec, TRY(variable_setting(variable)), "--env"));
  }
  for (const std::string& volume : options.volumes) {
    TRY(apply_setting(spec, TRY(volume_setting(volume)), "--volume"));
  }
  for (const std::string& setting : options.settings) {
    TRY(apply_setting(spec, setting, "--set"));
  }
  JobSpec job = TRY(read_job_spec(spec));
  if (job.array) {
    return fail(
        ErrorCode::InvalidInput,
        "--set: array: an array has no one output or exit code; put it in a file, and use: stoker submit "
        "FILE --wait");
  }
  return job;
}

volatile std::sig_atomic_t caught_signal = 0;

// A second one ends the process at once.
void catch_first_signal() {
  struct sigaction action{};
  action.sa_handler = [](int number) { caught_signal = number; };
  action.sa_flags = static_cast<int>(SA_RESETHAND);
  for (const int number : {SIGINT, SIGTERM, SIGHUP}) {
    struct sigaction before{};
    sigaction(number, nullptr, &before);
    const bool is_under_nohup = number == SIGHUP && before.sa_handler == SIG_IGN;
    sigaction(number, is_under_nohup ? &before : &action, nullptr);
  }
}

std::string_view bytes_of(LineEnd end) {
  switch (end) {
    case LineEnd::Newline:
      return "\n";
    case LineEnd::Return:
      return "\r";
    case LineEnd::ReturnNewline:
      return "\r\n";
    case LineEnd::None:
      break;
  }
  return "";
}

Result<> print_as_written(BodyPrinter& printer, const LogLine& line) {
  std::string lead = line.lead;
  std::erase_if(lead,
                [](char byte) { return byte != '\r' && byte != '\n'; });  // it goes to a terminal as it is
  TRY(printer.write_breaks(lead));
  TRY(printer.write(line.text));
  return printer.write_breaks(bytes_of(line.end));
}

// Workers share the output, so each line is a whole one.
Result<> print_with_rank(BodyPrinter& printer, const LogLine& line) {
  if (line.is_filler()) {
    return {};
  }
  return printer.write(fmt::format("[{}] {}\n", cut(line.origin, '-').second, line.text));
}

// Stands for one job, as if its command were running here.
class Foreground {
 public:
  Foreground(ApiClient& server, bool is_gang, bool json)
      : server_(server),
        is_gang_(is_gang),
        json_(json),
        out_(json ? STDERR_FILENO : STDOUT_FILENO),
        err_(STDERR_FILENO) {}

  Result<api::JobView> follow(const api::JobView& job) {
    const JobObserver observer{std::bind_front(&Foreground::print, this),
                               std::bind_front(&Foreground::look, this)};
    Result<api::JobView> ended = follow_job(server_, job, 0, observer);
    if (!ended) {
      return fail(ended.error().code, "{0}\n{1} may still be running. See: stoker job get {2}",
                  ended.error().message, job.name, job.id);
    }
    TRY(output_);
    TRY(out_.finish(/*is_text=*/false));
    TRY(err_.finish(/*is_text=*/false));
    return ended;
  }

 private:
  Result<> print(const std::vector<LogLine>& lines) {
    for (const LogLine& line : lines) {
      const bool is_worker = line.origin.starts_with("worker-");
      if (line.stream == LogStream::Stoker || !is_worker) {
        tell(fmt::format("{}: {}", is_gang_ || !is_worker ? line.origin : "stoker", line.text));
      } else if (output_) {
        BodyPrinter& printer = line.stream == LogStream::Stdout ? out_ : err_;
        output_ = is_gang_ ? print_with_rank(printer, line) : print_as_written(printer, line);
      }
    }
    return {};
  }

  // On a line of its own, even if the command has left one unfinished. Output that is captured gains nothing.
  void tell(std::string_view text) {
    output_ = output_ ? out_.finish(/*is_text=*/json_) : output_;
    output_ = output_ ? err_.finish(/*is_text=*/true) : output_;
    print_progress(text);
  }

  Result<> look(const api::JobView& job) {
    if (has_ended(job) || cancelled_) {
      return {};
    }
    // A command whose reader has gone, as after `| head`, would have ended too.
    if (caught_signal != 0 || !output_) {
      cancelled_ = true;
      tell(fmt::format("Cancelling {} ({})", job.name, job.id));
      TRY(stop_job(server_, path_of(job), "cancel", std::bind_front(&Foreground::tell, this)));
    } else if (job.state == JobState::Waiting) {
      show_wait(job);
    }
    return {};
  }

  // The log tells of every other state. A reason may hold a countdown, so not each of its changes is news.
  void show_wait(const api::JobView& job) {
    const bool is_due = job.version != version_shown_ || now() - time_shown_ >= kReasonInterval;
    if (is_due && std::exchange(shown_, status_of(job)) != status_of(job)) {
      tell(shown_);
      version_shown_ = job.version;
      time_shown_ = now();
    }
  }

  ApiClient& server_;
  bool is_gang_;
  bool json_;
  BodyPrinter out_;
  BodyPrinter err_;
  Result<> output_;
  std::string shown_;
  std::int64_t version_shown_ = 0;
  Time time_shown_;
  bool cancelled_ = false;
};

Result<int> run_to_its_end(const RunOptions& options) {
  LocalSpecs<JobSpec> locals = TRY(with_source_scanned(TRY(spec_of(options))));
  if (options.dry_run) {
    TRY(print_dry_run(locals, options.json));
    return 0;
  }
  ApiClient server = TRY(ApiClient::from_settings());
  TRY(upload_sources(server, locals));
  const JobSpec& spec = locals.front().spec;

  catch_first_signal();
  const api::JobView submitted = TRY(submit_job(server, spec));
  print_progress(fmt::format("{} is submitted as {}", submitted.name, submitted.id));
  const api::JobView job = TRY(Foreground(server, spec.workers > 1, options.json).follow(submitted));
  if (options.json) {
    TRY(print_json(to_json(job)));
  }
  if (job.state == JobState::Succeeded) {
    return 0;
  }
  if (caught_signal != 0) {
    return kKilledBySignal + caught_signal;
  }
  return job.state == JobState::Failed ? std::max(job.exit_code.value_or(1), 1) : 1;
}

}  // namespace

Result<> run_in_foreground(const RunOptions& options) {
  if (const int code = TRY(run_to_its_end(options)); code != 0) {
    std::exit(code);
  }
  return {};
}

}  // namespace stoker::cli
