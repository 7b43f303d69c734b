//===- Main.cpp - The gpufuse command -------------------------------------===//

#include "Command.h"

#include "llvm/Support/Format.h"
#include "llvm/Support/InitLLVM.h"

#include <unistd.h>

#include <csignal>
#include <new>

using namespace gpufuse;
using llvm::StringRef;

static void printUsage(llvm::raw_ostream &os) {
  os << "gpufuse compiles tensor programs to fused NVIDIA kernels.\n\n"
        "usage: gpufuse <subcommand> [options]\n\n";
  for (const Command *command : Command::getAll())
    os << "  " << llvm::left_justify(command->getName(), 10)
       << command->getDescription() << "\n";
  os << "\n`gpufuse <subcommand> --help` lists its options.\n";
}

static int report(const absl::Status &status) {
  if (status.ok())
    return 0;
  StringRef message(status.message().data(), status.message().size());
  // A diagnostic starts with its location, and says "error" itself.
  if (!message.split('\n').first.contains(": error: "))
    llvm::errs() << "gpufuse: error: ";
  llvm::errs() << message.rtrim() << "\n";
  return 1;
}

static void reportOutOfMemory() {
  llvm::errs() << "gpufuse: error: out of memory\n";
  _exit(1);
}

int main(int argc, char **argv) {
  llvm::InitLLVM crashHandlers(argc, argv);
  llvm::setBugReportMsg("gpufuse crashed. Please report it with the input.\n");
  std::set_new_handler(reportOutOfMemory);
  // A file size limit then fails the write, as a full disk does.
  std::signal(SIGXFSZ, SIG_IGN);

  StringRef first = argc > 1 ? argv[1] : "";
  if (first == "--version")
    return report(print("gpufuse " GPUFUSE_VERSION "\n"));
  if (first == "--help" || first == "-h" || first == "help") {
    printUsage(llvm::outs());
    return 0;
  }
  for (Command *command : Command::getAll()) {
    if (command->getName() != first)
      continue;
    if (!cl::ParseCommandLineOptions(argc, argv, "", &llvm::errs()))
      return 1;
    return report(command->run());
  }
  if (!first.empty())
    llvm::errs() << "gpufuse: error: there is no subcommand '" << first
                 << "'\n\n";
  printUsage(llvm::errs());
  return 1;
}
