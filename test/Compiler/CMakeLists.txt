gpufuse_add_unittest(CompilerTests SOURCES CompilerTest.cpp ExecutableTest.cpp
  LINK GpufuseCompiler)
add_dependencies(CompilerTests gpufuse-sim)
target_compile_definitions(CompilerTests PRIVATE
  "GPUFUSE_INPUTS=\"${CMAKE_CURRENT_SOURCE_DIR}/Inputs\""
  "GPUFUSE_CASES=\"${PROJECT_SOURCE_DIR}/benchmarks/cases\"")
