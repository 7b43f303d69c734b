# The search needs no compiler, so tests and benchmarks can link it alone.
add_library(GpufuseSearch STATIC
  Search/Counters.cpp Search/Features.cpp Search/GaussianProcess.cpp Search/Replay.cpp
  Search/Search.cpp Search/Shard.cpp Search/Sweep.cpp)
target_link_libraries(GpufuseSearch PUBLIC GpufuseTarget GpufuseTuningCache)
gpufuse_precompile(GpufuseSearch Common)

gpufuse_add_layer(Tuner
  SOURCES
    Measurement/Channel.cpp Measurement/Cupti.cpp Measurement/CuptiLibrary.cpp
    Measurement/EventTimer.cpp Measurement/Instruments.cpp Measurement/Metrics.cpp
    Measurement/Nvml.cpp Measurement/Rig.cpp Measurement/TimestampTimer.cpp
    Measurement/TrialBuffers.cpp Measurement/Worker.cpp
    Reports/Figures.cpp Reports/Json.cpp Reports/Profile.cpp Reports/ProfileHtml.cpp
    Reports/ProfileText.cpp Reports/Table.cpp Reports/TuneText.cpp
    Search/Answers.cpp Search/Session.cpp Search/TrialLog.cpp Search/TuneKernel.cpp
    Search/TunePlan.cpp
  LAYERS Support Target Runtime TuningCache Compiler
  LINK GpufuseSearch)
gpufuse_embed_text(GpufuseTuner "${CMAKE_CURRENT_SOURCE_DIR}/Measurement/Instruments.ptx"
  Instruments.inc)
