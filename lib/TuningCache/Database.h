//===- Database.h - A connection to an SQLite file --------------*- C++ -*-===//

#ifndef GPUFUSE_LIB_TUNINGCACHE_DATABASE_H
#define GPUFUSE_LIB_TUNINGCACHE_DATABASE_H

#include "absl/status/statusor.h"

#include <functional>
#include <memory>
#include <string>
#include <vector>

struct sqlite3;

namespace gpufuse {

/// Every value travels as text. Every error names the file.
class Database {
public:
  using Row = std::vector<std::string>;

  static absl::StatusOr<std::unique_ptr<Database>> open(const std::string &path,
                                                        bool writable);
  Database(const Database &) = delete;
  Database &operator=(const Database &) = delete;
  ~Database();

  const std::string &getPath() const { return path; }

  absl::StatusOr<std::vector<Row>> query(const std::string &sql,
                                         const Row &parameters = {});
  absl::Status execute(const std::string &sql, const Row &parameters = {});
  absl::StatusOr<std::string> getPragma(const std::string &name);

  enum class Access { Read, Write };
  /// Runs `body` as one transaction, which is undone if `body` fails.
  absl::Status transact(Access access,
                        const std::function<absl::Status()> &body);

  absl::Status reportForeign() const;
  absl::Status reportDamage(const std::string &detail) const;

private:
  explicit Database(std::string path) : path(std::move(path)) {}

  absl::Status getError() const;

  std::string path;
  sqlite3 *connection = nullptr;
};

} // namespace gpufuse

#endif // GPUFUSE_LIB_TUNINGCACHE_DATABASE_H
