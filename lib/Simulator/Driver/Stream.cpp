//===- Stream.cpp - Streams and events ------------------------------------===//

#include "Driver/Driver.h"

#include <algorithm>

using namespace gpufuse::sim;

/// Refuses a call, and with it the whole capture.
template <typename... Parts>
[[noreturn]] static void invalidate(Capture &capture, CUresult code,
                                    const Parts &...reason) {
  capture.isInvalidated = true;
  fail(code, reason...);
}

static void checkIsValid(const Capture &capture) {
  if (capture.isInvalidated)
    fail(CUDA_ERROR_STREAM_CAPTURE_INVALIDATED,
         "an earlier error invalidated the capture");
}

CUstream Driver::resolve(CUstream stream) {
  if (!stream || stream == CU_STREAM_LEGACY)
    return getContext().legacyStream;
  if (stream != CU_STREAM_PER_THREAD) {
    getContext(streams[stream].context);
    return stream;
  }
  Context &context = getContext();
  CUstream &own = context.threadStreams[std::this_thread::get_id()];
  if (!own)
    own = streams.add({context.handle});
  return own;
}

void Driver::checkLegacyUse(CUstream stream, bool invalidates) {
  CUcontext context = streams[stream].context;
  if (stream != contexts[context].legacyStream)
    return;
  for (auto &[handle, other] : streams.objects) {
    if (other.context != context || !other.isBlocking || !other.capture)
      continue;
    other.capture->isInvalidated |= invalidates;
    fail(CUDA_ERROR_STREAM_CAPTURE_IMPLICIT,
         "the legacy stream is used while a blocking stream is being captured");
  }
}

void Driver::checkUnsafeCall(const char *name) {
  CUstreamCaptureMode mode = getThreadState().captureMode;
  for (auto &[handle, stream] : streams.objects) {
    Capture *capture = stream.capture.get();
    if (!capture || mode == CU_STREAM_CAPTURE_MODE_RELAXED)
      continue;
    if (capture->thread == std::this_thread::get_id()
            ? capture->mode != CU_STREAM_CAPTURE_MODE_RELAXED
            : capture->mode == CU_STREAM_CAPTURE_MODE_GLOBAL &&
                  mode == CU_STREAM_CAPTURE_MODE_GLOBAL)
      invalidate(*capture, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, name,
                 " is not allowed while a stream is being captured");
  }
}

const Point &Driver::catchUp(CUstream handle) {
  Stream &stream = streams[handle];
  CUstream legacy = contexts[stream.context].legacyStream;
  stream.point.join(finished);
  if (handle != legacy && stream.isBlocking)
    stream.point.join(streams[legacy].point);
  if (handle == legacy)
    for (const auto &[otherHandle, other] : streams.objects)
      if (other.context == stream.context && other.isBlocking)
        stream.point.join(other.point);
  return stream.point;
}

void Driver::waitFor(const Point &point) {
  finished.join(point);
  order.retire(finished);
}

void Driver::submit(CUstream handle, Work work) {
  handle = resolve(handle);
  checkLegacyUse(handle);
  Stream &stream = streams[handle];
  if (stream.capture) {
    checkIsValid(*stream.capture);
    ++stream.capturedPoint.counts[handle];
    graphs[stream.capture->graph].nodes.push_back(
        {handle, stream.capturedPoint, std::move(work)});
    return;
  }
  catchUp(handle);
  Context &context = contexts[stream.context];
  ++stream.point.counts[handle];
  context.submitted.counts[handle] = stream.point.get(handle);
  for (Use &use : work(stream.unfinished))
    addWork(order, context, handle, stream.point, std::move(use));
}

void Driver::addWork(StreamOrder &to, Context &context, CUstream stream,
                     const Point &point, Use use) const {
  try {
    if (settings.raceChecks)
      to.add(stream, point, std::move(use));
  } catch (const Error &finding) {
    context.fault = finding;
    throw;
  }
}

static void synchronizeStream(Driver &driver, CUstream handle) {
  Stream &stream = driver.streams[handle];
  if (stream.capture)
    invalidate(*stream.capture, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED,
               "a stream that is being captured cannot be synchronized or "
               "queried");
  stream.unfinished.clear();
  driver.waitFor(driver.catchUp(handle));
}

void Driver::synchronize(Context &context) {
  for (auto &[handle, stream] : streams.objects)
    if (stream.context == context.handle)
      synchronizeStream(*this, handle);
  waitFor(context.submitted);
}

CUresult cuStreamCreate(CUstream *stream, unsigned flags) {
  return call([&](Driver &driver) {
    requireValue(stream && flags <= CU_STREAM_NON_BLOCKING,
                 "the pointer is null or the flags are unknown");
    *stream = driver.streams.add({driver.getContext().handle, flags == 0});
  });
}

CUresult cuStreamCreateWithPriority(CUstream *stream, unsigned flags, int) {
  return cuStreamCreate(stream, flags);
}

CUresult cuStreamDestroy(CUstream stream) {
  return call([&](Driver &driver) {
    if (Capture *capture = driver.streams[stream].capture.get())
      capture->isInvalidated = true;
    driver.streams.remove(stream);
  });
}

CUresult cuStreamGetCtx(CUstream stream, CUcontext *context) {
  return call([&](Driver &driver) {
    deref(context) = driver.streams[driver.resolve(stream)].context;
  });
}

CUresult cuStreamGetCtx_v2(CUstream stream, CUcontext *context,
                           CUgreenCtx *green) {
  if (green)
    *green = nullptr;
  return cuStreamGetCtx(stream, context);
}

CUresult cuStreamSynchronize(CUstream stream) {
  return call([&](Driver &driver) {
    stream = driver.resolve(stream);
    driver.checkLegacyUse(stream);
    synchronizeStream(driver, stream);
    driver.checkUnsafeCall("waiting for a stream");
  });
}

CUresult cuStreamQuery(CUstream stream) { return cuStreamSynchronize(stream); }

CUresult cuStreamWaitEvent(CUstream handle, CUevent eventHandle, unsigned) {
  return call([&](Driver &driver) {
    handle = driver.resolve(handle);
    driver.checkLegacyUse(handle);
    Stream &stream = driver.streams[handle];
    const Event &event = driver.events[eventHandle];
    if (!event.capture) {
      if (stream.capture && event.time)
        invalidate(*stream.capture, CUDA_ERROR_STREAM_CAPTURE_ISOLATION,
                   "a capture cannot wait for work outside it");
      stream.point.join(event.point);
      return;
    }
    requireValue(!event.capture->hasEnded, "the event's capture has ended");
    checkIsValid(*event.capture);
    if (stream.capture && stream.capture != event.capture)
      invalidate(*stream.capture, CUDA_ERROR_STREAM_CAPTURE_MERGE,
                 "two captures cannot be merged");
    if (handle == driver.contexts[stream.context].legacyStream)
      invalidate(*event.capture, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT,
                 "the legacy stream cannot join a capture");
    stream.capture = event.capture;
    stream.capturedPoint.join(event.point);
  });
}

CUresult cuEventCreate(CUevent *event, unsigned flags) {
  return call([&](Driver &driver) {
    CUevent &result = deref(event);
    result = driver.events.add(
        {driver.getContext().handle, !(flags & CU_EVENT_DISABLE_TIMING)});
  });
}

CUresult cuEventDestroy(CUevent event) {
  return call([&](Driver &driver) { driver.events.remove(event); });
}

CUresult cuEventRecord(CUevent eventHandle, CUstream handle) {
  return call([&](Driver &driver) {
    handle = driver.resolve(handle);
    driver.checkLegacyUse(handle);
    Stream &stream = driver.streams[handle];
    Event &event = driver.events[eventHandle];
    if (event.context != stream.context)
      fail(CUDA_ERROR_INVALID_HANDLE,
           "the event and the stream are of different contexts");
    event.capture = stream.capture;
    event.point =
        stream.capture ? stream.capturedPoint : driver.catchUp(handle);
    event.time = std::chrono::steady_clock::now();
  });
}

static const Event &getCompletedEvent(Driver &driver, CUevent handle) {
  const Event &event = driver.events[handle];
  driver.getContext(event.context);
  if (event.capture)
    invalidate(*event.capture, CUDA_ERROR_CAPTURED_EVENT,
               "the event was last recorded in a capture");
  return event;
}

CUresult cuEventSynchronize(CUevent event) {
  return call([&](Driver &driver) {
    driver.waitFor(getCompletedEvent(driver, event).point);
    driver.checkUnsafeCall("waiting for an event");
  });
}

CUresult cuEventQuery(CUevent event) { return cuEventSynchronize(event); }

/// This is how long the simulation took. It says nothing about a GPU.
CUresult cuEventElapsedTime(float *milliseconds, CUevent start, CUevent end) {
  return call([&](Driver &driver) {
    auto getTime = [&](CUevent handle) {
      const Event &event = getCompletedEvent(driver, handle);
      if (!event.isTimed || !event.time)
        fail(CUDA_ERROR_INVALID_HANDLE,
             "the event has timing disabled, or has not been recorded");
      if (!driver.finished.covers(event.point))
        fail(CUDA_ERROR_NOT_READY, "the host has not waited for the event");
      return *event.time;
    };
    deref(milliseconds) =
        std::chrono::duration<float, std::milli>(getTime(end) - getTime(start))
            .count();
  });
}
