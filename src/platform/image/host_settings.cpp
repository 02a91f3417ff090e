#include "platform/image/host_settings.h"

#include <algorithm>
#include <array>
#include <boost/url/pct_string_view.hpp>

#include "base/text.h"
#include "platform/image/host_certificates.h"
#include "platform/image/host_names.h"
#include "platform/image/index_settings.h"

namespace stoker {
namespace {

constexpr std::array<const char*, 3> kProxyVariables{"HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY"};

// Named one by one, so that a variable which the library adds later cannot leak a secret. Those that need an
// extra package, or that would stop a tenant's first download, are left out.
constexpr std::array<const char*, 6> kHuggingFaceVariables{
    "HF_ENDPOINT",        "HF_HUB_DOWNLOAD_TIMEOUT",  "HF_HUB_ETAG_TIMEOUT",
    "HF_HUB_DISABLE_XET", "HF_HUB_DISABLE_TELEMETRY", "HF_HUB_DISABLE_PROGRESS_BARS"};

template <typename Item>
void add_once(std::vector<Item>& list, const Item& item) {
  if (std::ranges::find(list, item) == list.end()) {
    list.push_back(item);
  }
}

void set_unless_empty(Environment& environment, const std::string& name, const std::string& value) {
  if (!value.empty()) {
    environment[name] = value;
  }
}

// Programs disagree about which case they read. Most of those that read both prefer the lower.
std::string in_either_case(const HostView& host, const std::string& name) {
  const std::string lower = host.variable(to_lower(name));
  return lower.empty() ? host.variable(name) : lower;
}

void set_in_both_cases(Environment& environment, const std::string& name, const std::string& value) {
  set_unless_empty(environment, name, value);
  set_unless_empty(environment, to_lower(name), value);
}

// A sandbox's loopback is its own, so a proxy would take a call meant for it somewhere else.
std::string no_proxy_with_loopback(const HostView& host) {
  const std::string configured = in_either_case(host, "NO_PROXY");
  if (trim(configured) == "*") {
    return "*";
  }
  std::vector<std::string_view> names;
  for (const std::string_view name : split(configured, ',')) {
    add_once(names, trim(name));
  }
  for (const std::string_view name : {"localhost", "127.0.0.1", "::1"}) {
    add_once(names, name);
  }
  return fmt::format("{}", fmt::join(names, ","));
}

class SettingsBuilder {
 public:
  SettingsBuilder(const HostView& host, std::string_view hosts) : host_(host), hosts_(hosts) {}

  void add_resolver(const SandboxResolver& resolver) {
    settings_.resolv_conf = resolver.resolv_conf;
    for (const HostService& service : resolver.services) {
      add_once(settings_.services, service);
    }
  }

  void add_proxies() {
    for (const char* name : kProxyVariables) {
      const std::string proxy = in_either_case(host_, name);
      if (!proxy.empty()) {
        set_in_both_cases(settings_.environment, name, proxy);
        set_in_both_cases(settings_.environment, "NO_PROXY", no_proxy_with_loopback(host_));
        add_service(settings_.services, proxy);
      }
    }
  }

  void add_hugging_face() {
    for (const char* name : kHuggingFaceVariables) {
      set_unless_empty(settings_.environment, name, host_.variable(name));
    }
    add_service(settings_.services, host_.variable("HF_ENDPOINT"));
  }

  void add_indexes(const IndexSettings& indexes) {
    Environment& variables = settings_.build_environment;
    if (indexes.no_index.value_or(false)) {
      settings_.build_arguments.emplace_back("--no-index");
    } else {
      set_unless_empty(variables, "UV_DEFAULT_INDEX", add_index(indexes.index));
      set_list("UV_INDEX", indexes.extra_indexes, " ", &SettingsBuilder::add_index);
    }
    set_list("UV_FIND_LINKS", indexes.find_links, ",", &SettingsBuilder::add_links);
    set_unless_empty(variables, "UV_INDEX_STRATEGY", indexes.strategy);
    set_unless_empty(variables, "UV_INSECURE_HOST",
                     fmt::format("{}", fmt::join(indexes.insecure_hosts, " ")));
    set_unless_empty(variables, "UV_HTTP_TIMEOUT", indexes.timeout_seconds);
    set_unless_empty(variables, "UV_HTTP_RETRIES", indexes.retries);
    for (const auto& [name, value] : host_.environment) {
      if (name.starts_with("UV_INDEX_") && (name.ends_with("_USERNAME") || name.ends_with("_PASSWORD"))) {
        variables[name] = value;
      }
    }
  }

  void add_build_proxy(const std::string& proxy) {
    if (proxy.empty()) {
      return;
    }
    for (const char* name : kProxyVariables) {
      set_in_both_cases(settings_.build_environment, name, proxy);
    }
    set_in_both_cases(settings_.build_environment, "NO_PROXY", no_proxy_with_loopback(host_));
    add_service(settings_.build_services, proxy);
  }

  HostSettings finish(std::string certificates) {
    settings_.certificates = std::move(certificates);
    settings_.hosts = hosts_.for_sandbox();
    return std::move(settings_);
  }

 private:
  // Records what a build needs to reach a place, and gives the place as uv should see it, or nothing.
  using AddPlace = std::string (SettingsBuilder::*)(const std::string&);

  void set_list(const std::string& variable, const std::vector<std::string>& places,
                std::string_view separator, AddPlace add_place) {
    std::vector<std::string> kept;
    for (const std::string& place : places) {
      add_once(kept, (this->*add_place)(place));
    }
    std::erase(kept, "");
    set_unless_empty(settings_.build_environment, variable, fmt::format("{}", fmt::join(kept, separator)));
  }

  // One that is missing stays, so that a build fails rather than take its packages from somewhere else.
  std::string add_index(const std::string& index) {
    const std::size_t first_mark = index.find_first_of("=:/");
    const bool is_named = first_mark != std::string::npos && index[first_mark] == '=';
    const std::size_t start = is_named ? first_mark + 1 : 0;
    const std::string place = add_links(index.substr(start));
    return place.empty() ? index : index.substr(0, start) + place;
  }

  // pip passes over a folder that is missing, where uv would fail.
  std::string add_links(const std::string& place) {
    constexpr std::string_view kFileScheme = "file://";
    const bool is_file_url = place.starts_with(kFileScheme);
    if (place.empty() || (place.contains("://") && !is_file_url)) {
      add_service(settings_.build_services, place);
      return place;
    }
    Path path = host_.expand_home(place);
    if (is_file_url) {
      const std::string encoded = fmt::format("/{}", cut(place.substr(kFileScheme.size()), '/').second);
      const auto decodable = boost::urls::make_pct_string_view(encoded);
      path = decodable ? decodable->decode() : encoded;
    }
    std::error_code ignored;
    path = std::filesystem::absolute(path, ignored).lexically_normal();
    if (!path_exists(host_.locate(path))) {
      return "";
    }
    // A page of links names files beside it.
    const bool is_folder = std::filesystem::is_directory(host_.locate(path), ignored);
    add_once(settings_.build_folders, is_folder && path.has_filename() ? path : path.parent_path());
    return is_file_url ? place : path.string();
  }

  void add_service(std::vector<HostService>& list, std::string_view url) {
    const std::optional<HostService> service = hosts_.local_service(url);
    if (service && std::ranges::find(settings_.services, *service) == settings_.services.end()) {
      add_once(list, *service);
    }
  }

  const HostView& host_;
  HostsFile hosts_;
  HostSettings settings_;
};

}  // namespace

Result<HostSettings> read_host_settings(const Environment& environment, const Path& root) {
  const HostView host{environment, root};
  IndexSettings indexes = TRY(read_pip_settings(host));
  TRY(apply_uv_settings(host, indexes));

  SettingsBuilder builder(host, TRY(host.read("/etc/hosts")));
  builder.add_resolver(TRY(read_resolver(host)));
  builder.add_proxies();
  builder.add_hugging_face();
  builder.add_indexes(indexes);
  builder.add_build_proxy(indexes.proxy);
  return builder.finish(read_host_certificates(host, indexes.certificate_file));
}

}  // namespace stoker
