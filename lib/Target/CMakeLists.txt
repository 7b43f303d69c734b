gpufuse_add_layer(Target
  SOURCES
    Cards.cpp
    CostModel.cpp
    Demand.cpp
    ModelConstants.cpp
    GemmPlan.cpp
    GemmRules.cpp
    GemmSpace.cpp
    Gpu.cpp
    KernelConfig.cpp
    Legality.cpp
    RowLayout.cpp
  LAYERS Support)
