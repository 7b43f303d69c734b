gpufuse_add_subdirectories(gpufuse gpufuse-opt)
