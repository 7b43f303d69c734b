add_executable(check-lowering CheckLowering.cpp)
target_link_libraries(check-lowering PRIVATE GpufuseFusion GpufuseReference)
set_target_properties(check-lowering PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/test/bin")
