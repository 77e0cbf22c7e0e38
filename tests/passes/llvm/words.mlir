// RUN: lamina-opt %s -p 'set-target{triple="x86_64-linux-gnu" cpu="cascadelake" features="avx2 avx512bw avx512vnni"},select-instructions' | filecheck %s
// RUN: lamina-opt %s -p %avx2,select-instructions | filecheck %s --check-prefix=AVX2

// CHECK-LABEL: @a_sum_becomes_a_chain
// CHECK: %[[FIRST:.*]] = llvm.call_intrinsic "llvm.x86.avx512.vpdpbusd.512"(%total,
// CHECK: %[[SECOND:.*]] = llvm.call_intrinsic "llvm.x86.avx512.vpdpbusd.512"(%[[FIRST]],
// CHECK-NEXT: return %[[SECOND]]
// AVX2-LABEL: @a_sum_becomes_a_chain
// AVX2-NOT: {{packed|intrinsic}}
// AVX2-COUNT-8: arith.muli
// AVX2: return
func.func @a_sum_becomes_a_chain(%total: vector<16xi32>, %a: vector<16xi32>, %b: vector<16xi32>) -> vector<16xi32> {
  %ab = packed.dot_u8_i8 %a, %b : vector<16xi32>, vector<16xi32> -> vector<16xi32>
  %ba = packed.dot_u8_i8 %b, %a : vector<16xi32>, vector<16xi32> -> vector<16xi32>
  %both = arith.addi %ab, %ba : vector<16xi32>
  %sum = arith.addi %both, %total : vector<16xi32>
  return %sum : vector<16xi32>
}

// CHECK-LABEL: @fields_are_interleaved
// CHECK: vector.shuffle {{.*}} [0, 4, 1, 5, 2, 6, 3, 7]
// CHECK: vpdpwssd.128
// AVX2: sse2.pmadd.wd
func.func @fields_are_interleaved(%low: vector<4xi16>, %high: vector<4xi16>, %w: vector<4xi32>) -> vector<4xi32> {
  %step = arith.constant dense<65536> : vector<4xi32>
  %a = arith.extui %low : vector<4xi16> to vector<4xi32>
  %b = arith.extui %high : vector<4xi16> to vector<4xi32>
  %raised = arith.muli %b, %step : vector<4xi32>
  %word = arith.addi %a, %raised : vector<4xi32>
  %sum = packed.dot_i16_i16 %word, %w : vector<4xi32>, vector<4xi32> -> vector<4xi32>
  return %sum : vector<4xi32>
}

// CHECK-LABEL: @a_scalar_is_spelled_out
// CHECK-COUNT-2: arith.mulf
// CHECK-NEXT: arith.addf
func.func @a_scalar_is_spelled_out(%a: i32, %b: i32) -> f32 {
  %sum = packed.dot_bf16 %a, %b : i32, i32 -> f32
  return %sum : f32
}
