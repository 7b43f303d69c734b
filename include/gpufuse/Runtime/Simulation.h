//===- Simulation.h - Steering the simulator --------------------*- C++ -*-===//
//
// None of these affects a real driver.
//
//===----------------------------------------------------------------------===//

#ifndef GPUFUSE_RUNTIME_SIMULATION_H
#define GPUFUSE_RUNTIME_SIMULATION_H

#include "gpufuse/Runtime/Driver.h"
#include "gpufuse/Runtime/Program.h"

#include <mutex>

namespace gpufuse {

/// Makes the simulator a card that runs `arch`.
absl::Status simulate(const Driver &driver, std::string_view arch);

/// Makes the simulator a card that runs the program, unless it is one or the
/// user has chosen its card. Other threads that call this wait for the lock.
absl::StatusOr<std::unique_lock<std::mutex>>
simulateFor(const Driver &driver, const Program &program);

/// This thread's kernels end early, with an error, once `*stop` is not 0. Null
/// lifts that.
void setStopFlag(const Driver &driver, const int *stop);

} // namespace gpufuse

#endif // GPUFUSE_RUNTIME_SIMULATION_H
