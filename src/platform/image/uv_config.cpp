#include "base/text.h"
#include "platform/image/index_settings.h"

#define TOML_EXCEPTIONS 0
#define TOML_ENABLE_FORMATTERS 0
#include <toml++/toml.h>

namespace stoker {
namespace {

template <typename Value>
void override_with(Value& setting, const Value& value) {
  if (value != Value{}) {
    setting = value;
  }
}

void append(std::vector<std::string>& list, const std::vector<std::string>& more) {
  list.insert(list.end(), more.begin(), more.end());
}

// uv joins the lists of all its sources, the one that overrides first.
void put_first(std::vector<std::string>& list, const std::vector<std::string>& first) {
  list.insert(list.begin(), first.begin(), first.end());
}

void merge(IndexSettings& settings, const IndexSettings& stronger) {
  override_with(settings.index, stronger.index);
  override_with(settings.no_index, stronger.no_index);
  override_with(settings.strategy, stronger.strategy);
  override_with(settings.timeout_seconds, stronger.timeout_seconds);
  override_with(settings.retries, stronger.retries);
  put_first(settings.extra_indexes, stronger.extra_indexes);
  put_first(settings.find_links, stronger.find_links);
  put_first(settings.insecure_hosts, stronger.insecure_hosts);
}

std::string text_at(const toml::table& table, std::string_view key) {
  return table[key].value_or(std::string());
}

std::vector<std::string> texts_at(const toml::table& table, std::string_view key) {
  std::vector<std::string> texts;
  if (const toml::array* array = table[key].as_array()) {
    for (const toml::node& element : *array) {
      if (const std::optional<std::string> text = element.value<std::string>()) {
        texts.push_back(*text);
      }
    }
  }
  return texts;
}

// A relative folder is relative to the file that names it.
std::string anchored(const std::string& place, const Path& file) {
  const bool is_relative_folder = !place.empty() && !place.contains("://") && !place.starts_with('~');
  return is_relative_folder ? (file.parent_path() / place).string() : place;
}

void add_index(const toml::table& index, const Path& file, IndexSettings& settings) {
  const std::string url = anchored(text_at(index, "url"), file);
  const std::string name = text_at(index, "name");
  // The name finds its credentials in UV_INDEX_<NAME>_PASSWORD.
  const std::string named = name.empty() ? url : fmt::format("{}={}", name, url);
  if (url.empty() || index["explicit"].value_or(false)) {
    return;  // an explicit index serves only the packages that a project pins to it
  }
  if (text_at(index, "format") == "flat") {
    settings.find_links.push_back(url);
  } else if (index["default"].value_or(false)) {
    settings.index = named;
  } else {
    settings.extra_indexes.push_back(named);
  }
}

IndexSettings settings_in(const toml::table& table, const Path& file) {
  IndexSettings settings{.index = anchored(text_at(table, "index-url"), file),
                         .no_index = table["no-index"].value<bool>(),
                         .strategy = text_at(table, "index-strategy"),
                         .insecure_hosts = texts_at(table, "allow-insecure-host")};
  if (const toml::array* indexes = table["index"].as_array()) {
    for (const toml::node& index : *indexes) {
      if (index.is_table()) {
        add_index(*index.as_table(), file, settings);
      }
    }
  }
  for (const std::string& place : texts_at(table, "extra-index-url")) {
    settings.extra_indexes.push_back(anchored(place, file));
  }
  for (const std::string& place : texts_at(table, "find-links")) {
    settings.find_links.push_back(anchored(place, file));
  }
  return settings;
}

Result<> merge_file(const HostView& host, const Path& file, IndexSettings& settings) {
  const std::string text = TRY(host.read(file));
  const toml::parse_result parsed = toml::parse(text);
  if (!parsed) {
    return fail(ErrorCode::InvalidInput, "line {} of {} is not valid TOML; correct it",
                parsed.error().source().begin.line, file);
  }
  merge(settings, settings_in(parsed.table(), file));
  if (const toml::table* for_pip = parsed.table()["pip"].as_table()) {
    merge(settings, settings_in(*for_pip, file));
  }
  return {};
}

// Later ones override earlier ones.
std::vector<Path> config_files(const HostView& host) {
  if (const std::string chosen = host.variable("UV_CONFIG_FILE"); !chosen.empty()) {
    return {chosen};
  }
  const std::string no_config = to_lower(host.variable("UV_NO_CONFIG"));
  if (no_config == "1" || no_config == "true") {
    return {};
  }
  // Of the system's files, uv reads only the first that it finds.
  std::vector<Path> files{"/etc/uv/uv.toml"};
  for (const Path& folder : host.system_config_folders()) {
    if (path_exists(host.locate(folder / "uv/uv.toml"))) {
      files.front() = folder / "uv/uv.toml";
      break;
    }
  }
  for (const Path& home : host.homes()) {
    files.push_back(host.config_folder(home) / "uv/uv.toml");
  }
  return files;
}

IndexSettings settings_in_variables(const HostView& host) {
  IndexSettings settings{.index = host.variable("UV_INDEX_URL"),
                         .extra_indexes = split_words(host.variable("UV_INDEX")),
                         .strategy = host.variable("UV_INDEX_STRATEGY"),
                         .insecure_hosts = split_words(host.variable("UV_INSECURE_HOST")),
                         .timeout_seconds = host.variable("UV_HTTP_TIMEOUT"),
                         .retries = host.variable("UV_HTTP_RETRIES")};
  override_with(settings.index, host.variable("UV_DEFAULT_INDEX"));
  append(settings.extra_indexes, split_words(host.variable("UV_EXTRA_INDEX_URL")));
  const std::string find_links = host.variable("UV_FIND_LINKS");
  for (const std::string_view place : split(find_links, ',')) {
    settings.find_links.emplace_back(trim(place));
  }
  return settings;
}

}  // namespace

Result<> apply_uv_settings(const HostView& host, IndexSettings& settings) {
  IndexSettings from_uv;
  for (const Path& file : config_files(host)) {
    TRY(merge_file(host, file, from_uv));
  }
  merge(from_uv, settings_in_variables(host));
  // Whoever gave uv its own extra indexes relies on its safer way to choose among them.
  if (!from_uv.extra_indexes.empty()) {
    settings.extra_indexes.clear();
    settings.strategy.clear();
  }
  merge(settings, from_uv);
  return {};
}

}  // namespace stoker
