add_library(null-driver MODULE NullDriver.cpp)
target_link_libraries(null-driver PRIVATE gpufuse::CudaHeaders)

add_executable(call-overhead CallOverhead.c)
target_link_libraries(call-overhead PRIVATE gpufuse::runtime)

set_target_properties(null-driver call-overhead PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}"
  RUNTIME_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}")
