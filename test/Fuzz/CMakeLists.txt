option(GPUFUSE_BUILD_FUZZERS "Declare the libFuzzer targets, which need Clang" OFF)
if(NOT GPUFUSE_BUILD_FUZZERS)
  return()
endif()

add_custom_target(fuzzers)

# gpufuse_add_fuzzer(<Name> SEEDS <folder> SOURCES ... LINK ...)
# Builds <Name>Fuzzer.cpp and SOURCES under ASan and UBSan. The rest comes from
# the ordinary libraries, none of which uses MLIR. The target fuzz-<Name> runs it
# for GPUFUSE_FUZZ_SECONDS.
set(GPUFUSE_FUZZ_SECONDS 60 CACHE STRING "How long each fuzz-* target runs")
function(gpufuse_add_fuzzer name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "SEEDS" "SOURCES;LINK")
  list(TRANSFORM arg_SOURCES PREPEND "${PROJECT_SOURCE_DIR}/")
  set(fuzzer ${name}Fuzzer)
  add_executable(${fuzzer} EXCLUDE_FROM_ALL ${fuzzer}.cpp ${arg_SOURCES})
  set(sanitizers -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all)
  target_compile_options(${fuzzer} PRIVATE ${sanitizers} -O1 -gline-tables-only)
  target_link_options(${fuzzer} PRIVATE ${sanitizers})
  target_link_libraries(${fuzzer} PRIVATE ${arg_LINK})
  set_target_properties(${fuzzer} PROPERTIES
    RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/test/bin")
  add_dependencies(fuzzers ${fuzzer})

  file(MAKE_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}/corpus/${name}")
  add_custom_target(fuzz-${name} USES_TERMINAL
    COMMAND ${fuzzer} -max_total_time=${GPUFUSE_FUZZ_SECONDS} -timeout=10
      corpus/${name} "${CMAKE_CURRENT_SOURCE_DIR}/${arg_SEEDS}")
endfunction()

gpufuse_add_fuzzer(Program SEEDS ../Runtime/Inputs
  SOURCES lib/Runtime/Expr.cpp lib/Runtime/Program.cpp lib/Runtime/ProgramReader.cpp
          lib/Runtime/Signature.cpp lib/Runtime/WorkspaceLayout.cpp
  LINK GpufuseRuntime)
target_include_directories(ProgramFuzzer SYSTEM PRIVATE
  "${PROJECT_BINARY_DIR}/lib/Runtime")

gpufuse_add_fuzzer(Safetensors SEEDS Inputs/Safetensors
  SOURCES lib/Support/HostTensor.cpp lib/Support/Safetensors.cpp
  LINK GpufuseSupport)

gpufuse_add_fuzzer(CacheImport SEEDS Inputs/CacheImport
  SOURCES lib/TuningCache/Entry.cpp lib/TuningCache/Json.cpp
  LINK GpufuseTuningCache)

gpufuse_add_fuzzer(Sweep SEEDS Inputs/Sweep
  SOURCES tuner/Search/Sweep.cpp lib/Target/KernelConfig.cpp
  LINK GpufuseSearch)

gpufuse_add_fuzzer(Ptx SEEDS Inputs/Ptx
  SOURCES lib/Simulator/Ptx/Lexer.cpp lib/Simulator/Ptx/Parser.cpp
          lib/Simulator/Ptx/Syntax.cpp lib/Simulator/Decode/Analysis.cpp
          lib/Simulator/Decode/Decoder.cpp lib/Simulator/Decode/KernelBuilder.cpp
  LINK GpufuseSimulator)
