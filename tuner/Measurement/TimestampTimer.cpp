//===- TimestampTimer.cpp - Times from CUPTI's activity trace -------------===//
//
// CUPTI numbers each driver call, and the work that the call enqueues carries
// that number. An external correlation ties the number to our interval.
//
//===----------------------------------------------------------------------===//

#include "CuptiLibrary.h"
#include "Timer.h"

#include "gpufuse/Support/Status.h"

#include <algorithm>
#include <map>
#include <mutex>

namespace gpufuse {
namespace {

/// External correlations appear only for calls that are traced themselves.
constexpr CUpti_ActivityKind kKinds[] = {
    CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, CUPTI_ACTIVITY_KIND_MEMSET,
    CUPTI_ACTIVITY_KIND_DRIVER, CUPTI_ACTIVITY_KIND_EXTERNAL_CORRELATION};
constexpr auto kCorrelation = CUPTI_EXTERNAL_CORRELATION_KIND_CUSTOM2;
constexpr size_t kBufferBytes = size_t{1} << 20;

/// In nanoseconds.
struct Span {
  uint64_t start = 0, end = 0;
};

/// Each map's key is the number of a driver call.
struct Trace {
  std::map<uint32_t, Span> work;
  std::map<uint32_t, uint64_t> intervals;

  void add(const CUpti_Activity &record);
};

template <typename Record>
const Record &as(const CUpti_Activity &record) {
  return reinterpret_cast<const Record &>(record);
}

void Trace::add(const CUpti_Activity &record) {
  auto addWork = [&](const auto &typed) {
    uint32_t call = typed.correlationId;
    work[call] = {typed.start, typed.end};
  };
  if (record.kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL) {
    addWork(as<CUpti_ActivityKernel10>(record));
  } else if (record.kind == CUPTI_ACTIVITY_KIND_MEMSET) {
    addWork(as<CUpti_ActivityMemset4>(record));
  } else if (record.kind == CUPTI_ACTIVITY_KIND_EXTERNAL_CORRELATION) {
    const auto &tie = as<CUpti_ActivityExternalCorrelation>(record);
    uint32_t call = tie.correlationId;
    intervals[call] = tie.externalId;
  }
}

/// CUPTI's callbacks take no context, and may run on a thread of its own.
struct Inbox {
  std::mutex mutex;
  decltype(&::cuptiActivityGetNextRecord) getNextRecord = nullptr;
  Trace trace;
};

Inbox &getInbox() {
  static auto &inbox = *new Inbox;
  return inbox;
}

void lendBuffer(uint8_t **buffer, size_t *size, size_t *maxRecords) {
  *buffer = new uint8_t[kBufferBytes];
  *size = kBufferBytes;
  *maxRecords = 0;
}

void takeBuffer(CUcontext, uint32_t, uint8_t *buffer, size_t, size_t used) {
  Inbox &inbox = getInbox();
  std::lock_guard lock(inbox.mutex);
  CUpti_Activity *record = nullptr;
  while (inbox.getNextRecord(buffer, used, &record) == CUPTI_SUCCESS)
    inbox.trace.add(*record);
  delete[] buffer;
}

class TimestampTimer : public Timer {
public:
  explicit TimestampTimer(const CuptiLibrary &cupti) : cupti(cupti) {}
  TimestampTimer(const TimestampTimer &) = delete;
  ~TimestampTimer() override { stop().IgnoreError(); }

  absl::Status start();
  absl::Status time(Action enqueue) override;
  absl::StatusOr<std::vector<double>> finish() override;

private:
  absl::StatusOr<Trace> stop();

  CuptiLibrary cupti;
  size_t numEnabled = 0;
  uint64_t numIntervals = 0;
};

absl::Status TimestampTimer::start() {
  {
    std::lock_guard lock(getInbox().mutex);
    getInbox().getNextRecord = cupti.cuptiActivityGetNextRecord;
  }
  GPUFUSE_CUPTI(cupti, cuptiActivityRegisterCallbacks, lendBuffer, takeBuffer);
  for (; numEnabled < std::size(kKinds); ++numEnabled)
    GPUFUSE_CUPTI(cupti, cuptiActivityEnable, kKinds[numEnabled]);
  return absl::OkStatus();
}

absl::StatusOr<Trace> TimestampTimer::stop() {
  if (numEnabled == 0)
    return Trace();
  while (numEnabled > 0)
    cupti.cuptiActivityDisable(kKinds[--numEnabled]);
  GPUFUSE_CUPTI(cupti, cuptiActivityFlushAll, CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
  std::lock_guard lock(getInbox().mutex);
  return std::exchange(getInbox().trace, {});
}

absl::Status TimestampTimer::time(Action enqueue) {
  GPUFUSE_CUPTI(cupti, cuptiActivityPushExternalCorrelationId, kCorrelation,
                numIntervals++);
  absl::Status status = enqueue();
  uint64_t popped = 0;
  GPUFUSE_CUPTI(cupti, cuptiActivityPopExternalCorrelationId, kCorrelation,
                &popped);
  return status;
}

absl::StatusOr<std::vector<double>> TimestampTimer::finish() {
  GPUFUSE_ASSIGN_OR_RETURN(Trace trace, stop());
  std::vector<Span> spans(numIntervals);
  uint64_t previousEnd = 0;
  for (const auto &[call, work] : trace.work) {
    if (work.start == 0 || work.end < work.start)
      return absl::UnavailableError("CUPTI gave a kernel no timestamps");
    auto found = trace.intervals.find(call);
    if (found != trace.intervals.end() && found->second < spans.size()) {
      Span &span = spans[found->second];
      if (span.start == 0)
        span.start = std::max(work.start, previousEnd);
      span.end = std::max(span.end, work.end);
    }
    previousEnd = std::max(previousEnd, work.end);
  }

  std::vector<double> intervalsUs;
  for (const Span &span : spans) {
    if (span.start == 0)
      return absl::UnavailableError("CUPTI's trace lacks a kernel");
    intervalsUs.push_back(1e-3 * (std::max(span.end, span.start) - span.start));
  }
  return intervalsUs;
}

} // namespace

absl::StatusOr<std::unique_ptr<Timer>> startTimestampTimer() {
  GPUFUSE_ASSIGN_OR_RETURN(CuptiLibrary cupti, CuptiLibrary::open());
  auto timer = std::make_unique<TimestampTimer>(cupti);
  GPUFUSE_RETURN_IF_ERROR(timer->start());
  return timer;
}

} // namespace gpufuse
