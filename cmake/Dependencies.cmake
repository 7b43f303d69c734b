# Outside libraries, each as one target.

find_package(Threads REQUIRED)
find_package(absl REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(SQLite3 REQUIRED)
find_package(Python3 REQUIRED COMPONENTS Interpreter)

include(StaticMLIR)

# CUDA's headers. Its libraries are opened at run time.
find_path(GPUFUSE_CUDA_INCLUDE_DIR nvrtc.h
  HINTS "${GPUFUSE_CUDA_ROOT}" ENV CUDA_HOME ENV CUDA_PATH
  PATHS /usr/local/cuda PATH_SUFFIXES include REQUIRED)
cmake_path(GET GPUFUSE_CUDA_INCLUDE_DIR PARENT_PATH GPUFUSE_CUDA_ROOT)
add_library(gpufuse::CudaHeaders INTERFACE IMPORTED)
target_include_directories(gpufuse::CudaHeaders INTERFACE
  "${GPUFUSE_CUDA_INCLUDE_DIR}")
