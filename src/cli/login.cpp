#include "cli/login.h"

#include <unistd.h>

#include "cli/api_client.h"
#include "cli/console.h"
#include "cli/settings.h"

namespace stoker::cli {
namespace {

constexpr Bytes kMaxTokenSize = kibibytes(4);

Result<std::string> read_token() {
  if (isatty(STDIN_FILENO) != 1) {
    return read_all(STDIN_FILENO, kMaxTokenSize).context("the token on standard input");
  }
  const char* typed = getpass("Token: ");
  if (typed == nullptr) {
    return fail_errno("read the token from the terminal");
  }
  return std::string(typed);
}

}  // namespace

Result<> run_login(const LoginOptions& options) {
  const Path file = TRY(login_file(current_environment()));
  api::Login login{.url = TRY(normal_url(options.url))};
  login.token = TRY(normal_token(options.token ? *options.token : TRY(read_token())));

  ApiClient server(login);
  const Result<std::string> answer = server.fetch({.url = "/v1/info"});
  if (!answer && answer.error().code == ErrorCode::Unauthenticated) {
    return fail(ErrorCode::Unauthenticated,
                "{} refused the token. The administrator's is in admin.token, in the server's data folder",
                login.url);
  }
  const std::string body = TRY(answer);
  const api::Info info = TRY(server.parse<api::Info>(body));
  if (info.tenant.empty()) {
    return fail(ErrorCode::InvalidInput, "{} is not Stoker's API; give the address that it listens on",
                login.url);
  }
  TRY(make_folder(file.parent_path(), 0700));
  TRY(replace_file(file, to_json(login), 0600, Sync::Yes));

  if (current_environment().contains("STOKER_URL") || current_environment().contains("STOKER_TOKEN")) {
    print_progress("STOKER_URL and STOKER_TOKEN win over this login for as long as they are set.");
  }
  return options.json ? print_json(body)
                      : print_result(fmt::format("Logged in to {} as the tenant {}. The token is saved in {}",
                                                 login.url, info.tenant, file));
}

}  // namespace stoker::cli
