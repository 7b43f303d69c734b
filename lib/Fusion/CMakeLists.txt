gpufuse_add_layer(Fusion
  SOURCES Alignment.cpp BodyTranslator.cpp Contractions.cpp DeferRowScales.cpp
          Emitter.cpp Evaluator.cpp FusePass.cpp Fusion.cpp Graph.cpp
          GraphBuilder.cpp Joiner.cpp LoopNest.cpp
          LowerToLinalg.cpp Notes.cpp OneValue.cpp Outputs.cpp Partials.cpp
          Plan.cpp Planner.cpp Prologue.cpp ReduceRowGathers.cpp Reductions.cpp
          RegionEmitter.cpp Scalar.cpp Search.cpp ShapeInference.cpp
          Simplify.cpp SplitColumns.cpp
  LAYERS Support Target Dialect Import
  LINK gpufuse::MLIR)
gpufuse_tablegen(GpufuseFusion Fusion/Passes.td Fusion/Passes.h.inc
  -gen-pass-decls)
gpufuse_tablegen(GpufuseFusion Fusion/LowerToLinalg.td Fusion/LowerToLinalg.h.inc
  -gen-pass-decls)
