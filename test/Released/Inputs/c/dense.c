// Runs a saved program with the runtime library alone:
//
//     gpufuse compile dense.mlir -o dense.gpf && ./dense dense.gpf
//
// The tensors are in host memory, so that this needs no CUDA headers. With
// device pointers, kDLCUDA and a stream, the same call copies nothing.

#include <gpufuse/CAPI/Runtime.h>

#include <stdio.h>
#include <stdlib.h>

enum { kRows = 5, kDepth = 64, kColumns = 32 };

static float x[kRows][kDepth], w[kDepth][kColumns], b[kColumns];
static float y[kRows][kColumns];

static void check(GpufuseError *error) {
  if (!error)
    return;
  fprintf(stderr, "error: %s\n", gpufuseErrorGetMessage(error));
  gpufuseErrorDestroy(error);
  exit(1);
}

static DLTensor describe(void *data, int ndim, int64_t *shape) {
  return (DLTensor){.data = data,
                    .device = {kDLCPU, 0},
                    .ndim = ndim,
                    .dtype = {kDLFloat, 32, 1},
                    .shape = shape};
}

// Small integers, so that the results are exact.
static void fillInputs(void) {
  for (int k = 0; k < kDepth; ++k) {
    for (int row = 0; row < kRows; ++row)
      x[row][k] = (float)(rand() % 7 - 3);
    for (int column = 0; column < kColumns; ++column)
      w[k][column] = (float)(rand() % 7 - 3);
  }
  for (int column = 0; column < kColumns; ++column)
    b[column] = (float)column;
}

static int countWrong(void) {
  int wrong = 0;
  for (int row = 0; row < kRows; ++row)
    for (int column = 0; column < kColumns; ++column) {
      float sum = b[column];
      for (int k = 0; k < kDepth; ++k)
        sum += x[row][k] * w[k][column];
      wrong += y[row][column] != (sum > 0 ? sum : 0);
    }
  return wrong;
}

int main(int argc, char **argv) {
  if (argc != 2) {
    fprintf(stderr, "usage: %s dense.gpf\n", argv[0]);
    return 1;
  }
  GpufuseProgram *program;
  check(gpufuseProgramLoad(argv[1], GPUFUSE_DRIVER_AUTO, &program));

  fillInputs();
  DLTensor arguments[] = {describe(x, 2, (int64_t[]){kRows, kDepth}),
                          describe(w, 2, (int64_t[]){kDepth, kColumns}),
                          describe(b, 1, (int64_t[]){kColumns})};
  DLTensor result = describe(y, 2, (int64_t[]){kRows, kColumns});
  GpufuseCall call = {.arguments = arguments,
                      .numArguments = 3,
                      .results = &result,
                      .numResults = 1};
  check(gpufuseProgramRun(program, &call));

  int wrong = countWrong();
  printf("%s: %d of %d elements are wrong\n",
         gpufuseProgramGetSignature(program).results[0].text, wrong,
         kRows * kColumns);
  gpufuseProgramDestroy(program);
  return wrong != 0;
}
