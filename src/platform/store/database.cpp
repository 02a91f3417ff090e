#include "platform/store/database.h"

#include <fcntl.h>
#include <sqlite3.h>

#include <unordered_map>

namespace stoker {
namespace {

constexpr int kBusyTimeoutMs = 2000;

using Connection = std::unique_ptr<sqlite3, decltype(&sqlite3_close)>;
using Statement = std::unique_ptr<sqlite3_stmt, decltype(&sqlite3_finalize)>;

void bind(sqlite3_stmt* statement, std::initializer_list<SqlValue> parameters) {
  int number = 0;
  for (const SqlValue& value : parameters) {
    // To SQLite, $2 is a name, and its index is where it first appears.
    const int index = sqlite3_bind_parameter_index(statement, fmt::format("${}", ++number).c_str());
    CHECK(index > 0);
    if (value.is_null()) {
      sqlite3_bind_null(statement, index);
    } else if (value.is_text()) {
      sqlite3_bind_text64(statement, index, value.text().data(), value.text().size(), SQLITE_STATIC,
                          SQLITE_UTF8);
    } else {
      sqlite3_bind_int64(statement, index, value.number());
    }
  }
}

Row read_row(sqlite3_stmt* statement) {
  Row row(static_cast<std::size_t>(sqlite3_column_count(statement)));
  for (int column = 0; column < std::ssize(row); ++column) {
    const int type = sqlite3_column_type(statement, column);
    if (type == SQLITE_TEXT) {
      const auto* text = reinterpret_cast<const char*>(sqlite3_column_text(statement, column));
      row[column] = std::string(text, static_cast<std::size_t>(sqlite3_column_bytes(statement, column)));
    } else if (type != SQLITE_NULL) {
      row[column] = std::int64_t{sqlite3_column_int64(statement, column)};
    }
  }
  return row;
}

}  // namespace

struct Database::State {
  Failure failure() const {
    const int code = sqlite3_extended_errcode(connection.get());
    const bool duplicate = code == SQLITE_CONSTRAINT_UNIQUE || code == SQLITE_CONSTRAINT_PRIMARYKEY;
    return fail(duplicate ? ErrorCode::Conflict : ErrorCode::Unavailable, "the database {} says: {}", path,
                sqlite3_errmsg(connection.get()));
  }

  Result<sqlite3_stmt*> prepare(std::string_view sql) {
    if (const auto kept = statements.find(sql); kept != statements.end()) {
      return kept->second.get();
    }
    sqlite3_stmt* statement = nullptr;
    if (sqlite3_prepare_v3(connection.get(), sql.data(), static_cast<int>(sql.size()),
                           SQLITE_PREPARE_PERSISTENT, &statement, nullptr) != SQLITE_OK) {
      return failure();
    }
    statements.emplace(sql, Statement(statement, sqlite3_finalize));
    return statement;
  }

  Path path;
  Connection connection;
  std::unordered_map<std::string_view, Statement> statements;
  Durability durability = Durability::PowerCut;
};

Database::Database(std::unique_ptr<State> state) : state_(std::move(state)) {}
Database::Database(Database&&) noexcept = default;
Database::~Database() = default;

Result<Database> Database::open(const Path& path) {
  TRY(open_file(path, O_RDWR | O_CREAT, 0600));  // SQLite would let everyone read it
  sqlite3* handle = nullptr;
  const int opened =
      sqlite3_open_v2(path.c_str(), &handle, SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX, nullptr);
  Database database(std::make_unique<State>(State{path, Connection(handle, sqlite3_close)}));
  if (opened != SQLITE_OK) {
    return database.state_->failure();
  }
  sqlite3_busy_timeout(handle, kBusyTimeoutMs);
  TRY(database.run_script("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON"));
  return database;
}

Result<std::vector<Row>> Database::run(std::string_view sql, std::initializer_list<SqlValue> parameters) {
  // Resets the statement on every way out, which ends its read of the database.
  const Statement statement(TRY(state_->prepare(sql)), sqlite3_reset);
  bind(statement.get(), parameters);
  std::vector<Row> rows;
  int stepped = sqlite3_step(statement.get());
  for (; stepped == SQLITE_ROW; stepped = sqlite3_step(statement.get())) {
    rows.push_back(read_row(statement.get()));
  }
  if (stepped != SQLITE_DONE) {
    return state_->failure();
  }
  return rows;
}

Result<> Database::run_script(const std::string& sql) {
  if (sqlite3_exec(state_->connection.get(), sql.c_str(), nullptr, nullptr, nullptr) != SQLITE_OK) {
    return state_->failure();
  }
  return {};
}

Result<> Database::transaction(Durability durability, const std::function<Result<>()>& work) {
  if (durability != state_->durability) {
    TRY(run_script(durability == Durability::PowerCut ? "PRAGMA synchronous = FULL"
                                                      : "PRAGMA synchronous = NORMAL"));
    state_->durability = durability;
  }
  TRY(run("BEGIN IMMEDIATE"));
  Result<> result = work();
  if (result) {
    result = run_script("COMMIT");
  }
  if (!result && sqlite3_get_autocommit(state_->connection.get()) == 0) {
    TRY(run("ROLLBACK"));
  }
  return result;
}

}  // namespace stoker
