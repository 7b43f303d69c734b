gpufuse_add_subdirectories(${GPUFUSE_LAYERS})
