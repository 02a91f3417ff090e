#pragma once

#include <functional>
#include <span>

#include "cli/admin.h"
#include "protocol/document.h"
#include "protocol/json.h"

// How the administrator's commands turn flags into a body, and an answer into a table.
namespace stoker::cli {

// These add nothing for a flag that was not given.
void add_field(doc::Value& body, const std::string& field, const std::optional<std::string>& value);
Result<> add_field(doc::Value& body, const std::string& field, Switch flags);

// The body of the answer.
Result<std::string> ask_server(const std::string& method, const std::string& path,
                               const doc::Value& body = {});

template <typename T>
Result<T> parse_answer(std::string_view answer) {
  return from_json<T>(answer).context("cannot read the server's answer");
}

// Refuses a change of nothing. `command` is such as "tenant set".
Result<std::string> send_change(const std::string& path, const doc::Value& body, std::string_view command);

struct Column {
  std::string heading;
  std::function<std::string(const doc::Value& row)> cell;
};

std::string cell_text(const doc::Value* value);
Column column(std::string heading, std::string field);

// An answer is one row or a list of them. A row's warnings go to standard error.
Result<> print_rows(std::string_view answer, bool json, std::span<const Column> columns);

}  // namespace stoker::cli
