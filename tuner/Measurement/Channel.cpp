//===- Channel.cpp - Messages between two copies of one program -----------===//
//
// A message is its number of parts, then the size and the bytes of each.
//
//===----------------------------------------------------------------------===//

#include "Channel.h"

#include "gpufuse/Support/Status.h"

#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <cerrno>

namespace gpufuse {

/// Calls `transfer(done)`, which moves some bytes, until all `size` have moved.
template <typename Transfer>
static absl::Status pump(int socket, short readiness, size_t size,
                         Deadline deadline, Transfer transfer) {
  using std::chrono::milliseconds;
  for (size_t done = 0; done < size;) {
    auto left = std::chrono::duration_cast<milliseconds>(
        deadline - std::chrono::steady_clock::now());
    if (left.count() <= 0)
      return absl::DeadlineExceededError("the other process did not answer");
    pollfd waited = {.fd = socket, .events = readiness};
    poll(&waited, 1, static_cast<int>(std::min<int64_t>(left.count(), 60'000)));
    ssize_t moved = transfer(done);
    if (moved == 0 || (moved < 0 && errno != EAGAIN && errno != EINTR))
      return absl::AbortedError("the other process is gone");
    done += std::max<ssize_t>(moved, 0);
  }
  return absl::OkStatus();
}

static absl::Status sendBytes(int socket, const void *data, size_t size,
                              Deadline deadline) {
  return pump(socket, POLLOUT, size, deadline, [&](size_t done) {
    return send(socket, static_cast<const char *>(data) + done, size - done,
                MSG_DONTWAIT | MSG_NOSIGNAL);
  });
}

static absl::Status receiveBytes(int socket, void *data, size_t size,
                                 Deadline deadline) {
  return pump(socket, POLLIN, size, deadline, [&](size_t done) {
    return recv(socket, static_cast<char *>(data) + done, size - done,
                MSG_DONTWAIT);
  });
}

absl::Status sendMessage(int socket, const Message &message,
                         Deadline deadline) {
  size_t parts = message.size();
  GPUFUSE_RETURN_IF_ERROR(sendBytes(socket, &parts, sizeof(parts), deadline));
  for (const std::string &part : message) {
    size_t size = part.size();
    GPUFUSE_RETURN_IF_ERROR(sendBytes(socket, &size, sizeof(size), deadline));
    GPUFUSE_RETURN_IF_ERROR(sendBytes(socket, part.data(), size, deadline));
  }
  return absl::OkStatus();
}

absl::StatusOr<Message> receiveMessage(int socket, Deadline deadline) {
  size_t parts = 0;
  GPUFUSE_RETURN_IF_ERROR(
      receiveBytes(socket, &parts, sizeof(parts), deadline));
  Message message(parts);
  for (std::string &part : message) {
    size_t size = 0;
    GPUFUSE_RETURN_IF_ERROR(
        receiveBytes(socket, &size, sizeof(size), deadline));
    part.resize(size);
    GPUFUSE_RETURN_IF_ERROR(receiveBytes(socket, part.data(), size, deadline));
  }
  return message;
}

} // namespace gpufuse
