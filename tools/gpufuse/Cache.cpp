//===- Cache.cpp - gpufuse cache ------------------------------------------===//

#include "Command.h"

#include "gpufuse/Support/Files.h"
#include "gpufuse/Support/Status.h"
#include "gpufuse/Support/Text.h"
#include "gpufuse/Tuner/TuneOutput.h"

#include <filesystem>

using namespace gpufuse;

static constexpr const char *kUsage =
    "\n  gpufuse cache list CACHE [--json]"
    "\n  gpufuse cache merge CACHE OTHER..."
    "\n  gpufuse cache export CACHE [-o FILE.json]"
    "\n  gpufuse cache import CACHE FILE.json..."
    "\n  gpufuse cache prune CACHE [--modelled] [--gpu NAME]";

namespace {

using Mode = TuningCache::Mode;
using Paths = llvm::ArrayRef<std::string>;

struct CacheCommand : Command {
  CacheCommand()
      : Command("cache", "List, merge, export, import or prune tuning caches") {
  }
  absl::Status run() override;

  absl::Status show(const std::string &path, bool asJson) const;
  absl::Status prune(const std::string &path) const;

  using Text = cl::opt<std::string>;
  cl::list<std::string> words{
      cl::Positional, cl::sub(*this),
      cl::desc("list|merge|export|import|prune <cache> [<input>...]")};
  Text cachePath{"cache", cl::value_desc("file"), cl::sub(*this),
                 cl::desc("The cache, if it is not the first file")};
  Text output{
      "o", cl::value_desc("file"), cl::sub(*this),
      cl::desc("What to write: JSON, or the cache of merge and import")};
  cl::opt<bool> json{"json", cl::desc("List as export does"), cl::sub(*this)};
  cl::opt<bool> dropsModelled{"modelled", cl::sub(*this),
                              cl::desc("Prune entries that were not measured")};
  cl::list<std::string> keptGpus{"gpu", cl::value_desc("name,..."),
                                 cl::CommaSeparated, cl::sub(*this),
                                 cl::desc("Prune entries for other cards")};
} command;

struct Contents {
  std::vector<CacheEntry> entries;
  std::vector<StoredTrial> trials;
};

} // namespace

static absl::StatusOr<Contents> readCache(const std::string &path) {
  GPUFUSE_ASSIGN_OR_RETURN(TuningCache cache,
                           TuningCache::open(path, Mode::ReadOnly));
  Contents contents;
  GPUFUSE_ASSIGN_OR_RETURN(contents.entries, cache.getEntries());
  GPUFUSE_ASSIGN_OR_RETURN(contents.trials, cache.getTrials());
  return contents;
}

static absl::StatusOr<Contents> readExport(const std::string &path) {
  GPUFUSE_ASSIGN_OR_RETURN(std::string text, readFile(path));
  absl::StatusOr<std::vector<CacheEntry>> entries = importEntries(text);
  GPUFUSE_RETURN_IF_ERROR(addContext(entries.status(), path));
  return Contents{*std::move(entries)};
}

/// Reads every input first, so that a bad one leaves the cache as it was.
static absl::Status
addTo(const std::string &path, Paths inputs,
      absl::StatusOr<Contents> (*read)(const std::string &)) {
  Contents all;
  for (const std::string &input : inputs) {
    GPUFUSE_ASSIGN_OR_RETURN(Contents contents, read(input));
    llvm::append_range(all.entries, contents.entries);
    llvm::append_range(all.trials, contents.trials);
  }
  GPUFUSE_ASSIGN_OR_RETURN(TuningCache cache,
                           TuningCache::open(path, Mode::ReadWrite));
  GPUFUSE_ASSIGN_OR_RETURN(int stored, cache.store(all.entries));
  GPUFUSE_RETURN_IF_ERROR(cache.addTrials(all.trials));
  return print("stored " + std::to_string(stored) + " of " +
               formatCount(all.entries.size(), "entry", "entries") + "\n");
}

absl::Status CacheCommand::show(const std::string &path, bool asJson) const {
  std::error_code ignored;
  if (std::filesystem::equivalent(path, output.getValue(), ignored))
    return absl::InvalidArgumentError("-o names the cache itself");
  GPUFUSE_ASSIGN_OR_RETURN(Contents contents, readCache(path));
  TuneReport listing;
  for (const CacheEntry &entry : contents.entries)
    listing.results.push_back({getDigest(entry.key), entry});
  return writeFileAtomically(output.empty() ? "-" : output.getValue(),
                             asJson ? exportEntries(contents.entries)
                                    : renderTable(listing));
}

absl::Status CacheCommand::prune(const std::string &path) const {
  // A misspelt card would otherwise cost every entry.
  for (const std::string &name : keptGpus)
    GPUFUSE_RETURN_IF_ERROR(findGpu(name).status());
  GPUFUSE_RETURN_IF_ERROR(TuningCache::open(path, Mode::ReadOnly).status());
  GPUFUSE_ASSIGN_OR_RETURN(TuningCache cache,
                           TuningCache::open(path, Mode::ReadWrite));
  Provenance least =
      dropsModelled ? Provenance::Measured : Provenance::Modelled;
  auto isUnwanted = [&](const CacheEntry &entry) {
    CacheKey current = entry.key;
    current.generator = kGeneratorVersion;
    absl::StatusOr<CacheLookup> taken = cache.lookup(current);
    bool isReplaced =
        taken.ok() && taken->entry && taken->entry->key != entry.key;
    return (entry.key.generator != kGeneratorVersion && isReplaced) ||
           entry.source < least ||
           (!keptGpus.empty() && !llvm::is_contained(keptGpus, entry.key.gpu));
  };
  GPUFUSE_ASSIGN_OR_RETURN(int removed, cache.prune(isUnwanted));
  return print("removed " + formatCount(removed, "entry", "entries") + "\n");
}

absl::Status CacheCommand::run() {
  std::string action = words.empty() ? "" : words.front();
  Paths inputs = Paths(words).drop_front(words.empty() ? 0 : 1);
  bool takesInputs = action == "merge" || action == "import";
  std::string path = takesInputs && cachePath.empty() ? output : cachePath;
  if (path.empty() && !inputs.empty())
    path = inputs.consume_front();

  if (!path.empty() && inputs.empty() != takesInputs) {
    if (takesInputs)
      return addTo(path, inputs, action == "merge" ? readCache : readExport);
    if (action == "list" || action == "export")
      return show(path, json || action == "export");
    if (action == "prune")
      return prune(path);
  }
  return absl::InvalidArgumentError(std::string("expected one of") + kUsage);
}
