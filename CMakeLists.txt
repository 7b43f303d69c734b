cmake_minimum_required(VERSION 3.25)
project(gpufuse VERSION 0.1.0 LANGUAGES C CXX)

option(GPUFUSE_BUILD_TESTS "Build the tests and benchmarks" ON)

list(APPEND CMAKE_MODULE_PATH "${PROJECT_SOURCE_DIR}/cmake")
include(BuildSettings)
include(Dependencies)
include(PrecompiledHeaders)
include(AddGpufuse)
include(TestEnvironment)

add_subdirectory(lib)
gpufuse_add_subdirectories(tuner tools python)
include(Install)

if(GPUFUSE_BUILD_TESTS)
  enable_testing()
  gpufuse_add_subdirectories(test benchmarks)
endif()
