//===- Text.h - What happens to an input before it is parsed ----*- C++ -*-===//

#ifndef GPUFUSE_LIB_IMPORT_TEXT_H
#define GPUFUSE_LIB_IMPORT_TEXT_H

#include "mlir/IR/Location.h"
#include "llvm/Support/MemoryBuffer.h"

namespace gpufuse {

enum class SourceKind { Upstream, StableHlo };

/// Says which parser `text` needs. Refuses what neither can read, where MLIR's
/// own error would not name the cause, and what would overflow their stack.
mlir::FailureOr<SourceKind> classifyText(llvm::MemoryBufferRef text,
                                         mlir::MLIRContext &context);

/// `text` with linalg of MLIR 17 to 21 respelled, or nothing if it has none.
/// Every op stays on its line.
std::optional<std::string> upgradeSpellings(llvm::StringRef text);

/// Has JAX lower text or bytecode to linalg, in a child process. The ops carry
/// their locations in `source`. Null on failure.
std::unique_ptr<llvm::MemoryBuffer> lowerStableHlo(llvm::MemoryBufferRef source,
                                                   mlir::MLIRContext &context);

/// The location of a whole file.
inline mlir::Location getFileLoc(llvm::StringRef name,
                                 mlir::MLIRContext &context) {
  return mlir::FileLineColLoc::get(&context, name, /*line=*/1, /*column=*/1);
}

} // namespace gpufuse

#endif // GPUFUSE_LIB_IMPORT_TEXT_H
