//===- Command.h - What the subcommands share -------------------*- C++ -*-===//
//
// A subcommand is a static object of a class that derives from Command and has
// its options as members:
//
//     struct Hello : Command {
//       Hello() : Command("hello", "Greet the user") {}
//       absl::Status run() override { return print("hello, " + name + "\n"); }
//       cl::opt<std::string> name{"name", cl::sub(*this)};
//     } hello;
//
//===----------------------------------------------------------------------===//

#ifndef GPUFUSE_TOOLS_GPUFUSE_COMMAND_H
#define GPUFUSE_TOOLS_GPUFUSE_COMMAND_H

#include "gpufuse/Compiler/Options.h"
#include "gpufuse/Runtime/Driver.h"

#include "llvm/Support/CommandLine.h"

#include <deque>

namespace gpufuse {

namespace cl = llvm::cl;

class Command : public cl::SubCommand {
public:
  Command(llvm::StringRef name, llvm::StringRef description);
  virtual ~Command() = default;

  /// An error is printed, and makes the exit status 1.
  virtual absl::Status run() = 0;

  /// In alphabetical order.
  static llvm::ArrayRef<Command *> getAll();
};

/// The options of every subcommand that plans or compiles.
class CompileFlags {
public:
  explicit CompileFlags(Command &command);

  /// Their warnings go to stderr.
  absl::StatusOr<CompileOptions> getOptions() const;
  /// Warns of each given option that a compiled program has already settled.
  void warnIfUnusedByProgram() const;

private:
  std::deque<cl::list<std::string>> flags;
};

/// `--device`.
class DeviceFlag {
public:
  explicit DeviceFlag(Command &command);
  /// Under `auto`, says on stderr what it took.
  absl::StatusOr<const Driver *> open(int ordinal) const;

private:
  cl::opt<std::string> kind;
};

/// Puts the absence of a GPU in few words.
std::string explainNoGpu(const absl::Status &status);

/// Results go to stdout.
absl::Status print(std::string_view text);
/// Progress and warnings go to stderr, as "gpufuse: text".
void note(const std::string &text);
void warn(const std::string &text);

} // namespace gpufuse

#endif // GPUFUSE_TOOLS_GPUFUSE_COMMAND_H
