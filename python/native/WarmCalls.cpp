//===- WarmCalls.cpp - Repeating a call on PyTorch tensors ----------------===//

#include "WarmCalls.h"

#include "Arrays.h"
#include "Calls.h"

#include <nanobind/stl/vector.h>

#include <algorithm>
#include <array>
#include <bit>
#include <map>
#include <memory_resource>
#include <utility>

namespace nb = nanobind;
using namespace nb::literals;
using namespace gpufuse;
using namespace gpufuse::python;

namespace {

/// What a warm call needs of PyTorch, looked up once.
class Torch {
public:
  /// It is never destroyed, as Python may have ended by then.
  static const Torch &get() {
    // A static's own lock could deadlock with the GIL.
    static const Torch *instance = nullptr;
    if (!instance)
      instance = new Torch(nb::module_::import_("torch"));
    return *instance;
  }

  /// Fails unless the object is a tensor of no special kind.
  bool describe(nb::handle object, DLTensor &description) const {
    if (!api || !(object.type().is(tensor) || object.type().is(parameter)))
      return false;
    if (api->dltensor_from_py_object_no_sync(object.ptr(), &description) == 0)
      return true;
    PyErr_Clear();
    return false;
  }

  void *getCurrentStream(DLDevice device) const {
    void *stream = nullptr;
    if (isOnCuda(device.device_type) &&
        api->current_work_stream(device.device_type, device.device_id, &stream))
      throw nb::python_error();
    return stream;
  }

  bool isNegated(nb::handle x) const { return isNeg(x).is(Py_True); }
  bool tracksGradients() const { return isGradEnabled().is(Py_True); }
  bool needsGradient(nb::handle x) const {
    return nb::getattr(x, requiresGrad).is(Py_True);
  }
  /// Takes a shape and a dtype.
  nb::object allocate(nb::handle like, nb::handle type) const {
    return newEmpty(like, type[0], "dtype"_a = type[1]);
  }
  void markWritten(const nb::tuple &tensors) const {
    incrementVersion(tensors);
  }

private:
  static nb::object intern(const char *text) {
    return nb::steal(PyUnicode_InternFromString(text));
  }

  explicit Torch(const nb::module_ &torch)
      : tensor(torch.attr("Tensor")),
        parameter(torch.attr("nn").attr("Parameter")),
        api(lookUpExchangeApi(tensor)), isNeg(tensor.attr("is_neg")),
        newEmpty(tensor.attr("new_empty")),
        isGradEnabled(torch.attr("is_grad_enabled")),
        requiresGrad(intern("requires_grad")),
        // The public function is a slower wrapper of the private one.
        incrementVersion(nb::getattr(
            torch.attr("_C"), "_increment_version",
            torch.attr("autograd").attr("graph").attr("increment_version"))) {}

  nb::object tensor, parameter;
  const DLPackExchangeAPI *api;
  nb::object isNeg, newEmpty, isGradEnabled, requiresGrad, incrementVersion;
};

/// The tensors of one call, in order. Few calls outgrow its place on the stack.
struct Operands {
  explicit Operands(size_t capacity) {
    objects.reserve(capacity);
    tensors.reserve(capacity);
  }

  bool add(nb::handle object) {
    objects.push_back(nb::borrow(object));
    return Torch::get().describe(object, tensors.emplace_back());
  }
  bool addAll(const nb::tuple &tuple) {
    for (nb::handle object : tuple)
      if (!add(object))
        return false;
    return true;
  }

  std::array<std::byte, 4096> buffer;
  std::pmr::monotonic_buffer_resource arena{buffer.data(), buffer.size()};
  std::pmr::vector<nb::object> objects{&arena};
  std::pmr::vector<DLTensor> tensors{&arena};
};

/// What a caller passed.
struct Request {
  const nb::tuple &arguments;
  nb::handle out = Py_None, workspace = Py_None, stream = Py_None;
};

class WarmCalls {
public:
  WarmCalls(const api::Program &program, nb::dict held, nb::tuple watched,
            std::vector<size_t> updated, nb::object rebuild)
      : program(program), held(std::move(held)), watched(std::move(watched)),
        updated(std::move(updated)), rebuild(std::move(rebuild)),
        numOperands(program.getSignature().numArguments +
                    program.getSignature().numResults),
        numReturned(program.getSignature().numResults - this->updated.size()) {}

  /// Takes a call that has passed every check, and its results.
  void remember(const Request &request, const nb::tuple &results);
  /// Returns NotImplemented if it declines, and then has had no effect.
  nb::object run(const Request &request) const;

private:
  using Form = std::pmr::vector<int64_t>;

  /// Adds the request's arguments to `operands`.
  std::optional<Form> readForm(const Request &request,
                               Operands &operands) const;
  /// Adds the held tensors, and tests all arguments for what a form leaves out.
  bool completeArguments(Operands &operands) const;
  bool addResults(nb::handle out, const nb::tuple &types,
                  Operands &operands) const;

  const api::Program &program;
  /// Its values are the arguments that follow the caller's.
  nb::dict held;
  /// More tensors whose need of a gradient matters.
  nb::tuple watched;
  /// The positions of the arguments that are also the last results.
  std::vector<size_t> updated;
  /// Makes the return value from the other results. With None, that is the one
  /// result, or else a tuple.
  nb::object rebuild;
  size_t numOperands, numReturned;
  /// The shape and the dtype of each returned result. The GIL guards it.
  std::map<Form, nb::tuple> known;
};

} // namespace

static nb::tuple toTuple(std::span<const nb::object> objects) {
  auto tuple = nb::steal<nb::tuple>(PyTuple_New(objects.size()));
  if (!tuple.is_valid())
    throw nb::python_error();
  for (size_t i = 0; i < objects.size(); ++i)
    PyTuple_SetItem(tuple.ptr(), i, objects[i].inc_ref().ptr());
  return tuple;
}

/// Whether they would share memory if both were dense.
static bool areClose(const DLTensor &first, const DLTensor &second) {
  auto getRange = [](const DLTensor &tensor) {
    uint64_t begin =
        reinterpret_cast<uint64_t>(tensor.data) + tensor.byte_offset;
    uint64_t bytes = (tensor.dtype.bits * tensor.dtype.lanes + 7) / 8;
    for (int64_t extent : std::span(tensor.shape, tensor.ndim))
      bytes *= extent;
    return std::pair(begin, begin + bytes);
  };
  auto [a, b] = std::pair(getRange(first), getRange(second));
  return a.first < b.second && b.first < a.second;
}

/// Fails if the stream is no integer, or the workspace no plain tensor.
static std::optional<GpufuseCall> makeCall(const Request &request,
                                           std::span<const DLTensor> tensors,
                                           size_t numArguments) {
  const Torch &torch = Torch::get();
  DLDevice device = tensors.front().device;
  GpufuseCall call = {tensors.data(), numArguments,
                      tensors.data() + numArguments,
                      tensors.size() - numArguments};
  if (request.stream.is_none())
    call.stream = torch.getCurrentStream(device);
  else if (uintptr_t stream; nb::try_cast(request.stream, stream))
    call.stream = reinterpret_cast<void *>(stream);
  else
    return std::nullopt;
  if (!request.workspace.is_none()) {
    DLTensor workspace;
    if (!torch.describe(request.workspace, workspace))
      return std::nullopt;
    setWorkspace(call, device, workspace);
  }
  return call;
}

std::optional<WarmCalls::Form> WarmCalls::readForm(const Request &request,
                                                   Operands &operands) const {
  if (!operands.addAll(request.arguments))
    return std::nullopt;
  Form form(&operands.arena);
  form.reserve(4 + 5 * operands.tensors.size());
  form.assign({request.out.is_none(), PyTuple_CheckExact(request.out.ptr()),
               request.workspace.is_none(), request.stream.is_none()});
  for (const DLTensor &tensor : operands.tensors) {
    form.push_back(std::bit_cast<uint32_t>(tensor.dtype));
    form.push_back(tensor.ndim);
    for (int64_t extent : std::span(tensor.shape, tensor.ndim))
      form.push_back(extent);
  }
  return form;
}

void WarmCalls::remember(const Request &request, const nb::tuple &results) {
  static constexpr size_t kMaxForms = 1 << 14;
  Operands operands(numOperands);
  std::optional<Form> form = readForm(request, operands);
  if (!form || known.contains(*form) || results.empty() ||
      !operands.addAll(results))
    return;
  nb::list types;
  for (size_t i = 0; i < numReturned; ++i)
    types.append(
        nb::make_tuple(results[i].attr("shape"), results[i].attr("dtype")));
  if (known.size() >= kMaxForms)
    known.clear();
  // A copy of a form leaves the arena.
  known.try_emplace(std::as_const(*form), types);
}

bool WarmCalls::completeArguments(Operands &operands) const {
  for (auto [name, tensor] : held)
    if (!operands.add(tensor))
      return false;
  if (operands.tensors.size() + numReturned + updated.size() != numOperands)
    return false;
  for (size_t position : updated)
    for (size_t i = 0; i < operands.tensors.size(); ++i)
      if (i != position &&
          areClose(operands.tensors[position], operands.tensors[i]))
        return false;

  const Torch &torch = Torch::get();
  auto needsGradient = [&](nb::handle x) { return torch.needsGradient(x); };
  return !torch.tracksGradients() ||
         (std::ranges::none_of(operands.objects, needsGradient) &&
          std::none_of(watched.begin(), watched.end(), needsGradient));
}

bool WarmCalls::addResults(nb::handle out, const nb::tuple &types,
                           Operands &operands) const {
  if (out.is_none()) {
    for (nb::handle type : types)
      if (!operands.add(Torch::get().allocate(operands.objects.front(), type)))
        return false;
  } else if (PyTuple_CheckExact(out.ptr())
                 ? !operands.addAll(nb::borrow<nb::tuple>(out))
                 : !operands.add(out)) {
    return false;
  }
  for (size_t position : updated) {
    operands.objects.push_back(operands.objects[position]);
    operands.tensors.push_back(operands.tensors[position]);
  }
  return operands.tensors.size() == numOperands;
}

nb::object WarmCalls::run(const Request &request) const {
  if (known.empty())
    return nb::not_implemented();
  Operands operands(numOperands);
  std::optional<Form> form = readForm(request, operands);
  auto found = form ? known.find(*form) : known.end();
  if (found == known.end())
    return nb::not_implemented();
  // PyTorch releases the GIL, after which `found` may be gone.
  nb::tuple types = found->second;
  if (!completeArguments(operands))
    return nb::not_implemented();
  size_t numArguments = operands.tensors.size();
  if (!addResults(request.out, types, operands))
    return nb::not_implemented();

  const Torch &torch = Torch::get();
  // Results that this call has made need no test, and have no earlier version.
  size_t numMade = request.out.is_none() ? numReturned : 0;
  std::span<const nb::object> objects = operands.objects;
  for (const nb::object &x :
       objects.first(numArguments + numReturned - numMade))
    if (torch.isNegated(x))
      return nb::not_implemented();

  std::optional<GpufuseCall> call =
      makeCall(request, operands.tensors, numArguments);
  if (!call)
    return nb::not_implemented();
  runProgram(program, *call);

  if (auto overwritten = objects.subspan(numArguments + numMade);
      !overwritten.empty())
    torch.markWritten(toTuple(overwritten));
  auto returned = objects.subspan(numArguments, numReturned);
  if (!rebuild.is_none())
    return rebuild(toTuple(returned));
  return numReturned == 1 ? returned.front() : toTuple(returned);
}

/// Declines any keyword that is not a field of `Request`.
static nb::object runWithKeywords(const WarmCalls &calls,
                                  const nb::tuple &arguments,
                                  const nb::dict &keywords) {
  Request request = {arguments};
  for (auto [name, value] : keywords) {
    auto is = [&](const char *text) {
      return PyUnicode_CompareWithASCIIString(name.ptr(), text) == 0;
    };
    if (is("out"))
      request.out = value;
    else if (is("stream"))
      request.stream = value;
    else if (is("workspace"))
      request.workspace = value;
    else
      return nb::not_implemented();
  }
  return calls.run(request);
}

void gpufuse::python::defineWarmCalls(nb::module_ &module) {
  nb::class_<WarmCalls>(module, "WarmCalls")
      .def(nb::init<const api::Program &, nb::dict, nb::tuple,
                    std::vector<size_t>, nb::object>(),
           "program"_a, "held"_a, "watched"_a, "updated"_a, "rebuild"_a.none(),
           nb::keep_alive<1, 2>())
      .def(
          "remember",
          [](WarmCalls &calls, const nb::tuple &arguments, nb::handle out,
             nb::handle workspace, nb::handle stream,
             const nb::tuple &results) {
            calls.remember({arguments, out, workspace, stream}, results);
          },
          "arguments"_a, "out"_a.none(), "workspace"_a.none(),
          "stream"_a.none(), "results"_a)
      .def(
          "run",
          [](const WarmCalls &calls, const nb::tuple &arguments, nb::handle out,
             nb::handle workspace, nb::handle stream) {
            return calls.run({arguments, out, workspace, stream});
          },
          "arguments"_a, "out"_a.none(), "workspace"_a.none(),
          "stream"_a.none())
      .def("run_with_keywords", runWithKeywords);
}
