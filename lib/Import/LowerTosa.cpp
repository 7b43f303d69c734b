//===- LowerTosa.cpp - TOSA to linalg, tensor and arith -------------------===//

#include "Transforms.h"
#include "mlir/Conversion/TosaToArith/TosaToArith.h"
#include "mlir/Conversion/TosaToLinalg/TosaToLinalg.h"
#include "mlir/Conversion/TosaToTensor/TosaToTensor.h"
#include "mlir/Transforms/DialectConversion.h"

using namespace mlir;

namespace gpufuse {

static bool isTosa(Operation *op) {
  return op->getName().getDialectNamespace() == "tosa";
}

LogicalResult lowerTosa(ModuleOp module) {
  if (llvm::none_of(collectOps(module), isTosa))
    return success();

  TypeConverter converter;
  tosa::populateTosaTypeConversion(converter);
  RewritePatternSet patterns(module.getContext());
  tosa::populateTosaToLinalgNamedConversionPatterns(converter, &patterns, {});
  tosa::populateTosaToLinalgConversionPatterns(converter, &patterns);
  tosa::populateTosaToTensorConversionPatterns(converter, &patterns);
  tosa::populateTosaToArithConversionPatterns(&patterns);
  tosa::populateTosaRescaleToArithConversionPatterns(&patterns);

  // A TOSA op is neither legal nor illegal: it is lowered if it can be.
  ConversionTarget target(*module.getContext());
  target.markUnknownOpDynamicallyLegal(
      [](Operation *op) -> std::optional<bool> {
        // Patterns make shapes too, which are dead once their users are
        // lowered.
        if (isTosa(op) && !isa<tosa::ConstShapeOp>(op))
          return std::nullopt;
        return true;
      });
  // TOSA's folds change results: x * 0 becomes 0 even where x is NaN.
  ConversionConfig config;
  config.foldingMode = DialectConversionFoldingMode::Never;
  return applyPartialConversion(module, target, std::move(patterns), config);
}

} // namespace gpufuse
