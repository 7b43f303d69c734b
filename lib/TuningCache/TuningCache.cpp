//===- TuningCache.cpp - Tuned plans and configurations on disk -----------===//
//
// A row is one JSON document and its checksum, since SQLite checks the shape of
// its trees and not their contents. The file uses a rollback journal: with a
// write-ahead log it would be three files, and unreadable on a read-only mount.
//
//===----------------------------------------------------------------------===//

#include "gpufuse/TuningCache/TuningCache.h"

#include "Database.h"
#include "Json.h"

#include "gpufuse/Support/Status.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

#include <algorithm>
#include <filesystem>

namespace gpufuse {
namespace {

/// "GPFC", in the header of the file.
constexpr const char *kApplicationId = "1196443203";

/// Returns whether the file is still empty, or why it cannot be used.
absl::StatusOr<bool> inspect(Database &database) {
  GPUFUSE_ASSIGN_OR_RETURN(std::string id,
                           database.getPragma("application_id"));
  if (id != kApplicationId) {
    std::error_code error;
    if (std::filesystem::is_regular_file(database.getPath(), error) &&
        std::filesystem::file_size(database.getPath(), error) == 0)
      return true;
    return database.reportForeign();
  }
  GPUFUSE_ASSIGN_OR_RETURN(std::string version,
                           database.getPragma("user_version"));
  if (version != std::to_string(TuningCache::kFormatVersion))
    return absl::FailedPreconditionError(absl::StrCat(
        "the tuning cache '", database.getPath(), "' has format version ",
        version, ", and this gpufuse reads version ",
        TuningCache::kFormatVersion, "; it was left as it is"));
  GPUFUSE_ASSIGN_OR_RETURN(std::string verdict,
                           database.getPragma("quick_check(1)"));
  if (verdict != "ok")
    return database.reportDamage(verdict.substr(verdict.rfind('\n') + 1));
  return false;
}

absl::Status createTables(Database &database) {
  // Another process may have got here first.
  GPUFUSE_ASSIGN_OR_RETURN(bool isEmpty, inspect(database));
  if (!isEmpty)
    return absl::OkStatus();
  const std::string statements[] = {
      absl::StrCat("PRAGMA application_id = ", kApplicationId),
      absl::StrCat("PRAGMA user_version = ", TuningCache::kFormatVersion),
      R"(CREATE TABLE entries (id TEXT PRIMARY KEY, structure TEXT NOT NULL,
           body TEXT NOT NULL, checksum TEXT NOT NULL) WITHOUT ROWID)",
      "CREATE INDEX entries_by_structure ON entries (structure)",
      R"(CREATE TABLE trials (id TEXT PRIMARY KEY, body TEXT NOT NULL,
           checksum TEXT NOT NULL) WITHOUT ROWID)"};
  for (const std::string &statement : statements)
    GPUFUSE_RETURN_IF_ERROR(database.execute(statement));
  return absl::OkStatus();
}

/// `database` is null for an empty file.
template <typename T>
absl::StatusOr<std::vector<T>>
select(Database *database, absl::StatusOr<T> (*decode)(std::string_view),
       const std::string &from, const Database::Row &parameters = {}) {
  std::vector<T> values;
  if (!database)
    return values;
  GPUFUSE_ASSIGN_OR_RETURN(
      std::vector<Database::Row> rows,
      database->query("SELECT body, checksum FROM " + from, parameters));
  for (const Database::Row &row : rows) {
    absl::StatusOr<T> value = decode(row[0]);
    if (getDigest(row[0]) != row[1] || !value.ok())
      return database->reportDamage("a row fails its checksum");
    values.push_back(*std::move(value));
  }
  return values;
}

absl::Status write(Database *database,
                   const std::function<absl::Status()> &body) {
  if (!database)
    return absl::PermissionDeniedError("the tuning cache is read-only");
  return database->transact(Database::Access::Write, body);
}

absl::Status insert(Database &database, const CacheEntry &entry) {
  std::string body = encodeEntry(entry);
  // A row that cannot be read back would spoil the whole file.
  GPUFUSE_RETURN_IF_ERROR(decodeEntry(body).status());
  return database.execute(
      "INSERT OR REPLACE INTO entries VALUES (?, ?, ?, ?)",
      {getDigest(entry.key), entry.key.structure, body, getDigest(body)});
}

std::vector<std::string> listDifferences(const CacheKey &stored,
                                         const CacheKey &wanted) {
  std::vector<std::string> differences;
  for (const auto &[name, member] : kCacheKeyFields) {
    // Layouts are digests, and follow the sizes.
    if (stored.*member == wanted.*member || member == &CacheKey::generator ||
        (member == &CacheKey::layout && stored.sizes != wanted.sizes))
      continue;
    differences.push_back(member == &CacheKey::layout
                              ? "other strides, alignment or constants"
                              : absl::StrCat(name, " '", stored.*member,
                                             "', not '", wanted.*member, "'"));
  }
  return differences;
}

} // namespace

TuningCache::TuningCache(std::unique_ptr<Database> database)
    : database(std::move(database)) {}
TuningCache::TuningCache(TuningCache &&) noexcept = default;
TuningCache &TuningCache::operator=(TuningCache &&) noexcept = default;
TuningCache::~TuningCache() = default;

absl::StatusOr<TuningCache> TuningCache::open(const std::string &path,
                                              Mode mode) {
  bool writable = mode == Mode::ReadWrite;
  GPUFUSE_ASSIGN_OR_RETURN(auto database, Database::open(path, writable));
  bool isEmpty = false;
  GPUFUSE_RETURN_IF_ERROR(database->transact(Database::Access::Read, [&] {
    GPUFUSE_ASSIGN_OR_RETURN(isEmpty, inspect(*database));
    return absl::OkStatus();
  }));
  if (isEmpty && !writable)
    return TuningCache(nullptr);
  if (isEmpty)
    GPUFUSE_RETURN_IF_ERROR(
        write(database.get(), [&] { return createTables(*database); }));

  // Find damage now, before anything is written or half of it is used.
  TuningCache cache(std::move(database));
  GPUFUSE_RETURN_IF_ERROR(cache.getEntries().status());
  if (writable)
    GPUFUSE_RETURN_IF_ERROR(cache.getTrials().status());
  return cache;
}

const std::string &TuningCache::getPath() const { return database->getPath(); }

absl::StatusOr<std::optional<CacheEntry>>
TuningCache::find(const CacheKey &key) const {
  GPUFUSE_ASSIGN_OR_RETURN(std::vector<CacheEntry> entries,
                           select(database.get(), decodeEntry,
                                  "entries WHERE id = ?", {getDigest(key)}));
  if (entries.empty() || entries[0].key != key)
    return std::nullopt;
  return std::move(entries[0]);
}

absl::StatusOr<CacheLookup> TuningCache::lookup(
    const CacheKey &key,
    const std::function<bool(const CacheEntry &)> &isLegal) const {
  GPUFUSE_ASSIGN_OR_RETURN(std::vector<CacheEntry> relatives,
                           select(database.get(), decodeEntry,
                                  "entries WHERE structure = ? ORDER BY id",
                                  {key.structure}));
  if (relatives.empty())
    return CacheLookup{.missCause = absl::StrCat(
                           "no ", key.kind, " of this structure was tuned")};
  std::vector<CacheEntry> versions;
  for (const CacheEntry &relative : relatives)
    if (listDifferences(relative.key, key).empty())
      versions.push_back(relative);
  // Versions are numbers, so a longer one is later.
  auto getRank = [&](const CacheEntry &entry) {
    return std::tuple(!isLegal || isLegal(entry), entry.source,
                      entry.key == key, entry.key.generator.size(),
                      entry.key.generator);
  };
  if (!versions.empty())
    return CacheLookup{.entry = std::ranges::max(versions, {}, getRank)};

  auto nearest =
      std::ranges::min_element(relatives, {}, [&](const CacheEntry &relative) {
        return std::pair(listDifferences(relative.key, key).size(),
                         relative.key.sizes != key.sizes);
      });
  return CacheLookup{
      .missCause = "it was tuned for " +
                   absl::StrJoin(listDifferences(nearest->key, key), "; ")};
}

absl::StatusOr<std::vector<CacheEntry>> TuningCache::getEntries() const {
  GPUFUSE_ASSIGN_OR_RETURN(std::vector<CacheEntry> entries,
                           select(database.get(), decodeEntry, "entries"));
  std::ranges::sort(entries, {}, &CacheEntry::key);
  return entries;
}

absl::StatusOr<std::vector<StoredTrial>> TuningCache::getTrials() const {
  return select(database.get(), decodeTrial, "trials ORDER BY id");
}

absl::StatusOr<int> TuningCache::store(std::span<const CacheEntry> entries) {
  int stored = 0;
  GPUFUSE_RETURN_IF_ERROR(write(database.get(), [&] {
    for (const CacheEntry &entry : entries) {
      GPUFUSE_ASSIGN_OR_RETURN(std::optional<CacheEntry> old, find(entry.key));
      if (old && !outranks(entry, *old))
        continue;
      GPUFUSE_RETURN_IF_ERROR(insert(*database, entry));
      ++stored;
    }
    return absl::OkStatus();
  }));
  return stored;
}

absl::Status TuningCache::replace(const CacheEntry &entry) {
  return write(database.get(), [&] { return insert(*database, entry); });
}

absl::Status TuningCache::addTrials(std::span<const StoredTrial> trials) {
  return write(database.get(), [&] {
    for (const StoredTrial &trial : trials) {
      std::string id = absl::StrCat(getDigest(trial.key), " ", trial.choice,
                                    " ", std::string(getName(trial.source)));
      std::string body = encodeTrial(trial);
      GPUFUSE_RETURN_IF_ERROR(
          database->execute("INSERT OR REPLACE INTO trials VALUES (?, ?, ?)",
                            {id, body, getDigest(body)}));
    }
    return absl::OkStatus();
  });
}

absl::StatusOr<int>
TuningCache::prune(const std::function<bool(const CacheEntry &)> &isUnwanted) {
  int removed = 0;
  GPUFUSE_RETURN_IF_ERROR(write(database.get(), [&] {
    GPUFUSE_ASSIGN_OR_RETURN(std::vector<CacheEntry> entries, getEntries());
    for (const CacheEntry &entry : entries) {
      if (!isUnwanted(entry))
        continue;
      GPUFUSE_RETURN_IF_ERROR(database->execute(
          "DELETE FROM entries WHERE id = ?", {getDigest(entry.key)}));
      ++removed;
    }
    return database->execute("DELETE FROM trials");
  }));
  GPUFUSE_RETURN_IF_ERROR(database->execute("VACUUM"));
  return removed;
}

} // namespace gpufuse
