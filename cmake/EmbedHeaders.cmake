# cmake -DFOLDER=<folder> -DOUTPUT=<file.cpp> -P EmbedHeaders.cmake
# Defines gpufuse::getDeviceHeader over the folder's .cuh files.

file(GLOB headers RELATIVE "${FOLDER}" "${FOLDER}/*.cuh")
set(source "#include \"DeviceHeaders.h\"\n\n")
string(APPEND source "std::string_view gpufuse::getDeviceHeader(std::string_view name) {\n")
foreach(header IN LISTS headers)
  file(READ "${FOLDER}/${header}" text)
  string(APPEND source "  if (name == \"${header}\")\n    return R\"cuh(${text})cuh\";\n")
endforeach()
string(APPEND source "  return {};\n}\n")
file(WRITE "${OUTPUT}" "${source}")
