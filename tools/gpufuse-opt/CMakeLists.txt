add_executable(gpufuse-opt gpufuse-opt.cpp)
target_link_libraries(gpufuse-opt PRIVATE GpufuseCompiler)
gpufuse_precompile(gpufuse-opt Mlir)
