//===- MainLoop.cpp - One way to run the products of a GEMM ---------------===//

#include "gpufuse/Target/MainLoop.h"

using namespace gpufuse;

std::span<const Schedule> gpufuse::getLoopSchedules() {
  static constexpr Schedule kSchedules[] = {
#define GPUFUSE_MAIN_LOOP(Name, name, Folder) Schedule::Name,
#include "gpufuse/Target/MainLoops.def"
  };
  return kSchedules;
}

const MainLoop &gpufuse::getMainLoop(Schedule schedule) {
  static const MainLoop *const loops[] = {
      nullptr,
#define GPUFUSE_MAIN_LOOP(Name, name, Folder) &get##Name##Loop(),
#include "gpufuse/Target/MainLoops.def"
  };
  return *loops[static_cast<int>(schedule)];
}

int gpufuse::getWarpsPerTile(const KernelConfig &config) {
  bool alternates = config.schedule != Schedule::Rows &&
                    getMainLoop(config.schedule).capabilities.alternates;
  return std::max(alternates ? config.warps / 2 : config.warps, 1);
}
