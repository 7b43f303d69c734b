//===- Fuzzer.h - What the fuzz targets share -------------------*- C++ -*-===//

#ifndef GPUFUSE_TEST_FUZZ_FUZZER_H
#define GPUFUSE_TEST_FUZZ_FUZZER_H

#include <cstdint>
#include <cstdlib>
#include <string_view>

namespace gpufuse::test {

/// Each target defines this. It may refuse the input, but must not crash.
void fuzz(std::string_view input);

inline void expect(bool holds) {
  if (!holds)
    std::abort();
}

} // namespace gpufuse::test

// NOLINTNEXTLINE: libFuzzer fixes the name, and each target is one file.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  gpufuse::test::fuzz({reinterpret_cast<const char *>(data), size});
  return 0;
}

#endif // GPUFUSE_TEST_FUZZ_FUZZER_H
