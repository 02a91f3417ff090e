#pragma once

#include <string>
#include <string_view>

#include "platform/os/process.h"
#include "protocol/api.h"

// Which server a command talks to, and with what token.
namespace stoker::cli {

constexpr std::string_view kDefaultUrl = "http://127.0.0.1:7700";

// With a scheme and no slash at the end.
Result<std::string> normal_url(std::string_view url);

// Without the white space around it.
Result<std::string> normal_token(std::string_view token);

Result<Path> login_file(const Environment& environment);

// STOKER_URL and STOKER_TOKEN, else the login file, else the default address with `local_token_file`. A token
// from a file goes only to the address that it belongs to.
Result<api::Login> find_login(const Environment& environment, const Path& local_token_file);

}  // namespace stoker::cli
