# The search needs no compiler, so tests and benchmarks can link it alone.
add_library(GpufuseSearch STATIC
  Counters.cpp Features.cpp GaussianProcess.cpp Replay.cpp Search.cpp Shard.cpp
  Sweep.cpp)
target_link_libraries(GpufuseSearch PUBLIC GpufuseTarget GpufuseTuningCache)

gpufuse_add_layer(Tuner
  SOURCES
    # Measuring
    Channel.cpp Cupti.cpp CuptiLibrary.cpp EventTimer.cpp Instruments.cpp
    Metrics.cpp Nvml.cpp Rig.cpp TimestampTimer.cpp TrialBuffers.cpp Worker.cpp
    # Tuning
    Answers.cpp Session.cpp TrialLog.cpp TuneKernel.cpp TunePlan.cpp
    # Reporting
    Figures.cpp Json.cpp Profile.cpp ProfileHtml.cpp ProfileText.cpp Table.cpp
    TuneText.cpp
  LAYERS Support Target Runtime TuningCache Compiler
  LINK GpufuseSearch)
gpufuse_embed_text(GpufuseTuner "${CMAKE_CURRENT_SOURCE_DIR}/Instruments.ptx"
  Instruments.inc)
