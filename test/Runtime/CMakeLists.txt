gpufuse_add_unittest(RuntimeTests SOURCES ProgramTest.cpp SizesTest.cpp
  LINK GpufuseRuntime)
target_compile_definitions(RuntimeTests PRIVATE
  "GPUFUSE_INPUTS=\"${CMAKE_CURRENT_SOURCE_DIR}/Inputs\"")
