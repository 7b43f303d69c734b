//===- CompositeOps.cpp - Ops that upstream defines by their expansion ----===//

#include "Scope.h"
#include "mlir/Conversion/TosaToArith/TosaToArith.h"
#include "mlir/Conversion/TosaToLinalg/TosaToLinalg.h"
#include "mlir/Conversion/TosaToTensor/TosaToTensor.h"
#include "mlir/Dialect/Linalg/Transforms/Transforms.h"
#include "mlir/Transforms/DialectConversion.h"

using namespace mlir;

namespace gpufuse::reference {

static LogicalResult expandTosa(ArrayRef<Operation *> ops,
                                MLIRContext *context) {
  TypeConverter types;
  tosa::populateTosaTypeConversion(types);
  RewritePatternSet patterns(context);
  tosa::populateTosaToArithConversionPatterns(&patterns);
  tosa::populateTosaRescaleToArithConversionPatterns(&patterns);
  tosa::populateTosaToTensorConversionPatterns(types, &patterns);
  tosa::populateTosaToLinalgConversionPatterns(types, &patterns);
  tosa::populateTosaToLinalgNamedConversionPatterns(types, &patterns, {});
  ConversionTarget target(*context);
  target.addLegalDialect("affine", "arith", "index", "linalg", "math", "scf",
                         "tensor");
  target.addLegalOp<tosa::ConstShapeOp>();
  ConversionConfig config;
  config.foldingMode = DialectConversionFoldingMode::Never;
  return applyPartialConversion(ops, target, std::move(patterns), config);
}

LogicalResult expandCompositeOps(Operation *root) {
  MLIRContext *context = root->getContext();
  for (StringRef dialect : {"linalg", "math", "scf"})
    context->getOrLoadDialect(dialect);
  IRRewriter rewriter(context);
  SmallVector<Operation *> tosaOps;
  root->walk([&](Operation *op) {
    rewriter.setInsertionPoint(op);
    if (op->getName().getDialectNamespace() == "tosa") {
      tosaOps.push_back(op);
    } else if (auto softmax = dyn_cast<linalg::SoftmaxOp>(op)) {
      if (auto parts = softmax.decomposeOperation(rewriter); succeeded(parts))
        rewriter.replaceOp(op, *parts);
    } else if (auto pack = dyn_cast<linalg::PackOp>(op)) {
      (void)linalg::lowerPack(rewriter, pack);
    } else if (auto unpack = dyn_cast<linalg::UnPackOp>(op)) {
      (void)linalg::lowerUnPack(rewriter, unpack);
    } else if (auto bitcast = dyn_cast<tensor::BitcastOp>(op)) {
      rewriter.replaceOpWithNewOp<arith::BitcastOp>(op, bitcast.getType(),
                                                    bitcast.getSource());
    }
  });
  return tosaOps.empty() ? success() : expandTosa(tosaOps, context);
}

} // namespace gpufuse::reference
