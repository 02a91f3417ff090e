#pragma once

#include <span>
#include <string_view>

#include "platform/store/database.h"

namespace stoker {

// The schema, as scripts numbered from 1. A released script never changes.
std::span<const std::string_view> migrations();

// Runs the scripts that the database has not had, each in a transaction. A newer schema is refused untouched.
Result<> migrate(Database& database, std::span<const std::string_view> scripts);

}  // namespace stoker
