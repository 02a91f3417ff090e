#include "cli/api_client.h"

#include <thread>

#include "base/text.h"
#include "cli/console.h"
#include "cli/settings.h"
#include "cli/up.h"
#include "core/model/name.h"
#include "platform/os/clock.h"
#include "protocol/suggestion.h"

namespace stoker::cli {
namespace {

constexpr Duration kRestartPatience = 60s;
constexpr Duration kRestartPoll = 200ms;

}  // namespace

Result<ApiClient> ApiClient::from_settings() {
  return ApiClient(TRY(find_login(current_environment(), Path(kDefaultDataDir) / "admin.token")));
}

Result<std::string> ApiClient::fetch(http::Call call) {
  call.url = url_ + call.url;
  Result<http::Reply> reply = http_.send(call);
  const auto is_away = [&] { return !reply && reply.error().code == ErrorCode::Unavailable; };
  // A server that has answered before is probably restarting, and a read is safe to repeat.
  if (is_away() && has_answered_ && call.method == "GET") {
    print_progress("The server has gone away; waiting for it to come back");
    for (const Time deadline = now() + kRestartPatience; is_away() && now() < deadline;) {
      std::this_thread::sleep_for(kRestartPoll);
      reply = http_.send(call);
    }
  }
  has_answered_ = has_answered_ || reply.has_value();
  if (is_away()) {
    return fail(ErrorCode::Unavailable,
                "{}\nIf the server is not running, start it with: sudo stoker up\n"
                "To use another one, set STOKER_URL or run: stoker login URL",
                reply.error().message);
  }
  if (!reply) {
    return Failure(reply.error());
  }
  if (reply->status == 401) {
    return fail(ErrorCode::Unauthenticated,
                "{0} refused the token. Correct STOKER_TOKEN if it is set, or else run: stoker login {0}\n"
                "The administrator's token is in admin.token, in the server's data folder.",
                url_);
  }
  if (reply->status / 100 != 2) {
    return Failure(api::error_from_response(reply->status, reply->body));
  }
  return std::move(reply->body);
}

Failure ApiClient::unreadable(const Error& error) const {
  return fail(
      ErrorCode::Internal,
      "cannot read the answer from {}: {}; check that this is Stoker's API, and that its version is not "
      "newer than this command's",
      url_, error.message);
}

Result<std::string> endpoint_path(std::string_view name) {
  TRY(check_name(name));
  return fmt::format("/v1/endpoints/{}", name);
}

Result<> check_job_reference(std::string_view job) {
  const auto [name, index] = cut(job, '.');
  if (job.contains('.') && parse_integer(index).value_or(-1) < 0) {
    return fail(ErrorCode::InvalidInput,
                "{} is not a valid name; write a name, an id, or NAME.INDEX as in sweep.3", quote(job));
  }
  return check_name(name);
}

Result<std::string> job_path(std::string_view job) {
  TRY(check_job_reference(job));
  return fmt::format("/v1/jobs/{}", job);
}

}  // namespace stoker::cli
