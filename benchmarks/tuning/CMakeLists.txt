add_library(GpufuseSyntheticDevice STATIC SyntheticDevice.cpp)
target_include_directories(GpufuseSyntheticDevice PUBLIC .)
target_link_libraries(GpufuseSyntheticDevice PUBLIC GpufuseSearch)

add_executable(gpufuse-counter-gain CounterGain.cpp)
target_link_libraries(gpufuse-counter-gain PRIVATE GpufuseSyntheticDevice)

add_library(GpufuseFit STATIC Fit.cpp PublishedTimings.cpp)
target_include_directories(GpufuseFit PUBLIC .)
target_link_libraries(GpufuseFit PUBLIC GpufuseTarget)

add_executable(gpufuse-fit-cost-model FitCostModel.cpp)
target_link_libraries(gpufuse-fit-cost-model PRIVATE GpufuseFit GpufuseTuningCache)

add_executable(gpufuse-fit-sweeps FitSweeps.cpp)
target_link_libraries(gpufuse-fit-sweeps PRIVATE GpufuseFit GpufuseTuner)
