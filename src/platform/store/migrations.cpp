#include "platform/store/migrations.h"

#include <vector>

#include "platform/store/embedded_migrations.h"

namespace stoker {

std::span<const std::string_view> migrations() {
  static const std::vector<std::string_view> scripts = [] {
    std::vector<std::string_view> in_order;
    for (const EmbeddedFile& file : embedded_migrations()) {
      in_order.push_back(file.contents);
    }
    return in_order;
  }();
  return scripts;
}

Result<> migrate(Database& database, std::span<const std::string_view> scripts) {
  TRY(database.run_script("CREATE TABLE IF NOT EXISTS migrations (number BIGINT PRIMARY KEY)"));
  const std::int64_t done =
      TRY(database.run("SELECT COALESCE(MAX(number), 0) FROM migrations"))[0][0].number();
  if (done > std::ssize(scripts)) {
    return fail(
        ErrorCode::Conflict,
        "the database has schema {}, and this version of Stoker knows only up to {}; run the newer version "
        "that wrote it",
        done, scripts.size());
  }
  for (std::int64_t number = done + 1; number <= std::ssize(scripts); ++number) {
    const auto run_script = [&]() -> Result<> {
      TRY(database.run_script(std::string(scripts[number - 1])));
      TRY(database.run("INSERT INTO migrations (number) VALUES ($1)", {number}));
      return {};
    };
    TRY(database.transaction(Durability::PowerCut, run_script).context(fmt::format("migration {}", number)));
  }
  return {};
}

}  // namespace stoker
