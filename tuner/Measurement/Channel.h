//===- Channel.h - Messages between two copies of one program ---*- C++ -*-===//

#ifndef GPUFUSE_TUNER_MEASUREMENT_CHANNEL_H
#define GPUFUSE_TUNER_MEASUREMENT_CHANNEL_H

#include "absl/status/statusor.h"

#include <chrono>
#include <cstring>
#include <span>
#include <string>
#include <vector>

namespace gpufuse {

using Message = std::vector<std::string>;
using Deadline = std::chrono::steady_clock::time_point;

/// These fail with DeadlineExceeded, or with Aborted if the other end is gone.
absl::Status sendMessage(int socket, const Message &message,
                         Deadline deadline = Deadline::max());
absl::StatusOr<Message> receiveMessage(int socket,
                                       Deadline deadline = Deadline::max());

/// Both ends are the same executable, so values travel as their bytes.
template <typename T>
std::string toBytes(std::span<const T> values) {
  static_assert(std::is_trivially_copyable_v<T>);
  return {reinterpret_cast<const char *>(values.data()), values.size_bytes()};
}

template <typename T>
std::vector<T> fromBytes(const std::string &bytes) {
  std::vector<T> values(bytes.size() / sizeof(T));
  if (!values.empty())
    std::memcpy(values.data(), bytes.data(), values.size() * sizeof(T));
  return values;
}

} // namespace gpufuse

#endif // GPUFUSE_TUNER_MEASUREMENT_CHANNEL_H
