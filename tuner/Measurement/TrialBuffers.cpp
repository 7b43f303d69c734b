//===- TrialBuffers.cpp - A trial's memory on the device ------------------===//

#include "TrialBuffers.h"

#include "gpufuse/Support/Status.h"
#include "gpufuse/Tuner/Rig.h"

#include "absl/strings/str_cat.h"

#include <algorithm>

namespace gpufuse {

static constexpr size_t kBandBytes = 4096;
static constexpr char kBandByte = 0x3C;

uint64_t TrialBuffers::Guarded::getAddress() const {
  return memory.getAddress() + kBandBytes;
}

absl::StatusOr<TrialBuffers::Guarded>
TrialBuffers::allocateGuarded(size_t bytes) const {
  size_t padding = -bytes % Instruments::kWordBytes;
  GPUFUSE_ASSIGN_OR_RETURN(
      DeviceBuffer memory,
      DeviceBuffer::allocate(driver, bytes + padding + 2 * kBandBytes));
  GPUFUSE_RETURN_IF_ERROR(GPUFUSE_CU(driver, cuMemsetD8Async,
                                     memory.getAddress(), kBandByte,
                                     memory.getSize(), nullptr));
  return Guarded{std::move(memory), bytes};
}

bool TrialBuffers::suit(const Program &program,
                        std::span<const int64_t> sizes) const {
  return signature == program.signature &&
         distributions == program.test.distributions &&
         std::ranges::equal(symbols, sizes);
}

/// Uploads the tensor's bytes, if it has any.
absl::Status TrialBuffers::add(HostTensor tensor,
                               std::vector<Tensor> &tensors) {
  GPUFUSE_ASSIGN_OR_RETURN(
      Guarded buffer, allocateGuarded(*getByteSize(tensor.type, tensor.shape)));
  if (!tensor.bytes.empty())
    GPUFUSE_RETURN_IF_ERROR(GPUFUSE_CU(driver, cuMemcpyHtoD,
                                       buffer.getAddress(), tensor.bytes.data(),
                                       tensor.bytes.size()));
  Tensor &added = tensors.emplace_back(
      Tensor{std::move(buffer), tensor.type, std::move(tensor.shape)});
  references.push_back({added.getAddress(), added.type, added.shape});
  return absl::OkStatus();
}

absl::Status TrialBuffers::allocate(const Program &program,
                                    std::span<const int64_t> sizes) {
  signature = program.signature;
  distributions = program.test.distributions;
  symbols.assign(sizes.begin(), sizes.end());
  GPUFUSE_ASSIGN_OR_RETURN(std::vector<HostTensor> drawn,
                           drawTrialArguments(program, symbols));
  for (HostTensor &tensor : drawn) {
    GPUFUSE_RETURN_IF_ERROR(add(std::move(tensor), arguments));
    GPUFUSE_ASSIGN_OR_RETURN(arguments.back().checksum,
                             instruments.getChecksum(arguments.back().memory));
  }
  for (const TensorSpec &spec : signature.results) {
    GPUFUSE_ASSIGN_OR_RETURN(std::vector<int64_t> shape,
                             spec.getShape(symbols));
    GPUFUSE_RETURN_IF_ERROR(add({spec.type, std::move(shape)}, results));
  }
  return absl::OkStatus();
}

absl::Status TrialBuffers::allocateWorkspace(const Executable &executable) {
  workspace = {};
  GPUFUSE_ASSIGN_OR_RETURN(size_t bytes,
                           executable.getWorkspaceBytes(getCall()));
  GPUFUSE_ASSIGN_OR_RETURN(workspace, allocateGuarded(bytes));
  return absl::OkStatus();
}

Call TrialBuffers::getCall() const {
  return {.arguments = std::span(references).first(arguments.size()),
          .results = std::span(references).subspan(arguments.size()),
          .device = device,
          .workspace = workspace.getAddress(),
          .workspaceBytes = workspace.size};
}

absl::Status TrialBuffers::fill(const Guarded &buffer,
                                unsigned char byte) const {
  if (buffer.size == 0)
    return absl::OkStatus();
  return GPUFUSE_CU(driver, cuMemsetD8Async, buffer.getAddress(), byte,
                    buffer.size, nullptr);
}

absl::Status TrialBuffers::poison(unsigned char byte) const {
  for (const Tensor &result : results)
    GPUFUSE_RETURN_IF_ERROR(fill(result, byte));
  return fill(workspace, byte);
}

absl::Status TrialBuffers::checkBands(const Guarded &buffer,
                                      const std::string &name) const {
  std::string band(kBandBytes, '\0');
  for (uint64_t address :
       {buffer.memory.getAddress(), buffer.getAddress() + buffer.size}) {
    GPUFUSE_RETURN_IF_ERROR(
        GPUFUSE_CU(driver, cuMemcpyDtoH, band.data(), address, band.size()));
    if (band.find_first_not_of(kBandByte) != std::string::npos)
      return absl::InternalError("it wrote past an end of " + name);
  }
  return absl::OkStatus();
}

absl::Status TrialBuffers::checkForStrayWrites() const {
  for (size_t i = 0; i < results.size(); ++i)
    GPUFUSE_RETURN_IF_ERROR(checkBands(results[i], absl::StrCat("result ", i)));
  for (size_t i = 0; i < arguments.size(); ++i) {
    GPUFUSE_ASSIGN_OR_RETURN(uint64_t checksum,
                             instruments.getChecksum(arguments[i].memory));
    if (checksum != arguments[i].checksum)
      return absl::InternalError(
          absl::StrCat("it wrote to or beside argument ", i));
  }
  return checkBands(workspace, "the workspace");
}

absl::StatusOr<uint64_t> TrialBuffers::getResultsChecksum() const {
  uint64_t combined = 0;
  for (const Tensor &result : results) {
    GPUFUSE_ASSIGN_OR_RETURN(uint64_t checksum,
                             instruments.getChecksum(result.memory));
    combined = 31 * combined + checksum;
  }
  return combined;
}

absl::StatusOr<std::vector<HostTensor>> TrialBuffers::downloadResults() const {
  std::vector<HostTensor> tensors;
  for (const Tensor &result : results) {
    std::string bytes(result.size, '\0');
    if (!bytes.empty())
      GPUFUSE_RETURN_IF_ERROR(GPUFUSE_CU(driver, cuMemcpyDtoH, bytes.data(),
                                         result.getAddress(), bytes.size()));
    tensors.push_back({result.type, result.shape, std::move(bytes)});
  }
  return tensors;
}

} // namespace gpufuse
