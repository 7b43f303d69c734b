//===- Safetensors.h - The safetensors file format --------------*- C++ -*-===//

#ifndef GPUFUSE_SUPPORT_SAFETENSORS_H
#define GPUFUSE_SUPPORT_SAFETENSORS_H

#include "absl/status/statusor.h"
#include "gpufuse/Support/HostTensor.h"

#include <map>

namespace gpufuse {

using NamedTensors = std::map<std::string, HostTensor>;

/// Unsigned integers are read as the signless type of their width.
absl::StatusOr<NamedTensors> parseSafetensors(std::string_view bytes);
std::string serializeSafetensors(const NamedTensors &tensors);

} // namespace gpufuse

#endif // GPUFUSE_SUPPORT_SAFETENSORS_H
