//===- Module.cpp - gpufuse._native, the C API in Python ------------------===//

#include "Arrays.h"
#include "Calls.h"
#include "WarmCalls.h"
#include "Xla.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <cstring>

namespace nb = nanobind;
using namespace nb::literals;
using namespace gpufuse;
using namespace gpufuse::python;

namespace {

/// Names in the IR, and so messages, may hold any bytes.
nb::object decode(const char *text) {
  return nb::bytes(text).attr("decode")("utf-8", "replace");
}

using Options = std::vector<std::pair<std::string, std::string>>;

/// Calls `function` with a GpufuseCompilation, and appends to `warnings` even
/// if that fails.
template <typename Function>
void callCompiler(const nb::bytes &source, const std::string &name,
                  const Options &options, nb::list warnings,
                  Function function) {
  std::vector<GpufuseOption> pairs;
  for (const auto &[option, value] : options)
    pairs.push_back({option.c_str(), value.c_str()});
  auto warn = [](const char *message, void *list) {
    nb::gil_scoped_acquire acquire;
    static_cast<nb::list *>(list)->append(decode(message));
  };
  // A zero follows every `bytes`. Counting it saves the compiler a copy of
  // text.
  bool isText = std::strlen(source.c_str()) == source.size();
  GpufuseCompilation compilation = {source.c_str(), source.size() + isText,
                                    name.c_str(),   pairs.data(),
                                    pairs.size(),   warn,
                                    &warnings};
  call([&] { return function(compilation); });
}

template <typename Integer>
nb::tuple toTuple(std::span<Integer> values) {
  nb::list list;
  for (Integer value : values)
    list.append(value);
  return nb::tuple(list);
}

/// (DLPack code, bits, shape, text, name) for each tensor.
nb::list describe(const GpufuseTensorSpec *specs, size_t count,
                  const api::Program &program,
                  decltype(&api::Program::getResultName) getName) {
  nb::list list;
  for (const GpufuseTensorSpec &spec : std::span(specs, count))
    list.append(nb::make_tuple(spec.dtype.code, spec.dtype.bits,
                               toTuple(std::span(spec.shape, spec.ndim)),
                               spec.text,
                               decode((program.*getName)(list.size()))));
  return list;
}

nb::tuple getSignature(const api::Program &program) {
  GpufuseSignature signature = program.getSignature();
  return nb::make_tuple(describe(signature.arguments, signature.numArguments,
                                 program, &api::Program::getArgumentName),
                        describe(signature.results, signature.numResults,
                                 program, &api::Program::getResultName));
}

nb::list getShapes(const nb::tuple &arguments) {
  Arrays arrays(arguments, nb::tuple(), nb::none(), /*stream=*/0);
  nb::list shapes;
  for (const DLTensor &tensor :
       std::span(arrays.getCall().arguments, arguments.size()))
    shapes.append(toTuple(std::span(tensor.shape, tensor.ndim)));
  return shapes;
}

nb::list getResultShapes(const api::Program &program,
                         const nb::tuple &arguments) {
  Arrays arrays(arguments, nb::tuple(), nb::none(), /*stream=*/0);
  nb::list shapes;
  std::vector<int64_t> shape;
  for (size_t i = 0; i < program.getSignature().numResults; ++i) {
    if (api::Error error = program.getResultShape(arrays.getCall().arguments,
                                                  arguments.size(), i, shape))
      throw Failure(error.getMessage());
    shapes.append(toTuple(std::span(shape)));
  }
  return shapes;
}

size_t getWorkspaceBytes(const api::Program &program,
                         const nb::tuple &arguments, const nb::tuple &results) {
  Arrays arrays(arguments, results, nb::none(), /*stream=*/0);
  size_t bytes = 0;
  call([&] { return program.getWorkspaceBytes(arrays.getCall(), bytes); });
  return bytes;
}

void run(const api::Program &program, const nb::tuple &arguments,
         const nb::tuple &results, nb::handle workspace,
         std::optional<uintptr_t> stream) {
  Arrays arrays(arguments, results, workspace, stream);
  runProgram(program, arrays.getCall());
}

api::Program storeArguments(const api::Program &program,
                            const std::vector<size_t> &positions,
                            const nb::tuple &values) {
  if (positions.size() != values.size())
    throw nb::value_error("each value needs one position");
  Arrays arrays(values, nb::tuple(), nb::none(), /*stream=*/0);
  api::Program stored;
  call([&] {
    return stored.storeArguments(program, positions.data(),
                                 arrays.getCall().arguments, positions.size());
  });
  return stored;
}

api::Program renameOrigins(const api::Program &program, const Options &pairs) {
  std::vector<const char *> origins, names;
  for (const auto &[origin, name] : pairs) {
    origins.push_back(origin.c_str());
    names.push_back(name.c_str());
  }
  api::Program renamed;
  call([&] {
    return renamed.renameOrigins(program, origins.data(), names.data(),
                                 pairs.size());
  });
  return renamed;
}

nb::bytes serialize(const api::Program &program) {
  std::string bytes;
  call([&] { return program.serialize(bytes); });
  return nb::bytes(bytes.data(), bytes.size());
}

api::Program load(const nb::bytes &path, GpufuseDriver driver) {
  api::Program program;
  call([&, file = path.c_str()] { return program.load(file, driver); });
  return program;
}

api::Program deserialize(const nb::bytes &data, GpufuseDriver driver) {
  api::Program program;
  std::string_view bytes(data.c_str(), data.size());
  call([&] { return program.deserialize(bytes, driver); });
  return program;
}

api::Program compile(const nb::bytes &source, const std::string &name,
                     const Options &options, const nb::list &warnings,
                     GpufuseDriver driver) {
  api::Program program;
  callCompiler(source, name, options, warnings, [&](const auto &compilation) {
    return program.compile(compilation, driver);
  });
  return program;
}

nb::object explain(const nb::bytes &source, const std::string &name,
                   const Options &options, const nb::list &warnings,
                   bool json) {
  GpufuseFormat format = json ? GPUFUSE_FORMAT_JSON : GPUFUSE_FORMAT_TEXT;
  std::string report;
  callCompiler(source, name, options, warnings, [&](const auto &compilation) {
    return api::explain(compilation, format, report);
  });
  return decode(report.c_str());
}

} // namespace

NB_MODULE(_native, module) {
  // Frameworks keep compiled graphs, and so programs, until the process ends.
  nb::set_leak_warnings(false);
  module.attr("version") = gpufuseGetVersion();
  if (nb::object python = nb::module_::import_("sys").attr("executable");
      !python.is_none())
    gpufuseSetPython(
        nb::bytes(nb::module_::import_("os").attr("fsencode")(python)).c_str());
  nb::exception<Failure> error(module, "Error", PyExc_RuntimeError);

  nb::enum_<GpufuseDriver>(module, "Driver")
      .value("gpu", GPUFUSE_DRIVER_GPU)
      .value("sim", GPUFUSE_DRIVER_SIMULATOR)
      .value("auto", GPUFUSE_DRIVER_AUTO);

  nb::class_<api::Program>(module, "Program")
      .def("signature", getSignature)
      .def("updates_in_place", &api::Program::updatesInPlace)
      .def("result_shapes", getResultShapes)
      .def("workspace_bytes", getWorkspaceBytes)
      .def("run", run, "arguments"_a, "results"_a, "workspace"_a.none(),
           "stream"_a.none())
      .def("store_arguments", storeArguments)
      .def("rename_origins", renameOrigins)
      .def("serialize", serialize)
      .def("prepare",
           [](const api::Program &program, int device) {
             call([&] { return program.prepare(device); });
           })
      .def("save", [](const api::Program &program, const nb::bytes &path) {
        call([&, file = path.c_str()] { return program.save(file); });
      });

  module.def("shapes", getShapes);
  module.def("load", load);
  module.def("deserialize", deserialize);
  module.def("compile", compile);
  module.def("explain", explain);
  defineWarmCalls(module);
  defineXlaFunctions(module);
}
