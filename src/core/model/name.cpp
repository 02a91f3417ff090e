#include "core/model/name.h"

#include <algorithm>

namespace stoker {
namespace {

bool is_digit(char letter) {
  return letter >= '0' && letter <= '9';
}

bool is_name_letter(char letter) {
  return (letter >= 'a' && letter <= 'z') || is_digit(letter) || letter == '-';
}

}  // namespace

Result<> check_name(std::string_view name) {
  if (name.empty() || name.size() > kMaxNameLength) {
    return fail(ErrorCode::InvalidInput, "a name has 1 to {} characters, and this one has {}", kMaxNameLength,
                name.size());
  }
  if (!std::ranges::all_of(name, is_name_letter) || name.front() == '-' || name.back() == '-') {
    return fail(ErrorCode::InvalidInput,
                "{:?} is not a valid name; use lower-case letters, digits and inner hyphens, as in my-model",
                name);
  }
  return {};
}

Result<> check_tenant_name(std::string_view name) {
  TRY(check_name(name));
  const bool is_version =
      name.size() > 1 && name.front() == 'v' && std::ranges::all_of(name.substr(1), is_digit);
  if (is_version || name == "healthz" || name == "metrics") {
    return fail(ErrorCode::InvalidInput, "the name {} is reserved for the gateway's own routes; pick another",
                name);
  }
  return {};
}

}  // namespace stoker
