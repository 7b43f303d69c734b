//===- SafetensorsFuzzer.cpp - Fuzzing tensor files -----------------------===//

#include "Fuzzer.h"
#include "gpufuse/Support/Safetensors.h"

void gpufuse::test::fuzz(std::string_view input) {
  absl::StatusOr<NamedTensors> tensors = parseSafetensors(input);
  if (!tensors.ok())
    return;
  expect(parseSafetensors(serializeSafetensors(*tensors)) == tensors);
  for (const auto &[name, tensor] : *tensors)
    for (int64_t i = 0; i < tensor.getNumElements(); ++i)
      tensor.get(i);
}
