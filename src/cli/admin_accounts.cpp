#include "base/text.h"
#include "base/unit_text.h"
#include "cli/admin_request.h"
#include "cli/console.h"
#include "core/model/name.h"
#include "platform/os/clock.h"
#include "platform/os/crypto.h"
#include "protocol/admin_api.h"
#include "protocol/json.h"
#include "protocol/suggestion.h"

namespace stoker::cli {
namespace {

// `field` is quota or limit, and each amount is N or MODEL=N.
Result<> add_amounts(doc::Value& body, const std::string& field, const std::vector<std::string>& amounts) {
  doc::Value by_model = doc::mapping();
  for (const std::string& amount : amounts) {
    const bool has_model = amount.contains('=');
    const auto [model, count] = cut(amount, '=');
    doc::Value& target = has_model ? by_model : body;
    const std::string key = has_model ? to_valid_utf8(model) : field;
    if (target.find(key) != nullptr) {
      return fail(ErrorCode::InvalidInput, "--{}: {} is given twice; keep one", field,
                  has_model ? quote(model) : "the overall amount");
    }
    target.add(key, doc::text(has_model ? count : std::string_view(amount)));
  }
  if (!by_model.items.empty()) {
    body.add("model_" + field + "s", std::move(by_model));
  }
  return {};
}

Result<doc::Value> policy_body(const TenantOptions& options) {
  doc::Value body = doc::mapping();
  TRY(add_amounts(body, "quota", options.quotas));
  TRY(add_amounts(body, "limit", options.limits));
  add_field(body, "weight", options.weight);
  TRY(add_field(body, "host_network", options.host_network));
  return body;
}

// As in "8 (A100=4)".
Column amounts_column(std::string heading, const std::string& field) {
  const auto cell = [field](const doc::Value& row) {
    const std::string overall = cell_text(row.find(field));
    const doc::Value* by_model = row.find("model_" + field + "s");
    const bool has_models = by_model != nullptr && !by_model->items.empty();
    return has_models ? fmt::format("{} ({})", overall, cell_text(by_model)) : overall;
  };
  return {std::move(heading), cell};
}

Result<> print_tenants(std::string_view answer, bool json) {
  const std::vector<Column> columns{
      column("NAME", "name"),
      amounts_column("QUOTA", "quota"),
      amounts_column("LIMIT", "limit"),
      column("WEIGHT", "weight"),
      column("IN USE", "allocated"),
      column("WAITING", "waiting"),
      column("FAIR SHARE", "fair_share"),
      column("HOST NETWORK", "host_network"),
  };
  return print_rows(answer, json, columns);
}

Result<std::string> tenant_path(const std::string& name) {
  TRY(check_name(name));
  return "/v1/tenants/" + name;
}

}  // namespace

Result<> run_tenant_create(const TenantOptions& options) {
  doc::Value body = TRY(policy_body(options));
  body.add("name", doc::text(options.name));
  TRY(print_tenants(TRY(ask_server("POST", "/v1/tenants", body)), options.json));
  if (!options.json) {
    print_progress("Give it a token with: stoker token create --tenant " + options.name);
  }
  return {};
}

Result<> run_tenant_set(const TenantOptions& options) {
  const std::string path = TRY(tenant_path(options.name));
  return print_tenants(TRY(send_change(path, TRY(policy_body(options)), "tenant set")), options.json);
}

Result<> run_tenant_list(const NamedOptions& options) {
  return print_tenants(TRY(ask_server("GET", "/v1/tenants")), options.json);
}

Result<> run_tenant_delete(const NamedOptions& options) {
  TRY(ask_server("DELETE", TRY(tenant_path(options.name))));
  return options.json ? print_json(fmt::format(R"({{"name":{},"deleted":true}})", to_json(options.name)))
                      : print_result(fmt::format("{} is deleted, with its tokens", options.name));
}

Result<> run_token_create(const TokenOptions& options) {
  if (!options.tenant) {
    return fail(ErrorCode::InvalidInput, "--tenant is required; `stoker tenant list` shows the tenants");
  }
  doc::Value body = doc::mapping();
  add_field(body, "tenant", options.tenant);
  const std::string answer = TRY(ask_server("POST", "/v1/tokens", body));
  if (options.json) {
    return print_json(answer);
  }
  const auto made = TRY(from_json<api::NewToken>(answer).context("cannot read the server's answer"));
  print_progress(
      fmt::format("This token acts for {}, and is shown only now. Its id is {}.", made.tenant, made.id));
  return print_result(made.token);
}

Result<> run_token_list(const TokenOptions& options) {
  if (options.tenant) {
    TRY(check_name(*options.tenant).context("--tenant"));
  }
  const std::string answer =
      TRY(ask_server("GET", options.tenant ? "/v1/tokens?tenant=" + *options.tenant : "/v1/tokens"));
  if (options.json) {
    return print_json(answer);
  }
  std::vector<std::vector<std::string>> rows{{"ID", "TENANT", "ROLE", "AGE"}};
  for (const api::TokenView& token :
       TRY(from_json<std::vector<api::TokenView>>(answer).context("cannot read the server's answer"))) {
    rows.push_back({token.id.text(), token.tenant, token.administrator ? "administrator" : "member",
                    to_rough_text(std::max(now() - token.created, Duration::zero()))});
  }
  return print_result(table(rows));
}

Result<> run_token_revoke(const NamedOptions& options) {
  // A token itself is named by its hash, to keep it out of the URL.
  const std::optional<api::TokenId> id = api::TokenId::parse(options.name);
  TRY(ask_server("DELETE", "/v1/tokens/" + (id ? id->text() : sha256(trim(options.name)))));
  return options.json ? print_json(R"({"revoked":true})") : print_result("The token is revoked");
}

}  // namespace stoker::cli
