gpufuse_add_unittest(KnownFaultTests
  SOURCES Harness.cpp LimitsTest.cpp WrongResultsTest.cpp
  LINK GpufuseCompiler)
add_dependencies(KnownFaultTests gpufuse-sim)
set_source_files_properties(Harness.cpp PROPERTIES
  COMPILE_DEFINITIONS GPUFUSE_SIMULATOR="$<TARGET_FILE:gpufuse-sim>")
set_property(TEST KnownFaultTests PROPERTY ENVIRONMENT_MODIFICATION
  "CUDA_HOME=set:${GPUFUSE_CUDA_ROOT}")
