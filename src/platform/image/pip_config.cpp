#include <cmath>
#include <cstdlib>
#include <map>

#include "base/text.h"
#include "platform/image/index_settings.h"

namespace stoker {
namespace {

constexpr double kLongestTimeoutSeconds = 86400;

using Options = std::map<std::string, std::string>;
using Sections = std::map<std::string, Options>;

std::string option_name(std::string_view text) {
  std::string name = to_lower(trim(text));
  for (char& letter : name) {
    letter = letter == '_' ? '-' : letter;
  }
  if (name.starts_with("--")) {
    name.erase(0, 2);
  }
  // pip's other names for these options.
  if (name == "default-timeout") {
    return "timeout";
  }
  return name == "pypi-url" ? "index-url" : name;
}

// The dialect of Python's configparser: a line indented more than its option's continues the value.
Result<> parse_ini(std::string_view text, const Path& file, Sections& sections) {
  Options* section = nullptr;
  std::string* value = nullptr;
  std::size_t option_indent = 0;
  for (int number = 1; !text.empty(); ++number) {
    const auto [whole_line, rest] = cut(text, '\n');
    text = rest;
    const std::string_view line = trim(whole_line);
    if (line.empty() || line.starts_with('#') || line.starts_with(';')) {
      continue;
    }
    const std::size_t indent = whole_line.find_first_not_of(" \t");
    const std::size_t separator = line.find_first_of("=:");
    if (value != nullptr && indent > option_indent) {
      *value += fmt::format("\n{}", line);
    } else if (line.starts_with('[') && line.contains(']')) {
      section = &sections[std::string(line.substr(1, line.rfind(']') - 1))];
      value = nullptr;
    } else if (section != nullptr && separator != std::string_view::npos) {
      value = &(*section)[option_name(line.substr(0, separator))];
      *value = trim(line.substr(separator + 1));
      option_indent = indent;
    } else {
      // The line is not quoted, since it may hold a password.
      return fail(ErrorCode::InvalidInput,
                  "line {} of {} is not `name = value` below a section such as [global]; correct it", number,
                  file);
    }
  }
  return {};
}

// Later ones override earlier ones.
std::vector<Path> config_files(const HostView& host) {
  const std::string chosen = host.variable("PIP_CONFIG_FILE");
  if (chosen == "/dev/null") {
    return {};
  }
  std::vector<Path> files;
  for (const Path& folder : host.system_config_folders()) {
    files.push_back(folder / "pip/pip.conf");
  }
  files.emplace_back("/etc/pip.conf");
  const bool has_chosen = !chosen.empty() && path_exists(host.locate(chosen));
  if (!has_chosen) {
    for (const Path& home : host.homes()) {
      files.push_back(home / ".pip/pip.conf");
      files.push_back(host.config_folder(home) / "pip/pip.conf");
    }
  }
  const std::string virtual_environment = host.variable("VIRTUAL_ENV");
  files.push_back(Path(virtual_environment.empty() ? "/usr" : virtual_environment) / "pip.conf");
  if (has_chosen) {
    files.emplace_back(chosen);
  }
  return files;
}

Result<Options> read_options(const HostView& host) {
  Sections sections;
  for (const Path& file : config_files(host)) {
    TRY(parse_ini(TRY(host.read(file)), file, sections));
  }
  Options variables;
  for (const auto& [name, value] : host.environment) {
    if (name.starts_with("PIP_")) {
      variables[option_name(name.substr(4))] = value;
    }
  }
  Options options;
  for (const Options& layer : {sections["global"], sections["install"], variables}) {
    for (const auto& [name, value] : layer) {
      if (!trim(value).empty()) {
        options[name] = trim(value);
      }
    }
  }
  return options;
}

Result<bool> parse_switch(const std::string& name, std::string_view text) {
  const std::string word = to_lower(text);
  if (word == "1" || word == "true" || word == "yes" || word == "on" || word == "t" || word == "y") {
    return true;
  }
  if (word == "0" || word == "false" || word == "no" || word == "off" || word == "f" || word == "n") {
    return false;
  }
  return fail(ErrorCode::InvalidInput, "pip's setting {} is \"{}\"; make it true or false", name, text);
}

// pip takes a fraction, and uv does not.
Result<std::string> whole_seconds(const std::string& text) {
  char* end = nullptr;
  const double seconds = std::strtod(text.c_str(), &end);
  if (*end != '\0' || !(seconds > 0)) {
    return fail(ErrorCode::InvalidInput, "pip's setting timeout is \"{}\"; make it a number of seconds",
                text);
  }
  return fmt::format("{:.0f}", std::ceil(std::fmin(seconds, kLongestTimeoutSeconds)));
}

}  // namespace

Result<IndexSettings> read_pip_settings(const HostView& host) {
  Options options = TRY(read_options(host));
  IndexSettings settings{.index = options["index-url"],
                         .extra_indexes = split_words(options["extra-index-url"]),
                         .find_links = split_words(options["find-links"]),
                         .insecure_hosts = split_words(options["trusted-host"]),
                         .certificate_file = options["cert"],
                         .proxy = options["proxy"],
                         .retries = options["retries"]};
  if (!settings.extra_indexes.empty()) {
    // pip takes the best version on any index, where uv would stop at the first index that has the name.
    settings.strategy = "unsafe-best-match";
  }
  if (options.contains("no-index")) {
    settings.no_index = TRY(parse_switch("no-index", options["no-index"]));
  }
  if (options.contains("timeout")) {
    settings.timeout_seconds = TRY(whole_seconds(options["timeout"]));
  }
  return settings;
}

}  // namespace stoker
