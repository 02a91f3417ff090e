#include "cli/command_line.h"

#include <CLI/CLI.hpp>
#include <algorithm>
#include <functional>

#include "base/text.h"
#include "cli/command.h"
#include "cli/console.h"
#include "protocol/suggestion.h"

namespace stoker::cli {
namespace {

std::string examples_footer(std::string_view lines) {
  return "Examples:\n" + indented(lines, "  ");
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
  if (app.get_option_no_throw("CMD") != nullptr && !word.starts_with("--")) {
    return fmt::format("unexpected argument {}; put -- before the command", quote(word));
  }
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

// Gives a command's CMD the words after `--`, and returns the others. CLI11 would take [a,b] for a list.
std::vector<std::string> hand_over_command(CLI::App& root, std::vector<std::string> words) {
  const auto dashes = std::ranges::find(words, "--");
  for (CLI::App* command : root.get_subcommands(nullptr)) {
    CLI::Option* option = command->get_option_no_throw("CMD");
    if (option != nullptr) {
      option->allow_extra_args(false);
    }
    if (option != nullptr && dashes != words.end() && command->get_name() == words.front()) {
      option->add_result(std::vector(dashes + 1, words.end()));
      return {words.begin(), dashes};
    }
  }
  return words;
}

}  // namespace

Command Command::group(const std::string& name, const std::string& purpose, std::string_view examples) const {
  return {*app_->add_subcommand(name, purpose)->footer(examples_footer(examples)), *chosen_};
}

void Command::on_chosen(Action action) const {
  app_->callback([chosen = chosen_, action = std::move(action)] { *chosen = action; });
}

void Command::argument(const std::string& name, std::string& target, const std::string& help) const {
  app_->add_option(name, target, help)->type_name("")->required();
}

void Command::argument(const std::string& name, std::vector<std::string>& rest,
                       const std::string& help) const {
  app_->add_option(name, help)
      ->expected(1, -1)
      ->allow_extra_args()
      ->each([&rest](const std::string& word) { rest.push_back(word); })
      ->required();
}

void Command::argument(const std::string& name, std::filesystem::path& target,
                       const std::string& help) const {
  const auto store = [&target](const std::string& value) { target = value; };
  app_->add_option_function<std::string>(name, store, help)->type_name("")->required();
}

void Command::flag(const std::string& name, bool& target, const std::string& help) const {
  app_->add_flag(name, target, help);
}

void Command::flag(const std::string& name, std::optional<bool>& target, const std::string& help) const {
  // CLI11 would take an optional for a count, and its flags with callbacks crash on a value that is no
  // number.
  app_->add_flag(name, help)->each([&target](const std::string& value) {
    if (!CLI::detail::lexical_cast(value, target.emplace())) {
      throw CLI::ValidationError(fmt::format("expected true or false, but found {}", quote(value)));
    }
  });
}

void Command::option(const std::string& name, const std::string& placeholder, std::string& target,
                     const std::string& help) const {
  app_->add_option(name, target, help)->type_name(placeholder)->default_str(target);
}

void Command::option(const std::string& name, const std::string& placeholder,
                     std::optional<std::string>& target, const std::string& help) const {
  const auto store = [&target](const std::string& value) { target = value; };
  app_->add_option_function<std::string>(name, store, help)->type_name(placeholder);
}

void Command::option(const std::string& name, const std::string& placeholder,
                     std::vector<std::string>& target, const std::string& help) const {
  app_->add_option(name, target, help)->type_name(placeholder)->allow_extra_args(false);
}

void Command::option(const std::string& name, const std::string& placeholder, std::filesystem::path& target,
                     const std::string& help) const {
  const auto store = [&target](const std::string& value) { target = value; };
  app_->add_option_function<std::string>(name, store, help)->type_name(placeholder)->default_str(target);
}

void Command::read_option(const std::string& name, const std::string& placeholder, Reader read,
                          const std::string& help) const {
  const auto store = [name, read = std::move(read)](const std::string& value) {
    if (const Result<> stored = read(value); !stored) {
      throw CLI::ValidationError(name.substr(name.rfind(',') + 1), stored.error().message);
    }
  };
  app_->add_option_function<std::string>(name, store, help)->type_name(placeholder);
}

Result<> run_command_line(const std::vector<std::string>& arguments) {
  CLI::App root("Stoker turns GPU machines into a private serverless platform.", "stoker");
  root.require_subcommand(0, 1);
  root.set_version_flag("--version", "stoker " STOKER_VERSION);
  root.footer(examples_footer(
      "sudo stoker up\nstoker deploy app.py\nstoker invoke word-count --data '{\"text\": \"hi\"}'"));
  root.get_formatter()->label("SUBCOMMAND", "COMMAND");
  Action chosen;
  for (const auto add : {add_machine_commands, add_endpoint_commands, add_job_commands, add_admin_commands,
                         add_sim_commands}) {
    add(Command(root, chosen));
  }

  const auto help = [&] {
    const auto [app, words] = reached(root);
    return app->help(app == &root ? "" : words.substr(0, words.rfind(' ')));
  };
  // CLI11 takes them last first.
  std::vector<std::string> reversed = hand_over_command(root, arguments);
  std::ranges::reverse(reversed);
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
