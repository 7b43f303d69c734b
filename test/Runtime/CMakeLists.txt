gpufuse_add_unittest(RuntimeTests SOURCES ProgramTest.cpp SizesTest.cpp
  LINK GpufuseRuntime)
target_compile_definitions(RuntimeTests PRIVATE
  "GPUFUSE_INPUTS=\"${CMAKE_CURRENT_SOURCE_DIR}/Inputs\"")

add_library(gpufuse-fake-driver MODULE FakeDriver.cpp)
target_link_libraries(gpufuse-fake-driver PRIVATE gpufuse::CudaHeaders)
set_target_properties(gpufuse-fake-driver PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/test/lib")
