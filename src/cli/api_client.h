#pragma once

#include <string>
#include <string_view>

#include "platform/http/client.h"
#include "protocol/api.h"

namespace stoker::cli {

// The REST API, with a next step added to the errors that come from the settings.
class ApiClient {
 public:
  explicit ApiClient(api::Login login) : url_(std::move(login.url)), http_(std::move(login.token)) {}

  // By the variables, the login file or the local server's token. Sends nothing yet.
  static Result<ApiClient> from_settings();

  // The body of a 2xx reply. The call's `url` is a path, such as /v1/info.
  Result<std::string> fetch(http::Call call);

  template <typename T>
  Result<T> fetch_as(http::Call call) {
    return parse<T>(TRY(fetch(std::move(call))));
  }

  template <typename T>
  Result<T> parse(std::string_view body) const {
    Result<T> value = from_json<T>(body);
    return value ? std::move(value) : unreadable(value.error());
  }

  // For the gateway, which takes the same token.
  http::Client& http() { return http_; }

 private:
  Failure unreadable(const Error& error) const;

  std::string url_;
  http::Client http_;
  bool has_answered_ = false;
};

// /v1/endpoints/NAME, if the name is valid.
Result<std::string> endpoint_path(std::string_view name);

// A job is named by its id, its name, or NAME.INDEX for an element of an array.
Result<> check_job_reference(std::string_view job);
Result<std::string> job_path(std::string_view job);

}  // namespace stoker::cli
