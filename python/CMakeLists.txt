# The Python package. In a build tree it is build/python/gpufuse: the extension
# module beside links to the sources, the tools and the libraries.

if(NOT SKBUILD)
  set(Python_EXECUTABLE "${GPUFUSE_TEST_PYTHON}")
endif()
# Debian's DLPack header predates the table of C functions. tvm_ffi has it.
# jaxlib has the headers of XLA's FFI.
execute_process(
  COMMAND "${Python_EXECUTABLE}" -c "import importlib.util as u; print(*(
    u.find_spec(p).submodule_search_locations[0]
    for p in ('nanobind', 'tvm_ffi', 'jaxlib')), sep=';')"
  OUTPUT_VARIABLE packages OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
if(NOT packages AND NOT SKBUILD)
  message(STATUS "No Python package: ${Python_EXECUTABLE} lacks its build requirements")
  return()
endif()
list(GET packages 0 nanobind_package)
list(GET packages 1 tvm_ffi_package)
list(GET packages 2 jaxlib_package)
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(nanobind CONFIG REQUIRED PATHS "${nanobind_package}/cmake" NO_DEFAULT_PATH)

function(add_extension target folder)
  nanobind_add_module(${target} ${ARGN} NB_SUPPRESS_WARNINGS NB_DOMAIN gpufuse NOMINSIZE
    native/Arrays.cpp native/Calls.cpp native/Module.cpp native/WarmCalls.cpp native/Xla.cpp)
  target_include_directories(${target} SYSTEM BEFORE PRIVATE
    "${tvm_ffi_package}/include" "${jaxlib_package}/include")
  target_link_libraries(${target} PRIVATE gpufuse::compiler)
  target_link_options(${target} PRIVATE
    "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/native/Exports.map")
  set_target_properties(${target} PROPERTIES OUTPUT_NAME _native
    LIBRARY_OUTPUT_DIRECTORY "${folder}" INSTALL_RPATH "$ORIGIN/lib")
endfunction()

set(package "${CMAKE_CURRENT_BINARY_DIR}/gpufuse")
if(SKBUILD)
  set(component python)
else()
  add_extension(gpufuse-python "${package}" NB_STATIC)
  set(component kit EXCLUDE_FROM_ALL)
endif()
# The wheel and the GPU kit run under any Python, so their extension has the
# stable ABI. It leaves the rest to the package nanobind-backend.
add_extension(gpufuse-python-abi3 "${CMAKE_CURRENT_BINARY_DIR}/abi3"
  BACKEND_MODULE nanobind_backend)
install(TARGETS gpufuse-python-abi3 DESTINATION . COMPONENT ${component})

file(MAKE_DIRECTORY "${package}")
set(lowering "${PROJECT_SOURCE_DIR}/lib/Import/lower_stablehlo.py")
file(CREATE_LINK "${lowering}" "${package}/_stablehlo.py" SYMBOLIC)
install(FILES "${lowering}" RENAME _stablehlo.py DESTINATION . COMPONENT ${component})
file(GLOB sources CONFIGURE_DEPENDS gpufuse/*.py gpufuse/*.pyi gpufuse/py.typed gpufuse/pytorch)
foreach(source IN LISTS sources ITEMS "${PROJECT_BINARY_DIR}/bin" "${PROJECT_BINARY_DIR}/lib")
  cmake_path(GET source FILENAME name)
  file(CREATE_LINK "${source}" "${package}/${name}" SYMBOLIC)
endforeach()

# The metadata through which torch.compile finds the back end.
set(metadata "${CMAKE_CURRENT_BINARY_DIR}/gpufuse.dist-info")
file(WRITE "${metadata}/METADATA"
  "Metadata-Version: 2.1\nName: gpufuse\nVersion: ${PROJECT_VERSION}\n")
file(WRITE "${metadata}/entry_points.txt"
  "[torch_dynamo_backends]\ngpufuse = gpufuse.pytorch:backend\n")
