//===- Arrays.cpp - Borrowing Python arrays through DLPack ----------------===//

#include "Arrays.h"

#include <string>

namespace nb = nanobind;
using namespace nb::literals;

namespace gpufuse::python {

const DLPackExchangeAPI *lookUpExchangeApi(nb::handle type) {
  nb::object capsule =
      nb::getattr(type, "__dlpack_c_exchange_api__", nb::none());
  if (!PyCapsule_IsValid(capsule.ptr(), "dlpack_exchange_api"))
    return nullptr;
  auto *header = static_cast<const DLPackExchangeAPIHeader *>(
      PyCapsule_GetPointer(capsule.ptr(), "dlpack_exchange_api"));
  while (header && header->version.major != DLPACK_MAJOR_VERSION)
    header = header->prev_api;
  auto *api = reinterpret_cast<const DLPackExchangeAPI *>(header);
  return api && api->dltensor_from_py_object_no_sync ? api : nullptr;
}

static const DLPackExchangeAPI *getExchangeApi(nb::handle array) {
  // The GIL guards this. It keeps the types alive, so no address is reused.
  static std::vector<std::pair<PyObject *, const DLPackExchangeAPI *>> known;
  nb::handle type = array.type();
  for (auto [knownType, api] : known)
    if (knownType == type.ptr())
      return api;
  const DLPackExchangeAPI *api = lookUpExchangeApi(type);
  known.emplace_back(type.inc_ref().ptr(), api);
  return api;
}

Arrays::Arrays(const nb::tuple &arguments, const nb::tuple &results,
               nb::handle workspace, std::optional<uintptr_t> stream) {
  size_t numArguments = arguments.size();
  size_t numOperands = numArguments + results.size();
  tensors.resize(numOperands + !workspace.is_none());
  auto getArray = [&](size_t i) -> nb::handle {
    if (i < numArguments)
      return arguments[i];
    return i < numOperands ? results[i - numArguments] : workspace;
  };
  call = {tensors.data(), numArguments, tensors.data() + numArguments,
          results.size(), reinterpret_cast<void *>(stream.value_or(0))};

  bool knowsStream = stream.has_value();
  for (size_t i = 0; i < tensors.size(); ++i) {
    const DLPackExchangeAPI *api = getExchangeApi(getArray(i));
    if (!api)
      continue;
    if (api->dltensor_from_py_object_no_sync(getArray(i).ptr(), &tensors[i]))
      throw nb::python_error();
    auto [type, ordinal] = tensors[i].device;
    if (isOnCuda(type) && !std::exchange(knowsStream, true) &&
        api->current_work_stream(type, ordinal, &call.stream))
      throw nb::python_error();
  }
  for (size_t i = 0; i < tensors.size(); ++i)
    if (!getExchangeApi(getArray(i)))
      tensors[i] = borrow(getArray(i), /*isWritten=*/i >= numArguments);

  // Nothing orders such a framework's later work after ours, so finish first.
  call.wait = !stream && !capsules.empty();
  if (!workspace.is_none())
    setWorkspace(call, tensors.front().device, tensors.back());
}

static nb::object exportCapsule(nb::handle array, void *stream) {
  if (!nb::hasattr(array, "__dlpack__"))
    throw nb::type_error((std::string("expected a DLPack array, got ") +
                          nb::inst_name(array).c_str())
                             .c_str());
  // The protocol spells the default stream 1, and has none for the host.
  nb::object consumer = nb::none();
  if (isOnCuda(nb::cast<int>(nb::int_(array.attr("__dlpack_device__")()[0]))))
    consumer = nb::int_(stream ? reinterpret_cast<uintptr_t>(stream) : 1);
  try {
    return array.attr("__dlpack__")(
        "stream"_a = consumer, "max_version"_a = nb::make_tuple(
                                   DLPACK_MAJOR_VERSION, DLPACK_MINOR_VERSION));
  } catch (const nb::python_error &error) {
    if (!error.matches(PyExc_TypeError))
      throw;
  }
  return array.attr("__dlpack__")("stream"_a = consumer);
}

DLTensor Arrays::borrow(nb::handle array, bool isWritten) {
  // The capsule keeps its name, so its own destructor releases the tensor.
  PyObject *capsule =
      capsules.emplace_back(exportCapsule(array, call.stream)).ptr();
  if (PyCapsule_IsValid(capsule, "dltensor"))
    return static_cast<DLManagedTensor *>(
               PyCapsule_GetPointer(capsule, "dltensor"))
        ->dl_tensor;

  auto *managed = static_cast<DLManagedTensorVersioned *>(
      PyCapsule_GetPointer(capsule, "dltensor_versioned"));
  if (!managed)
    throw nb::python_error();
  if (managed->version.major != DLPACK_MAJOR_VERSION)
    throw nb::buffer_error("the array uses an unknown version of DLPack");
  constexpr uint64_t kCannotWrite =
      DLPACK_FLAG_BITMASK_READ_ONLY | DLPACK_FLAG_BITMASK_IS_COPIED;
  if (isWritten && (managed->flags & kCannotWrite))
    throw nb::value_error("a result or workspace is read-only");
  return managed->dl_tensor;
}

void setWorkspace(GpufuseCall &call, DLDevice device,
                  const DLTensor &workspace) {
  if (workspace.ndim != 1 || (workspace.strides && workspace.shape[0] > 1 &&
                              workspace.strides[0] != 1))
    throw nb::value_error("the workspace must be a contiguous vector");
  if (isOnCuda(workspace.device.device_type) != isOnCuda(device.device_type) ||
      workspace.device.device_id != device.device_id)
    throw nb::value_error("the workspace must be on the tensors' device");
  call.workspace = static_cast<char *>(workspace.data) + workspace.byte_offset;
  call.workspaceBytes = workspace.shape[0] * workspace.dtype.bits / 8;
}

} // namespace gpufuse::python
