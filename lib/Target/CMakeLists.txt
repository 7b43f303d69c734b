gpufuse_add_layer(Target
  SOURCES
    GemmPlan.cpp
    GemmRules.cpp
    GemmSpace.cpp
    Gpu.cpp
    KernelConfig.cpp
  LAYERS Support)
