#include "roles/server/log_pages.h"

#include "platform/store/log_store.h"
#include "protocol/api.h"
#include "roles/server/parameters.h"

namespace stoker::api {
namespace {

constexpr int kLogPageLines = 1000;

}  // namespace

Result<> send_log_page(Exchange& exchange, OwnerId owner, std::function<Result<>()> still_there) {
  Database& database = exchange.services.database;
  const TenantId tenant = exchange.caller.tenant;
  std::int64_t after = TRY(count_from("after", exchange.request.parameter("after").value_or("0")));
  if (const std::optional<std::string_view> tail = exchange.request.parameter("tail")) {
    const std::int64_t count = TRY(count_from("tail", *tail));
    after = std::max(after, TRY(store::log_tail_start(database, tenant, owner, count)));
  }
  const auto check = [&database, tenant, owner, after,
                      still_there = std::move(still_there)](bool time_is_up) -> Waiters::Answer {
    TRY(still_there());
    LogPage page;
    page.lines = TRY(store::read_log(database, tenant, owner, after, kLogPageLines));
    if (page.lines.empty() && !time_is_up) {
      return std::nullopt;
    }
    page.next = page.lines.empty() ? after : page.lines.back().number;
    return json_response(page);
  };
  exchange.services.waiters.add(owner, exchange.responder, TRY(wait_parameter(exchange.request)), check);
  return {};
}

}  // namespace stoker::api
