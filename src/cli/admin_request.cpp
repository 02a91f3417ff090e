#include "cli/admin_request.h"

#include <algorithm>

#include "cli/api_client.h"
#include "cli/console.h"

namespace stoker::cli {

void add_field(doc::Value& body, const std::string& field, const std::optional<std::string>& value) {
  if (value) {
    body.add(field, doc::text(*value));
  }
}

Result<> add_field(doc::Value& body, const std::string& field, Switch flags) {
  if (flags.on && flags.off) {
    std::string flag = field;
    std::ranges::replace(flag, '_', '-');
    return fail(ErrorCode::InvalidInput, "--{0} and --no-{0} are both given; keep one", flag);
  }
  if (flags.on || flags.off) {
    body.add(field, doc::literal(flags.on == true || flags.off == false ? "true" : "false"));
  }
  return {};
}

Result<std::string> ask_server(const std::string& method, const std::string& path, const doc::Value& body) {
  const std::string text = body.kind == doc::Kind::Null ? "" : doc::write_json(body);
  return TRY(ApiClient::from_settings()).fetch({.method = method, .url = path, .body = text});
}

Result<std::string> send_change(const std::string& path, const doc::Value& body, std::string_view command) {
  if (body.items.empty()) {
    return fail(ErrorCode::InvalidInput, "no flag says what to change\nSee: stoker {} --help", command);
  }
  return ask_server("PATCH", path, body);
}

std::string cell_text(const doc::Value* value) {
  if (value == nullptr || (value->kind != doc::Kind::Scalar && value->items.empty())) {
    return "none";
  }
  if (value->kind == doc::Kind::Scalar) {
    return value->text;
  }
  std::vector<std::string> parts;
  parts.reserve(value->items.size());
  for (const doc::Value& item : value->items) {
    parts.push_back(item.key.empty() ? cell_text(&item) : item.key + "=" + cell_text(&item));
  }
  return fmt::format("{}", fmt::join(parts, ","));
}

Column column(std::string heading, std::string field) {
  return {std::move(heading),
          [field = std::move(field)](const doc::Value& row) { return cell_text(row.find(field)); }};
}

Result<> print_rows(std::string_view answer, bool json, std::span<const Column> columns) {
  const doc::Value parsed = TRY(doc::parse_json(answer, "").context("cannot read the server's answer"));
  if (const doc::Value* warnings = parsed.find("warnings")) {
    for (const doc::Value& warning : warnings->items) {
      print_progress("Warning: " + warning.text);
    }
  }
  if (json) {
    return print_json(answer);
  }
  std::vector<std::vector<std::string>> lines(1);
  for (const Column& each : columns) {
    lines.front().push_back(each.heading);
  }
  for (const doc::Value& row :
       parsed.kind == doc::Kind::List ? std::span(parsed.items) : std::span(&parsed, 1)) {
    std::vector<std::string>& line = lines.emplace_back();
    for (const Column& each : columns) {
      line.push_back(each.cell(row));
    }
  }
  return print_result(table(lines));
}

}  // namespace stoker::cli
