//===- TuningCacheTest.cpp ------------------------------------------------===//

#include "gpufuse/TuningCache/TuningCache.h"

#include <gtest/gtest.h>
#include <sqlite3.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <filesystem>
#include <fstream>
#include <sstream>

namespace gpufuse {
namespace {

using Mode = TuningCache::Mode;

CacheEntry makeEntry(const std::string &sizes,
                     Provenance source = Provenance::Measured,
                     double timeUs = 10) {
  return {.key = {"kernel", "abc", "f16", "def", sizes, "default", "h100", "1"},
          .choice = "tile=128x128x64",
          .source = source,
          .timer = source == Provenance::Modelled ? "model" : "cupti",
          .trials = 12,
          .before = {12.5, 1e12, 0.5},
          .after = {timeUs, 1.25e12, std::nullopt}};
}

class TuningCacheTest : public testing::Test {
protected:
  void SetUp() override {
    folder = testing::TempDir() + "gpufuse-cache-XXXXXX";
    ASSERT_NE(mkdtemp(folder.data()), nullptr);
    path = folder + "/cache.db";
  }
  void TearDown() override { std::filesystem::remove_all(folder); }

  TuningCache open(Mode mode = Mode::ReadWrite) {
    return TuningCache::open(path, mode).value();
  }
  int store(const CacheEntry &entry) {
    return open().store({&entry, 1}).value();
  }
  std::string read() {
    std::ostringstream bytes;
    bytes << std::ifstream(path).rdbuf();
    return bytes.str();
  }
  void overwrite(const std::string &bytes) { std::ofstream(path) << bytes; }
  void runSql(const char *sql) {
    sqlite3 *connection = nullptr;
    sqlite3_open(path.c_str(), &connection);
    EXPECT_EQ(sqlite3_exec(connection, sql, nullptr, nullptr, nullptr), 0);
    sqlite3_close(connection);
  }
  void expectRefused(const std::string &words) {
    std::string before = read();
    for (Mode mode : {Mode::ReadOnly, Mode::ReadWrite}) {
      std::string message(TuningCache::open(path, mode).status().message());
      EXPECT_NE(message.find(words), std::string::npos) << message;
      EXPECT_NE(message.find(path), std::string::npos) << message;
    }
    EXPECT_EQ(read(), before);
  }

  std::string folder;
  std::string path;
};

TEST_F(TuningCacheTest, FindsWhatWasStored) {
  CacheEntry entry = makeEntry("512x128x8");
  EXPECT_EQ(store(entry), 1);
  EXPECT_EQ(open(Mode::ReadOnly).lookup(entry.key)->entry, entry);
}

TEST_F(TuningCacheTest, AMissNamesThePartThatChanged) {
  CacheEntry entry = makeEntry("512x128x8");
  store(entry);
  auto getCause = [&](std::string CacheKey::*member, const char *value) {
    CacheKey key = entry.key;
    key.*member = value;
    CacheLookup lookup = open().lookup(key).value();
    EXPECT_FALSE(lookup.entry);
    return lookup.missCause;
  };
  EXPECT_EQ(getCause(&CacheKey::sizes, "512x128x7"),
            "it was tuned for sizes '512x128x8', not '512x128x7'");
  EXPECT_EQ(getCause(&CacheKey::layout, "x"),
            "it was tuned for other strides, alignment or constants");
  EXPECT_EQ(getCause(&CacheKey::numerics, "tf32"),
            "it was tuned for numerics 'default', not 'tf32'");
  EXPECT_EQ(getCause(&CacheKey::gpu, "a100"),
            "it was tuned for gpu 'h100', not 'a100'");
  EXPECT_EQ(getCause(&CacheKey::structure, "x"),
            "no kernel of this structure was tuned");

  CacheKey newer = entry.key;
  newer.generator = "2";
  EXPECT_EQ(open().lookup(newer).value().entry, entry);
}

TEST_F(TuningCacheTest, MeasuredOutranksModelledWhateverTheTime) {
  EXPECT_EQ(store(makeEntry("a", Provenance::Simulated, 0.1)), 1);
  EXPECT_EQ(store(makeEntry("a", Provenance::Modelled, 1)), 1);
  EXPECT_EQ(store(makeEntry("a", Provenance::Measured, 50)), 1);
  EXPECT_EQ(store(makeEntry("a", Provenance::Modelled, 1)), 0);
  EXPECT_EQ(store(makeEntry("a", Provenance::Measured, 51)), 0);
  EXPECT_EQ(store(makeEntry("a", Provenance::Measured, 49)), 1);
}

TEST_F(TuningCacheTest, TiesDoNotDependOnOrder) {
  CacheEntry first = makeEntry("a");
  CacheEntry second = first;
  second.choice = "tile=64x64x64";
  EXPECT_NE(outranks(first, second), outranks(second, first));
  EXPECT_FALSE(outranks(first, first));
}

TEST_F(TuningCacheTest, ExportIsStableAndImportsBack) {
  std::vector entries = {makeEntry("a", Provenance::Modelled, 1.0 / 3),
                         makeEntry("b")};
  std::string text = exportEntries(entries);
  EXPECT_EQ(exportEntries({entries[1], entries[0]}), text);
  EXPECT_EQ(importEntries(text).value(), entries);

  EXPECT_FALSE(importEntries(text.substr(0, text.size() / 2)).ok());
  EXPECT_FALSE(importEntries("[]").ok());
  text.replace(text.find("\"version\": 1"), 12, "\"version\": 2");
  EXPECT_EQ(
      importEntries(text).status().message(),
      "the export has format version 2, and this gpufuse reads version 1");
}

TEST_F(TuningCacheTest, PruneDropsEntriesAndTrials) {
  store(makeEntry("a", Provenance::Modelled));
  store(makeEntry("b"));
  TuningCache cache = open();
  StoredTrial trial{makeEntry("b").key, "tile=64x64x64", Provenance::Measured,
                    "1"};
  ASSERT_TRUE(cache.addTrials({&trial, 1}).ok());
  EXPECT_EQ(cache.getTrials().value(), std::vector{trial});

  auto isModelled = [](auto &entry) {
    return entry.source == Provenance::Modelled;
  };
  EXPECT_EQ(cache.prune(isModelled).value(), 1);
  EXPECT_EQ(cache.getEntries().value(), std::vector{makeEntry("b")});
  EXPECT_TRUE(cache.getTrials()->empty());
}

TEST_F(TuningCacheTest, ReadingNeverWrites) {
  EXPECT_FALSE(TuningCache::open(path, Mode::ReadOnly).ok());
  EXPECT_FALSE(std::filesystem::exists(path));

  CacheEntry entry = makeEntry("a");
  overwrite("");
  EXPECT_FALSE(open(Mode::ReadOnly).lookup(entry.key)->entry);
  EXPECT_EQ(read(), "");

  store(entry);
  std::string before = read();
  std::filesystem::permissions(path, std::filesystem::perms::owner_read);
  EXPECT_TRUE(open(Mode::ReadOnly).lookup(entry.key)->entry);
  EXPECT_TRUE(absl::IsPermissionDenied(open(Mode::ReadOnly).replace(entry)));
  EXPECT_EQ(read(), before);
}

TEST_F(TuningCacheTest, RefusesForeignFiles) {
  for (const std::string &bytes : {std::string("x"), std::string(5000, 'x')}) {
    overwrite(bytes);
    expectRefused("is not a gpufuse tuning cache");
  }
  overwrite("");
  runSql("CREATE TABLE bookmarks (title TEXT)");
  expectRefused("is not a gpufuse tuning cache");
}

TEST_F(TuningCacheTest, RefusesANewerFormat) {
  store(makeEntry("a"));
  runSql("PRAGMA user_version = 2");
  expectRefused("has format version 2");
}

TEST_F(TuningCacheTest, RefusesDamage) {
  store(makeEntry("a"));
  std::string bytes = read();
  overwrite(bytes.substr(0, bytes.size() / 2));
  expectRefused("is damaged");
  // SQLite itself cannot see this one.
  bytes[bytes.find("128x128")] = '2';
  overwrite(bytes);
  expectRefused("is damaged (a row fails its checksum)");
}

/// Stores `count` entries, one commit each, and exits.
[[noreturn]] void runWriter(const std::string &path, int writer, int count) {
  absl::StatusOr<TuningCache> cache = TuningCache::open(path, Mode::ReadWrite);
  for (int i = 0; i < count; ++i) {
    CacheEntry entry = makeEntry(std::to_string(writer * 100 + i));
    if (!cache.ok() || !cache->store({&entry, 1}).ok())
      _exit(1);
  }
  _exit(0);
}

/// Finishes one entry, then is killed inside a transaction so large that part
/// of it has reached the file.
[[noreturn]] void runDoomedWriter(const std::string &path) {
  absl::StatusOr<TuningCache> cache = TuningCache::open(path, Mode::ReadWrite);
  if (!cache.ok() || !cache->replace(makeEntry("finished")).ok())
    _exit(1);
  sqlite3 *connection = nullptr;
  sqlite3_open(path.c_str(), &connection);
  sqlite3_busy_timeout(connection, 60'000);
  if (sqlite3_exec(connection,
                   "PRAGMA cache_size = 1; BEGIN EXCLUSIVE;"
                   "UPDATE entries SET body = hex(zeroblob(100000))",
                   nullptr, nullptr, nullptr) ||
      !std::filesystem::exists(path + "-journal"))
    _exit(1);
  raise(SIGKILL);
  _exit(1);
}

TEST_F(TuningCacheTest, EightWritersWithOneKilledLoseNoFinishedEntry) {
  constexpr int kWriters = 8;
  constexpr int kEntriesEach = 10;
  std::vector<pid_t> writers;
  for (int writer = 0; writer < kWriters; ++writer) {
    writers.push_back(fork());
    if (writers.back() == 0 && writer == 0)
      runDoomedWriter(path);
    if (writers.back() == 0)
      runWriter(path, writer, kEntriesEach);
  }
  for (pid_t writer : writers) {
    int status = 0;
    waitpid(writer, &status, 0);
    if (writer == writers[0])
      EXPECT_TRUE(WIFSIGNALED(status));
    else
      EXPECT_EQ(status, 0);
  }
  TuningCache cache = open(Mode::ReadOnly);
  EXPECT_EQ(cache.getEntries()->size(), (kWriters - 1) * kEntriesEach + 1u);
  EXPECT_TRUE(cache.lookup(makeEntry("finished").key)->entry);
}

} // namespace
} // namespace gpufuse
