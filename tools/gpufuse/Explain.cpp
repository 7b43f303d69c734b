//===- Explain.cpp - gpufuse explain --------------------------------------===//

#include "Command.h"
#include "Input.h"
#include "gpufuse/Compiler/Compiler.h"
#include "gpufuse/Support/Status.h"

using namespace gpufuse;

namespace {

struct ExplainCommand : Command {
  ExplainCommand()
      : Command("explain",
                "Show the plan, and why each op was or was not fused") {}
  absl::Status run() override;

  cl::opt<std::string> input{cl::Positional, cl::Required,
                             cl::desc("<in.mlir>"), cl::sub(*this)};
  cl::opt<bool> json{"json", cl::desc("Print JSON"), cl::sub(*this)};
  CompileFlags flags{*this};
} command;

} // namespace

absl::Status ExplainCommand::run() {
  GPUFUSE_ASSIGN_OR_RETURN(CompileOptions options, flags.getOptions());
  GPUFUSE_ASSIGN_OR_RETURN(Source source, loadSource(input, options));
  GPUFUSE_ASSIGN_OR_RETURN(
      std::string text,
      explain(source, options, json ? ReportFormat::Json : ReportFormat::Text));
  return print(text);
}
