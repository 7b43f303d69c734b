//===- ValueNames.h - The C++ that stands for each value --------*- C++ -*-===//

#ifndef GPUFUSE_CODEGEN_GEMM_VALUENAMES_H
#define GPUFUSE_CODEGEN_GEMM_VALUENAMES_H

#include "KernelBuilder.h"

namespace gpufuse {

class ValueNames {
public:
  explicit ValueNames(KernelBuilder &builder) : builder(builder) {}

  /// A new identifier, such as "sum3".
  std::string make(llvm::StringRef stem) {
    return stem.str() + std::to_string(next++);
  }
  /// `text` is a name, call or subscript. It may use the variables of the loops
  /// in which the value is used.
  void set(mlir::Value value, std::string text) {
    texts[value] = std::move(text);
  }
  std::string get(mlir::Value value) const { return texts.at(value); }

  /// Writes `const T name = text;`, and has the name stand for `value`.
  void define(SourceWriter &out, mlir::Value value, llvm::StringRef text,
              llvm::StringRef stem = "v");
  /// Defines the results of an op that a thread computes alone, at the point in
  /// the variables m, n and k. `lanes` neighbours share the work of a combine.
  void emit(SourceWriter &out, mlir::Operation *op, int lanes = 1);

  /// The address of the element of `source` at `offset`.
  std::string getAddress(mlir::Value source, const IndexExpr &offset);

private:
  void emitCombine(SourceWriter &out, CombineOp op, int lanes);

  KernelBuilder &builder;
  llvm::DenseMap<mlir::Value, std::string> texts;
  unsigned next = 0;
};

/// Whether `code` holds the identifier `name`.
bool mentions(llvm::StringRef code, llvm::StringRef name);

} // namespace gpufuse

#endif // GPUFUSE_CODEGEN_GEMM_VALUENAMES_H
