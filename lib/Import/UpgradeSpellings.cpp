//===- UpgradeSpellings.cpp - Older linalg, respelled for MLIR 22 ---------===//
//
// These spellings no longer parse, so they have to be fixed as text:
//
//     arith.maxf, arith.minf             arith.maximumf, arith.minimumf
//     linalg.matmul_transpose_b          linalg.matmul indexing_maps = [...]
//     tensor.expand_shape %x [[0, 1]]    the same, then output_shape [...]
//
// Text that is malformed in any other way is left for the parser to report.
//
//===----------------------------------------------------------------------===//

#include "Text.h"
#include "TextScanner.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;

namespace gpufuse {
namespace {

std::string spellMatmul(bool isBatched, StringRef lhs, StringRef rhs) {
  return llvm::formatv("linalg.{0}matmul indexing_maps = ["
                       "affine_map<({1}m, n, k) -> ({1}{2})>, "
                       "affine_map<({1}m, n, k) -> ({1}{3})>, "
                       "affine_map<({1}m, n, k) -> ({1}m, n)>]",
                       isBatched ? "batch_" : "", isBatched ? "b, " : "", lhs,
                       rhs);
}

/// The extents in "<2x?x8xf32>".
SmallVector<StringRef> splitShape(StringRef type) {
  SmallVector<StringRef> extents;
  for (StringRef part : llvm::split(type.drop_front(), 'x')) {
    if (part = part.trim();
        part != "?" && (part.empty() || !llvm::all_of(part, llvm::isDigit)))
      break;
    extents.push_back(part);
  }
  return extents;
}

class SpellingUpgrader {
public:
  explicit SpellingUpgrader(StringRef text) : text(text), scanner(text) {}

  std::optional<std::string> run() {
    for (StringRef name; !(name = scanner.nextOpName()).empty();) {
      if (name == "arith.maxf")
        replace(name, "arith.maximumf");
      else if (name == "arith.minf")
        replace(name, "arith.minimumf");
      else if (name == "tensor.expand_shape")
        addOutputShape(name);
      else if (name.starts_with("linalg."))
        upgradeMatmul(name);
    }
    if (copied == 0)
      return std::nullopt;
    return std::move(output.append(text.substr(copied)));
  }

private:
  /// Replacements come in the order of the text.
  void replace(StringRef old, StringRef replacement) {
    output.append(text.slice(copied, old.begin() - text.begin()));
    output.append(replacement);
    copied = old.end() - text.begin();
  }

  void upgradeMatmul(StringRef name) {
    StringRef rest = name.split('.').second;
    bool isBatched = rest.consume_front("batch_");
    if (rest == "matmul_transpose_a")
      replace(name, spellMatmul(isBatched, "k, m", "k, n"));
    else if (rest == "matmul_transpose_b")
      replace(name, spellMatmul(isBatched, "m, k", "n, k"));
  }

  void addOutputShape(StringRef name) {
    TextScanner ahead = scanner;
    StringRef source = ahead.next(), groups = ahead.nextGroup();
    if (ahead.peek() == "{")
      ahead.nextGroup();
    if (!ahead.consume(":") || !ahead.consume("tensor"))
      return;
    StringRef sourceType = ahead.nextGroup();
    if (!ahead.consume("into") || !ahead.consume("tensor"))
      return;
    SmallVector<StringRef> extents = splitShape(ahead.nextGroup());
    SmallVector<std::string> shape(extents.begin(), extents.end());
    if (llvm::is_contained(extents, "?")) {
      // The ops that compute the extents go before `%result =`.
      size_t start = text.take_front(name.begin() - text.begin()).rfind('%');
      if (start == StringRef::npos || start < copied)
        return;
      replace(text.substr(start, 0),
              computeDynamicExtents(source, sourceType, groups, shape));
    }
    replace(groups.take_back(0),
            " output_shape [" + llvm::join(shape, ", ") + "]");
  }

  /// The old op allowed one dynamic extent in a group: the source's extent over
  /// the product of the others. Replaces each "?" in `shape` with the name of a
  /// value, and returns the ops that define them.
  std::string computeDynamicExtents(StringRef source, StringRef sourceType,
                                    StringRef groups,
                                    MutableArrayRef<std::string> shape) {
    std::string ops;
    TextScanner list(groups);
    list.consume("[");
    for (int sourceDim = 0; list.consume("["); ++sourceDim, list.consume(",")) {
      uint64_t others = 1, extent = 0;
      std::string *dynamic = nullptr;
      for (size_t dim; !list.next().getAsInteger(10, dim) && dim < shape.size();
           list.consume(",")) {
        if (StringRef(shape[dim]).getAsInteger(10, extent))
          dynamic = &shape[dim];
        else
          others *= extent;
      }
      if (!dynamic)
        continue;
      *dynamic = "%gpufuse.extent" + std::to_string(numExtents++);
      ops += llvm::formatv("{0}.dim = arith.constant {1} : index "
                           "{0}.all = tensor.dim {2}, {0}.dim : tensor{3} "
                           "{0}.rest = arith.constant {4} : index "
                           "{0} = arith.divui {0}.all, {0}.rest : index ",
                           *dynamic, sourceDim, source, sourceType, others);
    }
    return ops;
  }

  StringRef text;
  TextScanner scanner;
  std::string output;
  /// How much of `text` has gone into `output`.
  size_t copied = 0;
  int numExtents = 0;
};

} // namespace

std::optional<std::string> upgradeSpellings(StringRef text) {
  return SpellingUpgrader(text).run();
}

} // namespace gpufuse
