//===- Database.cpp - A connection to an SQLite file ----------------------===//

#include "Database.h"

#include "gpufuse/Support/Status.h"

#include "absl/strings/str_cat.h"

#include <sqlite3.h>
#include <unistd.h>

#include <cstring>

namespace gpufuse {

/// How long to wait for other writers. Each holds the lock for one commit.
constexpr int kBusyTimeoutMs = 60'000;

absl::StatusOr<std::unique_ptr<Database>>
Database::open(const std::string &path, bool writable) {
  std::unique_ptr<Database> database(new Database(path));
  // A reader asks for write access too, since it may have to roll back the
  // journal of a writer that died. SQLite settles for less if that is denied.
  int flags = SQLITE_OPEN_READWRITE | (writable ? SQLITE_OPEN_CREATE : 0);
  // SQLite gives names such as ":memory:" and "file:x" meanings of their own.
  std::string file = path.starts_with('/') ? path : "./" + path;
  if (sqlite3_open_v2(file.c_str(), &database->connection, flags, nullptr)) {
    // Where it cannot create a file, SQLite tries to read it, and reports that.
    std::string folder = file.substr(0, file.rfind('/') + 1);
    if (writable && access(file.c_str(), F_OK) != 0 &&
        access(folder.c_str(), W_OK) != 0)
      return absl::ErrnoToStatus(errno, "cannot create the tuning cache '" +
                                            path + "'");
    return database->getError();
  }
  sqlite3_busy_timeout(database->connection, kBusyTimeoutMs);
  // Looking at someone else's database must not fold its log into it.
  sqlite3_db_config(database->connection, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1,
                    nullptr);
  if (!writable)
    GPUFUSE_RETURN_IF_ERROR(database->execute("PRAGMA query_only = 1"));
  return database;
}

Database::~Database() { sqlite3_close(connection); }

absl::StatusOr<std::vector<Database::Row>>
Database::query(const std::string &sql, const Row &parameters) {
  sqlite3_stmt *statement = nullptr;
  if (sqlite3_prepare_v2(connection, sql.c_str(), -1, &statement, nullptr))
    return getError();
  std::unique_ptr<sqlite3_stmt, decltype(&sqlite3_finalize)> owner(
      statement, sqlite3_finalize);
  int position = 0;
  for (const std::string &parameter : parameters)
    if (sqlite3_bind_text64(statement, ++position, parameter.data(),
                            parameter.size(), SQLITE_STATIC, SQLITE_UTF8))
      return getError();

  std::vector<Row> rows;
  int result = 0;
  while ((result = sqlite3_step(statement)) == SQLITE_ROW) {
    Row &row = rows.emplace_back(sqlite3_column_count(statement));
    for (int column = 0; column < std::ssize(row); ++column)
      if (const unsigned char *text = sqlite3_column_text(statement, column))
        row[column].assign(text,
                           text + sqlite3_column_bytes(statement, column));
  }
  if (result != SQLITE_DONE)
    return getError();
  return rows;
}

absl::Status Database::execute(const std::string &sql, const Row &parameters) {
  return query(sql, parameters).status();
}

absl::StatusOr<std::string> Database::getPragma(const std::string &name) {
  GPUFUSE_ASSIGN_OR_RETURN(std::vector<Row> rows, query("PRAGMA " + name));
  return rows.empty() ? "" : rows[0][0];
}

absl::Status Database::transact(Access access,
                                const std::function<absl::Status()> &body) {
  // A writer takes its lock at once: upgrading one can fail without waiting.
  GPUFUSE_RETURN_IF_ERROR(
      execute(access == Access::Write ? "BEGIN IMMEDIATE" : "BEGIN"));
  absl::Status status = body();
  if (status.ok())
    status = execute("COMMIT");
  if (!status.ok())
    execute("ROLLBACK").IgnoreError();
  return status;
}

absl::Status Database::reportForeign() const {
  return absl::InvalidArgumentError(absl::StrCat(
      "'", path, "' is not a gpufuse tuning cache; it was left as it is"));
}

absl::Status Database::reportDamage(const std::string &detail) const {
  return absl::DataLossError(absl::StrCat("the tuning cache '", path,
                                          "' is damaged (", detail,
                                          "); it was left as it is"));
}

absl::Status Database::getError() const {
  std::string message = sqlite3_errmsg(connection);
  switch (sqlite3_errcode(connection)) {
  case SQLITE_NOTADB:
    return reportForeign();
  // The statements are fixed, so a plain error means that a table is missing.
  case SQLITE_ERROR:
  case SQLITE_CORRUPT:
    return reportDamage(message);
  case SQLITE_READONLY:
    return absl::PermissionDeniedError(
        absl::StrCat("the tuning cache '", path, "' is read-only"));
  case SQLITE_CANTOPEN:
    if (int error = sqlite3_system_errno(connection))
      message = std::strerror(error);
    return absl::NotFoundError(
        absl::StrCat("cannot open the tuning cache '", path, "': ", message));
  default:
    return absl::UnavailableError(
        absl::StrCat("cannot use the tuning cache '", path, "': ", message));
  }
}

} // namespace gpufuse
