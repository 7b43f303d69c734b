//===- EventTimer.cpp - Times from pairs of CUDA events -------------------===//

#include "Timer.h"

#include "gpufuse/Support/Status.h"

namespace gpufuse {
namespace {

class EventTimer : public Timer {
public:
  explicit EventTimer(const Driver &driver) : driver(driver) {}
  EventTimer(const EventTimer &) = delete;
  ~EventTimer() override {
    for (CUevent event : events)
      driver.cuEventDestroy(event);
  }

  absl::Status time(Action enqueue) override {
    GPUFUSE_RETURN_IF_ERROR(record());
    GPUFUSE_RETURN_IF_ERROR(enqueue());
    return record();
  }

  absl::StatusOr<std::vector<double>> finish() override {
    std::vector<double> intervalsUs;
    for (size_t i = 0; i + 1 < events.size(); i += 2) {
      float milliseconds = 0;
      GPUFUSE_RETURN_IF_ERROR(GPUFUSE_CU(
          driver, cuEventElapsedTime, &milliseconds, events[i], events[i + 1]));
      intervalsUs.push_back(1e3 * milliseconds);
    }
    return intervalsUs;
  }

private:
  absl::Status record() {
    CUevent event = nullptr;
    GPUFUSE_RETURN_IF_ERROR(
        GPUFUSE_CU(driver, cuEventCreate, &event, CU_EVENT_DEFAULT));
    events.push_back(event);
    return GPUFUSE_CU(driver, cuEventRecord, event, nullptr);
  }

  const Driver &driver;
  std::vector<CUevent> events;
};

} // namespace

std::unique_ptr<Timer> startEventTimer(const Driver &driver) {
  return std::make_unique<EventTimer>(driver);
}

} // namespace gpufuse
