# cmake -S . -B build -DCMAKE_PREFIX_PATH=<where gpufuse is installed>
cmake_minimum_required(VERSION 3.25)
project(dense LANGUAGES C)

find_package(gpufuse 0.1 REQUIRED)

add_executable(dense dense.c)
target_link_libraries(dense PRIVATE gpufuse::runtime)
