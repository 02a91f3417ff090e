#pragma once

#include <cstdint>
#include <functional>
#include <initializer_list>
#include <memory>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "base/id.h"
#include "base/result.h"
#include "base/units.h"
#include "platform/os/file.h"

namespace stoker {

// NULL, BIGINT or TEXT: all that the schema uses, so that PostgreSQL can share it.
class SqlValue {
 public:
  SqlValue() = default;
  SqlValue(std::int64_t number) : value_(number) {}
  SqlValue(std::string text) : value_(std::move(text)) {}
  SqlValue(Time time) : value_(time.time_since_epoch().count()) {}
  template <typename Tag>
  SqlValue(Id<Tag> id) : value_(id.value) {}

  bool is_null() const { return value_.index() == 0; }
  bool is_text() const { return value_.index() == 2; }
  std::int64_t number() const { return std::get<std::int64_t>(value_); }
  const std::string& text() const { return std::get<std::string>(value_); }
  int small_number() const { return static_cast<int>(number()); }
  Time time() const { return Time(Duration(number())); }

 private:
  std::variant<std::monostate, std::int64_t, std::string> value_;
};

using Row = std::vector<SqlValue>;

enum class Durability : std::uint8_t {
  ProcessCrash,  // enough for what a power cut would end anyway, such as a replica
  PowerCut,
};

// A SQLite database, for one thread at a time. Parameters are written $1, $2, ...
class Database {
 public:
  static Result<Database> open(const Path& path);
  Database(Database&&) noexcept;
  ~Database();

  // `sql` must be a literal, since its statement is kept. A broken unique constraint is a Conflict.
  Result<std::vector<Row>> run(std::string_view sql, std::initializer_list<SqlValue> parameters = {});
  Result<> run_script(const std::string& sql);

  // Commits if `work` succeeds, and otherwise changes nothing.
  Result<> transaction(Durability durability, const std::function<Result<>()>& work);

 private:
  struct State;
  explicit Database(std::unique_ptr<State> state);

  std::unique_ptr<State> state_;
};

}  // namespace stoker
