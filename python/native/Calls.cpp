//===- Calls.cpp - Calling the C API from Python --------------------------===//

#include "Calls.h"

#include <atomic>
#include <future>

namespace nb = nanobind;

namespace gpufuse::python {

/// Calls `function` in another thread, so that this one can handle signals. If
/// a handler raises, as Ctrl-C's does, the function's argument becomes 1.
template <typename Function>
static void callInterruptibly(Function function) {
  using namespace std::chrono_literals;
  int stop = 0;
  std::future<api::Error> done =
      std::async(std::launch::async, function, std::cref(stop));
  auto isDone = [&] {
    nb::gil_scoped_release release;
    return done.wait_for(50ms) == std::future_status::ready;
  };
  while (!isDone())
    if (!stop && PyErr_CheckSignals() != 0)
      std::atomic_ref<int>(stop).store(1);
  if (stop)
    throw nb::python_error();
  if (api::Error error = done.get())
    throw Failure(error.getMessage());
}

void runProgram(const api::Program &program, const GpufuseCall &request) {
  if (request.numResults > 0 && request.results[0].device.device_type == kDLCPU)
    callInterruptibly(
        [&](const int &stop) { return program.runUntil(request, stop); });
  else
    call([&] { return program.run(request); });
}

} // namespace gpufuse::python
