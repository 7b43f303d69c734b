find_package(GTest REQUIRED)

# Every .mlir and .test file below this folder is a lit test.
find_program(GPUFUSE_LIT NAMES lit.py lit llvm-lit
  HINTS "${GPUFUSE_LLVM_ROOT}/build/utils/lit" "${GPUFUSE_LLVM_ROOT}/bin" REQUIRED)
configure_file(lit.site.cfg.py.in lit.site.cfg.py @ONLY)
add_test(NAME lit
  COMMAND Python3::Interpreter "${GPUFUSE_LIT}" -sv "${CMAKE_CURRENT_BINARY_DIR}")
set_tests_properties(lit PROPERTIES PROCESSORS 2)

file(GLOB suites CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}"
  */CMakeLists.txt)
list(TRANSFORM suites REPLACE "/CMakeLists.txt" "")
foreach(suite IN LISTS suites)
  add_subdirectory(${suite})
endforeach()
