# cmake -DHEADERS=<files> -DOUTPUT=<file.cpp> -P EmbedHeaders.cmake
# Defines gpufuse::getDeviceHeader over the files.

set(source "#include \"DeviceHeaders.h\"\n\n")
string(APPEND source "std::string_view gpufuse::getDeviceHeader(std::string_view name) {\n")
foreach(path IN LISTS HEADERS)
  cmake_path(GET path FILENAME header)
  file(READ "${path}" text)
  string(APPEND source "  if (name == \"${header}\")\n    return R\"cuh(${text})cuh\";\n")
endforeach()
string(APPEND source "  return {};\n}\n")
file(WRITE "${OUTPUT}" "${source}")
