gpufuse_add_layer(Target
  SOURCES
    Gpu.cpp
  LAYERS Support)
