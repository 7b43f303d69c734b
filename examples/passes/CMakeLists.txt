# cmake -S . -B build -DCMAKE_PREFIX_PATH=<where gpufuse is installed>
cmake_minimum_required(VERSION 3.25)
project(fuse LANGUAGES CXX)

find_package(gpufuse 0.1 REQUIRED COMPONENTS passes)

add_executable(fuse Fuse.cpp)
target_link_libraries(fuse PRIVATE gpufuse::passes)
