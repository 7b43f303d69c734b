//===- WarmCalls.h - Repeating a call on PyTorch tensors --------*- C++ -*-===//
//
// The Python package checks each call, makes its results and tells autograd
// about it. That takes several times as long as the launch. So after a call it
// has `WarmCalls` remember the call's *form*: its keywords, and the types and
// shapes of its arguments. Later calls of that form run with no Python code.
//
// `WarmCalls` declines whatever is unusual, such as a tensor subclass or a
// gradient, and the Python package takes over. The runtime checks every call.
//
//===----------------------------------------------------------------------===//

#ifndef GPUFUSE_PYTHON_WARMCALLS_H
#define GPUFUSE_PYTHON_WARMCALLS_H

#include <nanobind/nanobind.h>

namespace gpufuse::python {

void defineWarmCalls(nanobind::module_ &module);

} // namespace gpufuse::python

#endif // GPUFUSE_PYTHON_WARMCALLS_H
