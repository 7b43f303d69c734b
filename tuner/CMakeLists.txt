# The search needs no compiler, so tests and benchmarks can link it alone.
add_library(GpufuseSearch STATIC
  Counters.cpp Features.cpp GaussianProcess.cpp Replay.cpp Search.cpp Sweep.cpp)
target_link_libraries(GpufuseSearch PUBLIC GpufuseTarget GpufuseTuningCache)
