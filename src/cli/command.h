#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/result.h"

namespace CLI {  // NOLINT(readability-identifier-naming): CLI11's name
class App;
}

namespace stoker::cli {

using Action = std::function<Result<>()>;

template <typename Options>
struct Definition;

// A command, while its flags are being declared. It keeps CLI11, which is slow to compile, to one source
// file. Every target must last until the command has run.
class Command {
 public:
  // The command that parsing reaches puts its action in `chosen`.
  Command(CLI::App& app, Action& chosen) : app_(&app), chosen_(&chosen) {}

  // `examples` are command lines, one to a line.
  Command group(const std::string& name, const std::string& purpose, std::string_view examples) const;

  template <typename Options>
  Definition<Options> define(Result<> (*run)(const Options&), const std::string& name,
                             const std::string& purpose, std::string_view examples) const {
    const auto options = std::make_shared<Options>();
    const Command command = group(name, purpose, examples);
    command.on_chosen([run, options] { return run(*options); });
    return {command, *options};
  }

  void argument(const std::string& name, std::string& target, const std::string& help) const;
  void argument(const std::string& name, std::filesystem::path& target, const std::string& help) const;
  void argument(const std::string& name, std::vector<std::string>& rest, const std::string& help) const;
  void flag(const std::string& name, bool& target, const std::string& help) const;
  void flag(const std::string& name, std::optional<bool>& target, const std::string& help) const;

  // A string shows its present value as the default, and a vector may be repeated.
  void option(const std::string& name, const std::string& placeholder, std::string& target,
              const std::string& help) const;
  void option(const std::string& name, const std::string& placeholder, std::filesystem::path& target,
              const std::string& help) const;
  void option(const std::string& name, const std::string& placeholder, std::optional<std::string>& target,
              const std::string& help) const;
  void option(const std::string& name, const std::string& placeholder, std::vector<std::string>& target,
              const std::string& help) const;

  // `read` stores the value, or says what is wrong with it.
  using Reader = std::function<Result<>(const std::string&)>;
  void read_option(const std::string& name, const std::string& placeholder, Reader read,
                   const std::string& help) const;

 private:
  void on_chosen(Action action) const;

  CLI::App* app_;
  Action* chosen_;
};

// A command and the options that parsing fills in for it.
template <typename Options>
struct Definition {
  Command command;
  Options& options;

  void add_json_flag(const std::string& help = "Print the result as JSON") const {
    command.flag("--json", options.json, help);
  }
};

// Each is in the file of its name: machine_commands.cpp and so on.
void add_machine_commands(const Command& root);
void add_endpoint_commands(const Command& root);
void add_job_commands(const Command& root);
void add_admin_commands(const Command& root);
void add_sim_commands(const Command& root);

}  // namespace stoker::cli
