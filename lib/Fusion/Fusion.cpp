//===- Fusion.cpp - Group a function's ops into kernels -------------------===//

#include "gpufuse/Fusion/Fusion.h"

#include "Contractions.h"
#include "Emitter.h"
#include "GraphBuilder.h"
#include "Planner.h"
#include "Rewrites.h"
#include "Search.h"

using namespace gpufuse;
using namespace gpufuse::fusion;

/// Whether it is straight-line code that has not been fused yet.
static bool isFusible(func::FuncOp function) {
  return function.getBody().hasOneBlock() &&
         function.front().getOps<KernelOp>().empty();
}

LogicalResult gpufuse::annotateShapes(func::FuncOp function) {
  if (!isFusible(function))
    return success();
  FailureOr<ShapeInference> shapes = ShapeInference::run(function);
  if (succeeded(shapes))
    shapes->annotate(function);
  return shapes;
}

FailureOr<FusionReport> gpufuse::fuse(func::FuncOp function,
                                      const FusionOptions &options) {
  if (!isFusible(function))
    return FusionReport();
  FailureOr<ShapeInference> shapes = ShapeInference::run(function);
  if (failed(shapes))
    return failure();
  ScalarPool pool(function.getContext());
  Graph graph = buildGraph(function, *shapes, pool, options.numerics);
  orientContractions(graph);
  if (options.goal != FusionGoal::None)
    reduceRowGathers(graph);

  FusionChoices choices = searchChoices(graph, *shapes, options);
  Decisions decisions(choices);
  shapes->annotate(function);
  applyPlan(makePlan(graph, options, decisions), *shapes, function,
            options.tf32);
  return FusionReport{decisions.getMade()};
}
