#include "platform/store/log_store.h"

#include "protocol/json.h"

namespace stoker::store {

Result<> append_log(Database& database, TenantId tenant, OwnerId owner, SandboxId sandbox,
                    std::span<const LogLine> lines) {
  return database.transaction(Durability::ProcessCrash, [&]() -> Result<> {
    constexpr std::string_view kOwner =
        "SELECT id FROM endpoints WHERE tenant_id = $1 AND id = $2 "
        "UNION ALL SELECT id FROM jobs WHERE tenant_id = $1 AND id = $2";
    if (TRY(database.run(kOwner, {tenant, owner})).empty()) {
      return {};  // deleted since
    }
    std::int64_t position = TRY(log_tail_start(database, tenant, owner, 0));
    for (const LogLine& line : lines) {
      const std::int64_t end = position + std::ssize(line.text) + kLogLineOverhead.value;
      const std::vector<Row> inserted = TRY(database.run(
          "INSERT INTO logs (tenant_id, owner_id, number, sandbox_id, number_in_sandbox, written, origin, "
          "stream, line, line_end, line_lead) VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11) "
          "ON CONFLICT DO NOTHING RETURNING number",
          {tenant, owner, end, sandbox ? SqlValue(sandbox) : SqlValue(), line.number, line.time, line.origin,
           enum_name(line.stream), line.text, enum_name(line.end), line.lead}));
      position = inserted.empty() ? position : end;
    }
    return shorten_log(database, tenant, owner, kLogBytesKept);
  });
}

Result<> shorten_log(Database& database, TenantId tenant, OwnerId owner, Bytes kept) {
  const std::int64_t end = TRY(log_tail_start(database, tenant, owner, 0));
  TRY(database.run("DELETE FROM logs WHERE tenant_id = $1 AND owner_id = $2 AND number <= $3",
                   {tenant, owner, end - kept.value}));
  return {};
}

Result<std::vector<LogLine>> read_log(Database& database, TenantId tenant, OwnerId owner, std::int64_t after,
                                      int limit) {
  constexpr std::string_view kQuery =
      "SELECT number, written, origin, stream, line, line_end, line_lead FROM logs "
      "WHERE tenant_id = $1 AND owner_id = $2 AND number > $3 ORDER BY number LIMIT $4";
  std::vector<LogLine> lines;
  for (const Row& row : TRY(database.run(kQuery, {tenant, owner, after, limit}))) {
    const LogStream stream = TRY(enum_from_name<LogStream>(row[3].text()));
    const LineEnd end = TRY(enum_from_name<LineEnd>(row[5].text()));
    lines.push_back(
        {row[0].number(), row[1].time(), row[2].text(), stream, row[4].text(), end, row[6].text()});
  }
  return lines;
}

Result<std::int64_t> log_tail_start(Database& database, TenantId tenant, OwnerId owner, std::int64_t count) {
  const std::vector<Row> rows =
      TRY(database.run("SELECT number FROM logs WHERE tenant_id = $1 AND owner_id = $2 ORDER BY "
                       "number DESC LIMIT 1 OFFSET $3",
                       {tenant, owner, count}));
  return rows.empty() ? 0 : rows[0][0].number();
}

}  // namespace stoker::store
