#include "cli/command_line.h"

#include <CLI/CLI.hpp>
#include <functional>

#include "base/text.h"
#include "cli/console.h"
#include "cli/deploy.h"
#include "cli/doctor.h"
#include "cli/endpoint.h"
#include "cli/invoke.h"
#include "cli/login.h"
#include "cli/logs.h"
#include "cli/up.h"
#include "protocol/suggestion.h"

namespace stoker::cli {
namespace {

using Action = std::function<Result<>()>;

// A command and the options that parsing fills in for it.
template <typename Options>
struct Definition {
  CLI::App& app;
  Options& options;

  void add_json_flag(const std::string& help = "Print the result as JSON") const {
    app.add_flag("--json", options.json, help);
  }
};

std::string examples(std::string_view lines) {
  return "Examples:\n" + indented(lines, "  ");
}

// If the command is chosen, it puts itself in `chosen`.
template <typename Options>
Definition<Options> define(CLI::App& parent, Action& chosen, Result<> (*run)(const Options&),
                           const std::string& name, const std::string& purpose, std::string_view example) {
  const auto options = std::make_shared<Options>();
  CLI::App& app = *parent.add_subcommand(name, purpose)->footer(examples(example));
  app.callback([&chosen, run, options] { chosen = [run, options] { return run(*options); }; });
  return {app, *options};
}

template <typename Text>
CLI::Option* add_text(CLI::App& app, const std::string& name, const std::string& placeholder, Text& target,
                      const std::string& help) {
  const auto store = [&target](const std::string& value) { target = value; };
  CLI::Option* option = app.add_option_function<std::string>(name, store, help)->type_name(placeholder);
  if constexpr (std::is_convertible_v<Text, std::string>) {
    option->default_str(target);
  }
  return option;
}

void add_argument(CLI::App& app, const std::string& name, auto& target, const std::string& help) {
  add_text(app, name, "", target, help)->required();
}

void add_node_options(CLI::App& app, auto& options) {
  add_text(app, "--data-dir", "DIR", options.data_dir, "Where state, images and volumes are kept");
  add_text(app, "--sandbox-subnet", "CIDR", options.sandbox_subnet, "Private addresses for sandboxes");
}

void add_up(CLI::App& root, Action& chosen) {
  const auto [app, options] = define(root, chosen, run_up, "up", "Run Stoker on this machine, until Ctrl-C",
                                     "sudo stoker up\nsudo stoker up --simulate-gpus 2xA100-80GB");
  add_node_options(app, options);
  add_text(app, "--listen", "HOST:PORT", options.listen, "The API's address");
  add_text(app, "--gateway-listen", "HOST:PORT", options.gateway_listen, "The address that takes calls");
  add_text(app, "--gateway-url", "URL", options.gateway_url,
           "The gateway as clients reach it, if that differs");
  add_text(app, "--name", "NODE", options.name, "This node's name; by default the host name");
  add_text(app, "--gpus", "LIST", options.gpus, "The GPUs to use, such as 0-3; by default all");
  add_text(app, "--simulate-gpus", "COUNTxMODEL", options.simulate_gpus,
           "Simulated GPUs in place of real ones");
}

void add_doctor(CLI::App& root, Action& chosen) {
  const auto doctor = define(root, chosen, run_doctor, "doctor", "Check that this machine can run sandboxes",
                             "sudo stoker doctor");
  add_node_options(doctor.app, doctor.options);
  doctor.add_json_flag();
}

void add_login(CLI::App& root, Action& chosen) {
  const auto login = define(root, chosen, run_login, "login", "Save a server's address and a token for it",
                            "sudo cat /var/lib/stoker/admin.token | stoker login http://127.0.0.1:7700");
  add_argument(login.app, "URL", login.options.url, "The API's address");
  add_text(login.app, "--token", "TOKEN", login.options.token, "By default it is read from standard input");
  login.add_json_flag();
}

void add_deploy(CLI::App& root, Action& chosen) {
  const auto deploy =
      define(root, chosen, run_deploy, "deploy", "Deploy the endpoints of a Python or spec file",
             "stoker deploy app.py\n"
             "stoker deploy endpoint.yaml --set gpu=A100 --set env.MODE=fast --dry-run");
  SpecOverrides& overrides = deploy.options.overrides;
  add_argument(deploy.app, "FILE", deploy.options.file, "A .py file, or specs in YAML or JSON");
  deploy.app.add_flag("--dry-run", deploy.options.dry_run, "Only print the specs with every default");
  add_text(deploy.app, "--name", "NAME", overrides.name,
           "Rename the file's endpoint, or pick one of several");
  deploy.app.add_option("--set", overrides.settings, "Override a field; may be repeated")
      ->type_name("FIELD=VALUE")
      ->allow_extra_args(false);
  deploy.add_json_flag();
}

void add_invoke(CLI::App& root, Action& chosen) {
  const auto invoke = define(root, chosen, run_invoke, "invoke", "Call an endpoint and print its answer",
                             "stoker invoke word-count --data '{\"text\": \"one two\"}'\n"
                             "stoker invoke my-class.predict --data @input.json\n"
                             "stoker invoke my-server/healthz");
  add_argument(invoke.app, "ENDPOINT", invoke.options.target, "NAME, NAME.METHOD or NAME/PATH");
  add_text(invoke.app, "-d,--data", "JSON", invoke.options.data,
           "The body, or @FILE, or - for standard input");
  invoke.add_json_flag("Print the body of an error too");
}

void add_logs(CLI::App& root, Action& chosen) {
  const auto logs =
      define(root, chosen, run_logs, "logs", "Print what an endpoint's builds and replicas wrote",
             "stoker logs word-count --tail 20 -f");
  add_argument(logs.app, "NAME", logs.options.name, "The endpoint");
  logs.app.add_flag("-f,--follow", logs.options.follow, "Keep printing new lines");
  const auto store_tail = [&tail = logs.options.tail](const std::string& text) {
    const std::int64_t count = parse_integer(text).value_or(-1);
    if (count < 0 || !std::in_range<int>(count)) {
      throw CLI::ValidationError("--tail", quote(text) + " is not a number of lines");
    }
    tail = static_cast<int>(count);
  };
  logs.app.add_option_function<std::string>("-n,--tail", store_tail, "Start at the last N lines")
      ->type_name("N");
  logs.add_json_flag("Print a JSON array; with -f, an object on each line");
}

void add_endpoint(CLI::App& root, Action& chosen) {
  CLI::App& group = *root.add_subcommand("endpoint", "List, show, cool and delete endpoints");
  group.footer(examples("stoker endpoint list\nstoker endpoint get word-count"));
  define(group, chosen, run_endpoint_list, "list", "List the endpoints", "stoker endpoint list")
      .add_json_flag();
  const auto get = define(group, chosen, run_endpoint_get, "get", "Show its state, replicas and recent exits",
                          "stoker endpoint get word-count");
  const auto cool = define(group, chosen, run_endpoint_cool, "cool", "Stop its replicas once their calls end",
                           "stoker endpoint cool word-count --to fresh");
  const auto remove = define(group, chosen, run_endpoint_delete, "delete", "Stop its replicas and forget it",
                             "stoker endpoint delete word-count");
  add_text(cool.app, "--to", "TIER", cool.options.tier, "fork keeps the template, and fresh drops that too");
  for (const Definition<EndpointOptions>& command : {get, cool, remove}) {
    add_argument(command.app, "NAME", command.options.name, "The endpoint");
    command.add_json_flag();
  }
}

// The innermost command that parsing reached, and the words that name it.
std::pair<const CLI::App*, std::string> reached(const CLI::App& root) {
  std::pair<const CLI::App*, std::string> result{&root, root.get_name()};
  while (!result.first->get_subcommands().empty()) {
    result.first = result.first->get_subcommands().front();
    result.second += " " + result.first->get_name();
  }
  return result;
}

// With those of its commands' commands, so that `stoker list` leads to `endpoint list`.
std::vector<std::string> command_names(const CLI::App& app) {
  std::vector<std::string> names;
  for (const CLI::App* command : app.get_subcommands(nullptr)) {
    names.push_back(command->get_name());
    for (const std::string& inner : command_names(*command)) {
      names.push_back(command->get_name() + " " + inner);
    }
  }
  return names;
}

std::string describe_extra(const CLI::App& app, const std::string& word) {
  if (word.starts_with('-')) {
    std::vector<std::string> names;
    for (const CLI::Option* option : app.get_options()) {
      if (option->nonpositional()) {
        names.push_back(option->get_name());
      }
    }
    return fmt::format("unknown option {}; {}", quote(word), suggest(cut(word, '=').first, names));
  }
  const std::vector<std::string> commands = command_names(app);
  return commands.empty() ? fmt::format("unexpected argument {}", quote(word))
                          : fmt::format("unknown command {}; {}", quote(word), suggest(word, commands));
}

Failure usage_failure(const CLI::App& root, const CLI::ParseError& error) {
  const auto [app, words] = reached(root);
  const std::vector<std::string> extra = root.remaining(/*recurse=*/true);
  return fail(ErrorCode::InvalidInput, "{}\nSee: {} --help",
              extra.empty() ? error.what() : describe_extra(*app, extra.front()), words);
}

}  // namespace

Result<> run_command_line(const std::vector<std::string>& arguments) {
  CLI::App root("Stoker turns GPU machines into a private serverless platform.", "stoker");
  root.require_subcommand(0, 1);
  root.set_version_flag("--version", "stoker " STOKER_VERSION);
  root.footer(
      examples("sudo stoker up\nstoker deploy app.py\nstoker invoke word-count --data '{\"text\": \"hi\"}'"));
  root.get_formatter()->label("SUBCOMMAND", "COMMAND");
  Action chosen;
  for (const auto add : {add_up, add_doctor, add_login, add_deploy, add_invoke, add_logs, add_endpoint}) {
    add(root, chosen);
  }

  const auto help = [&] {
    const auto [app, words] = reached(root);
    return app->help(app == &root ? "" : words.substr(0, words.rfind(' ')));
  };
  // CLI11 takes them last first.
  std::vector<std::string> reversed(arguments.rbegin(), arguments.rend());
  if (!reversed.empty() && reversed.back() == "help") {
    reversed.pop_back();
    reversed.insert(reversed.begin(), "--help");
  }
  try {
    root.parse(reversed);
  } catch (const CLI::CallForVersion& version) {
    return print_result(version.what());
  } catch (const CLI::CallForHelp&) {
    return print_result(help());
  } catch (const CLI::ParseError& error) {
    return usage_failure(root, error);
  }
  if (!chosen) {
    print_progress(help());
    return silent_failure(ErrorCode::InvalidInput);
  }
  return chosen();
}

}  // namespace stoker::cli
