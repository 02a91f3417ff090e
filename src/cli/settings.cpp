#include "cli/settings.h"

#include <algorithm>

#include "base/text.h"
#include "protocol/suggestion.h"

namespace stoker::cli {
namespace {

constexpr Bytes kMaxLoginFileSize = kibibytes(64);

std::string variable(const Environment& environment, const std::string& name) {
  const auto found = environment.find(name);
  return found == environment.end() ? "" : std::string(trim(found->second));
}

bool is_one_word(std::string_view text) {
  return !text.empty() &&
         std::ranges::all_of(text, [](char letter) { return letter > ' ' && letter <= '~'; });
}

// Empty if there is none.
Result<api::Login> saved_login(const Environment& environment) {
  const Result<Path> file = login_file(environment);
  if (!file || !path_exists(*file)) {
    return api::Login{};
  }
  const Result<api::Login> login = from_json<api::Login>(TRY(read_file(*file, kMaxLoginFileSize)));
  if (!login || !normal_url(login->url) || !normal_token(login->token)) {
    return fail(ErrorCode::InvalidInput, "{} does not hold a url and a token; run stoker login URL again",
                *file);
  }
  return api::Login{*normal_url(login->url), *normal_token(login->token)};
}

}  // namespace

Result<std::string> normal_url(std::string_view url) {
  url = trim(url);
  const std::size_t separator = url.find("://");
  const bool has_scheme = separator != std::string_view::npos;
  const std::string scheme = has_scheme ? to_lower(url.substr(0, separator)) : "http";
  std::string_view rest = url.substr(has_scheme ? separator + 3 : 0);
  rest = rest.substr(0, rest.find_last_not_of('/') + 1);
  if ((scheme != "http" && scheme != "https") || !is_one_word(rest) || rest.starts_with('/') ||
      rest.find_first_of("?#@") != std::string_view::npos) {
    return fail(ErrorCode::InvalidInput, "{} is not a server's address; write it like {}", quote(url),
                kDefaultUrl);
  }
  return fmt::format("{}://{}", scheme, rest);
}

Result<std::string> normal_token(std::string_view token) {
  if (!is_one_word(trim(token))) {
    return fail(
        ErrorCode::InvalidInput,
        "the token is empty or is not one word; the administrator's is in admin.token, in the server's "
        "data folder");
  }
  return std::string(trim(token));
}

Result<Path> login_file(const Environment& environment) {
  const std::string config = variable(environment, "XDG_CONFIG_HOME");
  const std::string home = variable(environment, "HOME");
  if (config.empty() && home.empty()) {
    return fail(ErrorCode::InvalidInput, "there is nowhere to keep a login; set HOME or XDG_CONFIG_HOME");
  }
  return (config.empty() ? Path(home) / ".config" : Path(config)) / "stoker/login.json";
}

Result<api::Login> find_login(const Environment& environment, const Path& local_token_file) {
  api::Login login{variable(environment, "STOKER_URL"), variable(environment, "STOKER_TOKEN")};
  if (!login.url.empty()) {
    login.url = TRY(normal_url(login.url).context("STOKER_URL"));
  }
  if (!login.token.empty()) {
    login.token = TRY(normal_token(login.token).context("STOKER_TOKEN"));
  }
  if (!login.url.empty() && !login.token.empty()) {
    return login;
  }

  const api::Login saved = TRY(saved_login(environment));
  if (login.url.empty()) {
    login.url = saved.url.empty() ? kDefaultUrl : saved.url;
  }
  if (login.token.empty() && login.url == saved.url) {
    login.token = saved.token;
  }
  if (login.token.empty() && login.url == kDefaultUrl) {
    login.token = trim(read_file(local_token_file, kMaxLoginFileSize).value_or(""));
  }
  if (login.token.empty()) {
    return fail(ErrorCode::Unauthenticated,
                "there is no token for {0}. Set STOKER_TOKEN, or log in; on the server's machine that is:\n"
                "  sudo cat {1} | stoker login {0}\n"
                "If no server is running yet, start one first with: sudo stoker up",
                login.url, local_token_file);
  }
  return login;
}

}  // namespace stoker::cli
