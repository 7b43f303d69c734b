//===- StatusMatchers.h - Assertions on absl::Status ------------*- C++ -*-===//

#ifndef GPUFUSE_TEST_SUPPORT_STATUSMATCHERS_H
#define GPUFUSE_TEST_SUPPORT_STATUSMATCHERS_H

#include "gpufuse/Support/Status.h"

#include <gtest/gtest.h>

namespace gpufuse::test {

inline testing::AssertionResult isOk(const absl::Status &status) {
  return status.ok() ? testing::AssertionSuccess()
                     : testing::AssertionFailure() << status;
}

inline testing::AssertionResult failsWith(const absl::Status &status,
                                          std::string_view text) {
  if (!status.ok() && std::string(status.message()).find(text) != text.npos)
    return testing::AssertionSuccess();
  return testing::AssertionFailure() << "the status is " << status;
}

template <typename T>
testing::AssertionResult failsWith(const absl::StatusOr<T> &value,
                                   std::string_view text) {
  return failsWith(value.status(), text);
}

} // namespace gpufuse::test

#endif // GPUFUSE_TEST_SUPPORT_STATUSMATCHERS_H
