//===- Calls.h - Calling the C API from Python ------------------*- C++ -*-===//

#ifndef GPUFUSE_PYTHON_CALLS_H
#define GPUFUSE_PYTHON_CALLS_H

#include "gpufuse/CAPI/Wrapper.h"

#include <nanobind/nanobind.h>

#include <stdexcept>

namespace gpufuse::python {

/// Becomes gpufuse.Error.
struct Failure : std::runtime_error {
  using runtime_error::runtime_error;
};

/// Calls the C API with the GIL released, and raises its error.
template <typename Function>
void call(Function function) {
  nanobind::gil_scoped_release release;
  if (api::Error error = function())
    throw Failure(error.getMessage());
}

/// Ctrl-C interrupts a run on host arrays, which waits for its kernels.
void runProgram(const api::Program &program, const GpufuseCall &request);

} // namespace gpufuse::python

#endif // GPUFUSE_PYTHON_CALLS_H
