# Each subcommand is one file, and registers itself.
add_executable(gpufuse
  Command.cpp
  Compile.cpp
  Explain.cpp
  Input.cpp
  Main.cpp
  Run.cpp
  RunReport.cpp)
target_link_libraries(gpufuse PRIVATE GpufuseCompiler)
set_source_files_properties(Main.cpp PROPERTIES
  COMPILE_DEFINITIONS "GPUFUSE_VERSION=\"${PROJECT_VERSION}\"")
if(TARGET gpufuse-sim)
  add_dependencies(gpufuse gpufuse-sim)
endif()
