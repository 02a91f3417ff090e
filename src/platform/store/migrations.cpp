#include "platform/store/migrations.h"

#include <array>

namespace stoker {
namespace {

// Times are microseconds since 1970. Columns that end in _json hold the protocol's JSON.
constexpr std::array<std::string_view, 1> kMigrations{R"sql(
CREATE TABLE tenants (
  id BIGINT PRIMARY KEY,
  name TEXT NOT NULL UNIQUE,
  number BIGINT NOT NULL UNIQUE
);
CREATE TABLE tokens (
  hash TEXT PRIMARY KEY,
  tenant_id BIGINT NOT NULL REFERENCES tenants (id),
  administrator BIGINT NOT NULL,
  created BIGINT NOT NULL
);
CREATE TABLE nodes (
  id BIGINT PRIMARY KEY,
  node_json TEXT NOT NULL
);
CREATE TABLE endpoints (
  id BIGINT PRIMARY KEY,
  tenant_id BIGINT NOT NULL REFERENCES tenants (id),
  name TEXT NOT NULL,
  created BIGINT NOT NULL,
  deleting BIGINT NOT NULL,
  UNIQUE (tenant_id, name)
);
CREATE TABLE revisions (
  id BIGINT PRIMARY KEY,
  tenant_id BIGINT NOT NULL REFERENCES tenants (id),
  endpoint_id BIGINT NOT NULL REFERENCES endpoints (id) ON DELETE CASCADE,
  number BIGINT NOT NULL,
  spec_json TEXT NOT NULL,
  created BIGINT NOT NULL,
  state TEXT NOT NULL,
  failure TEXT NOT NULL,
  UNIQUE (endpoint_id, number)
);
CREATE TABLE replicas (
  id BIGINT PRIMARY KEY,
  tenant_id BIGINT NOT NULL REFERENCES tenants (id),
  endpoint_id BIGINT NOT NULL REFERENCES endpoints (id) ON DELETE CASCADE,
  revision_id BIGINT NOT NULL REFERENCES revisions (id) ON DELETE CASCADE,
  node_id BIGINT NOT NULL REFERENCES nodes (id),
  allocation_json TEXT NOT NULL,
  state TEXT NOT NULL,
  created BIGINT NOT NULL,
  pid BIGINT NOT NULL,
  start_json TEXT,
  exit_json TEXT,
  ended BIGINT
);
CREATE INDEX replicas_by_endpoint ON replicas (endpoint_id, ended);
CREATE INDEX replicas_by_revision ON replicas (revision_id, created);
CREATE TABLE log_lines (
  tenant_id BIGINT NOT NULL REFERENCES tenants (id),
  endpoint_id BIGINT NOT NULL REFERENCES endpoints (id) ON DELETE CASCADE,
  number BIGINT NOT NULL,
  sandbox_id BIGINT,
  number_in_sandbox BIGINT NOT NULL,
  written BIGINT NOT NULL,
  origin TEXT NOT NULL,
  stream TEXT NOT NULL,
  line TEXT NOT NULL,
  PRIMARY KEY (endpoint_id, number),
  UNIQUE (sandbox_id, number_in_sandbox)
);
)sql"};

}  // namespace

std::span<const std::string_view> migrations() {
  return kMigrations;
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
