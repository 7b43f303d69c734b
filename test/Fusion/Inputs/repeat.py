"""Prints a function that repeats one step, whose offsets grow with each repeat."""

import sys

TYPE = "tensor<6x10xf32>"
STEPS = {
    # Read the elements as 10x6, and transpose that.
    "riffle": f"""
%flat@ = tensor.collapse_shape %in [[0, 1]] : {TYPE} into tensor<60xf32>
%tall@ = tensor.expand_shape %flat@ [[0, 1]] output_shape [10, 6]
    : tensor<60xf32> into tensor<10x6xf32>
%out = linalg.transpose ins(%tall@ : tensor<10x6xf32>) outs(%in : {TYPE}) permutation = [1, 0]""",
    # The larger of each element and the one three columns on.
    "stencil": f"""
%head@ = tensor.extract_slice %in[0, 0] [6, 3] [1, 1] : {TYPE} to tensor<6x3xf32>
%tail@ = tensor.extract_slice %in[0, 3] [6, 7] [1, 1] : {TYPE} to tensor<6x7xf32>
%rolled@ = tensor.concat dim(1) %tail@, %head@ : (tensor<6x7xf32>, tensor<6x3xf32>) -> {TYPE}
%out = arith.maximumf %in, %rolled@ : {TYPE}""",
}

step, count = STEPS[sys.argv[1]], int(sys.argv[2])
print(f"func.func @main(%v0: {TYPE}) -> {TYPE} {{")
for i in range(count):
    print(step.replace("@", str(i)).replace("%in", f"%v{i}").replace("%out", f"%v{i + 1}"))
print(f"return %v{count} : {TYPE}\n}}")
