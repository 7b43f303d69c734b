// Prints the processor time of a warm call, in microseconds.
//
//     call-overhead program.gpf ROWS
//
// ROWS stands for each dynamic extent. The tensors' addresses are made up, so
// GPUFUSE_DRIVER must name the driver that does nothing.

#include "gpufuse/CAPI/Runtime.h"

#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { kMaxTensors = 16, kMaxRank = 16, kRounds = 20, kCallsARound = 10000 };

static void check(GpufuseError *error) {
  if (!error)
    return;
  fprintf(stderr, "error: %s\n", gpufuseErrorGetMessage(error));
  exit(1);
}

static double timeRound(const GpufuseProgram *program,
                        const GpufuseCall *call) {
  clock_t start = clock();
  for (int i = 0; i < kCallsARound; ++i)
    check(gpufuseProgramRun(program, call));
  return 1e6 * (double)(clock() - start) / CLOCKS_PER_SEC / kCallsARound;
}

int main(int argc, char **argv) {
  if (argc != 3 || !getenv("GPUFUSE_DRIVER"))
    return 1;
  GpufuseProgram *program;
  check(gpufuseProgramLoad(argv[1], GPUFUSE_DRIVER_GPU, &program));
  GpufuseSignature signature = gpufuseProgramGetSignature(program);
  size_t numArguments = signature.numArguments;
  if (numArguments + signature.numResults > kMaxTensors)
    return 1;

  DLTensor tensors[kMaxTensors];
  int64_t shapes[kMaxTensors][kMaxRank];
  for (size_t i = 0; i < numArguments + signature.numResults; ++i) {
    GpufuseTensorSpec spec = i < numArguments
                                 ? signature.arguments[i]
                                 : signature.results[i - numArguments];
    for (int d = 0; d < spec.ndim; ++d)
      shapes[i][d] =
          spec.shape[d] == GPUFUSE_DYNAMIC ? atoll(argv[2]) : spec.shape[d];
    tensors[i] = (DLTensor){.data = (void *)((i + 1) << 32),
                            .device = {kDLCUDA, 0},
                            .ndim = spec.ndim,
                            .dtype = spec.dtype,
                            .shape = shapes[i]};
  }
  GpufuseCall call = {tensors, numArguments, tensors + numArguments,
                      signature.numResults};

  double best = timeRound(program, &call);
  for (int round = 1; round < kRounds; ++round) {
    double us = timeRound(program, &call);
    best = us < best ? us : best;
  }
  printf("%.3f\n", best);
  gpufuseProgramDestroy(program);
}
