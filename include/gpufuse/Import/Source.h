//===- Source.h - From a file to a module and its entry ---------*- C++ -*-===//
//
// A compiler driver calls these in order:
//
//     registerInputDialects(registry);
//     module = parseSource(path, sources, context);
//     entry = selectEntry(*module, name);    // What the reference evaluates.
//     importModule(*module);                 // Import.h
//     checkRunnable(entry);                  // Import.h
//
// Each reports its errors as diagnostics of the context.
//
//===----------------------------------------------------------------------===//

#ifndef GPUFUSE_IMPORT_SOURCE_H
#define GPUFUSE_IMPORT_SOURCE_H

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/OwningOpRef.h"

#include <memory>

namespace llvm {
class MemoryBuffer;
class SourceMgr;
} // namespace llvm

namespace gpufuse {

/// Adds every dialect that an input may use, the gpufuse dialect included.
void registerInputDialects(mlir::DialectRegistry &registry);

/// Reads a file, or standard input if `path` is "-". Null on failure.
std::unique_ptr<llvm::MemoryBuffer> readSource(llvm::StringRef path,
                                               mlir::MLIRContext &context);

/// Names the Python whose JAX lowers StableHLO, unless $GPUFUSE_PYTHON does.
void setPython(llvm::StringRef path);

/// Turns an export into something that MLIR's parser accepts: it drops a byte
/// order mark, respells older linalg in place and has JAX lower StableHLO.
/// Null on failure.
std::unique_ptr<llvm::MemoryBuffer>
prepareSource(std::unique_ptr<llvm::MemoryBuffer> source,
              mlir::MLIRContext &context);

/// Prepares, parses and verifies text or bytecode, and checks the limits.
/// `sources` starts empty and receives the text, for diagnostics to quote. Null
/// on failure.
mlir::OwningOpRef<mlir::ModuleOp>
parseSource(std::unique_ptr<llvm::MemoryBuffer> source,
            llvm::SourceMgr &sources, mlir::MLIRContext &context);
mlir::OwningOpRef<mlir::ModuleOp> parseSource(llvm::StringRef path,
                                              llvm::SourceMgr &sources,
                                              mlir::MLIRContext &context);

/// Finds the function called `name`, or with no name the only plausible one,
/// and erases the functions that it never calls. It then has the signature of
/// the compiled program: elided weights are trailing arguments, scalars are
/// tensors of rank 0, and integers are signless.
mlir::FailureOr<mlir::func::FuncOp> selectEntry(mlir::ModuleOp module,
                                                llvm::StringRef name = "");

} // namespace gpufuse

#endif // GPUFUSE_IMPORT_SOURCE_H
