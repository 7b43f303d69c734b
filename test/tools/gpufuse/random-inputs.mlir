// Random inputs keep indices in their table and logarithms finite.
// RUN: gpufuse run %s --device sim --arch sm_80 --check --outputs %t.safetensors
// RUN: tail -c 1024 %t.safetensors | od -An -v -tf4 -w4 | sort -u > %t.values
// RUN: not grep -e nan -e inf %t.values
// RUN: test $(wc -l < %t.values) -eq 11

#id = affine_map<(i) -> (i)>
func.func @main(%table: tensor<11xf32>, %indices: tensor<256xi32>) -> tensor<256xf32> {
  %empty = tensor.empty() : tensor<256xf32>
  %y = linalg.generic {indexing_maps = [#id, #id], iterator_types = ["parallel"]}
      ins(%indices : tensor<256xi32>) outs(%empty : tensor<256xf32>) {
  ^bb0(%narrow: i32, %unused: f32):
    %index = arith.index_cast %narrow : i32 to index
    %entry = tensor.extract %table[%index] : tensor<11xf32>
    %log = math.log %entry : f32
    linalg.yield %log : f32
  } -> tensor<256xf32>
  return %y : tensor<256xf32>
}
