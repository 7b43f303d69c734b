gpufuse_add_unittest(SearchTests SOURCES SearchTest.cpp
  LINK GpufuseSyntheticDevice)

add_library(gpufuse-fake-cupti MODULE FakeCupti.cpp)
target_link_libraries(gpufuse-fake-cupti PRIVATE gpufuse::CudaHeaders)
set_target_properties(gpufuse-fake-cupti PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/test/lib")

gpufuse_add_unittest(TunerTests SOURCES CuptiTest.cpp TunerTest.cpp
  LINK GpufuseTuner)
target_include_directories(TunerTests PRIVATE "${PROJECT_SOURCE_DIR}/tuner")
add_dependencies(TunerTests gpufuse gpufuse-fake-cupti)
target_compile_definitions(TunerTests PRIVATE
  GPUFUSE_FAKE_CUPTI="$<TARGET_FILE:gpufuse-fake-cupti>"
  GPUFUSE_TOOL="$<TARGET_FILE:gpufuse>"
  GPUFUSE_TEST_INPUTS="${CMAKE_CURRENT_SOURCE_DIR}/Inputs")
