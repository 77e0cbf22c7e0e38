// RUN: lamina-opt %s --canonicalize=test-convergence | filecheck %s

// CHECK-LABEL: @integers_wrap
// CHECK-NEXT:    %c-4_i8 = arith.constant -4 : i8
// CHECK-NEXT:    %c124_i8 = arith.constant 124 : i8
// CHECK-NEXT:    %c-128_i8 = arith.constant -128 : i8
// CHECK-NEXT:    return %c-128_i8, %c124_i8, %c-4_i8
func.func @integers_wrap() -> (i8, i8, i8) {
  %most = arith.constant 127 : i8
  %one = arith.constant 1 : i8
  %two = arith.constant 2 : i8
  %minus = arith.constant -7 : i8
  %0 = arith.addi %most, %one : i8
  %1 = arith.divui %minus, %two : i8
  %2 = arith.floordivsi %minus, %two : i8
  return %0, %1, %2 : i8, i8, i8
}

// CHECK-LABEL: @undefined_results_stay
// CHECK:         arith.divsi %one, %zero
// CHECK-NEXT:    arith.divsi %least, %minus
// CHECK-NEXT:    arith.shli %one, %eight
// CHECK-NEXT:    arith.fptosi %large
func.func @undefined_results_stay() -> (i8, i8, i8, i8) {
  %zero = arith.constant 0 : i8
  %one = arith.constant 1 : i8
  %minus = arith.constant -1 : i8
  %eight = arith.constant 8 : i8
  %least = arith.constant -128 : i8
  %large = arith.constant 128.0 : f32
  %0 = arith.divsi %one, %zero : i8
  %1 = arith.divsi %least, %minus : i8
  %2 = arith.shli %one, %eight : i8
  %3 = arith.fptosi %large : f32 to i8
  return %0, %1, %2, %3 : i8, i8, i8, i8
}

// Rounding to a double on the way would make a tie, and give 2**60.
// CHECK-LABEL: @rounds_once
// CHECK-NEXT:    arith.constant {{1.15292164e\+18|0x5D800001}} : f32
func.func @rounds_once() -> f32 {
  %0 = arith.constant 0x1000001000000001 : i64
  %1 = arith.sitofp %0 : i64 to f32
  return %1 : f32
}

// CHECK-LABEL: @float_identities
// CHECK:         %[[SUM:.*]] = arith.addf %x, %zero
// CHECK-NEXT:    %[[PRODUCT:.*]] = arith.mulf %x, %zero
// CHECK-NEXT:    %[[DIFFERENCE:.*]] = arith.subf %x, %x
// CHECK-NEXT:    %[[SAME:.*]] = arith.cmpf oeq, %x, %x
// CHECK-NEXT:    return %[[SUM]], %[[PRODUCT]], %[[DIFFERENCE]], %[[SAME]], %x, %x, %zero
func.func @float_identities(%x: f32) -> (f32, f32, f32, i1, f32, f32, f32) {
  %zero = arith.constant 0.0 : f32
  %minus = arith.constant -0.0 : f32
  %one = arith.constant 1.0 : f32
  %0 = arith.addf %x, %zero : f32
  %1 = arith.mulf %x, %zero : f32
  %2 = arith.subf %x, %x : f32
  %3 = arith.cmpf oeq, %x, %x : f32
  %4 = arith.addf %minus, %x : f32
  %5 = arith.mulf %one, %x : f32
  %6 = arith.mulf %x, %zero fastmath<fast> : f32
  return %0, %1, %2, %3, %4, %5, %6 : f32, f32, f32, i1, f32, f32, f32
}

// CHECK-LABEL: @zeros_of_two_signs_are_no_splat
// CHECK:         arith.subf
func.func @zeros_of_two_signs_are_no_splat(%v: vector<2xf32>) -> vector<2xf32> {
  %zeros = arith.constant dense<[0.0, -0.0]> : vector<2xf32>
  %0 = arith.subf %v, %zeros : vector<2xf32>
  return %0 : vector<2xf32>
}

// CHECK-LABEL: @chains
// CHECK-NEXT:    %c8_i32 = arith.constant 8 : i32
// CHECK-NEXT:    %[[SUM:.*]] = arith.addi %a, %c8_i32 : i32
// CHECK-NEXT:    %[[TEST:.*]] = arith.cmpi sge, %a, %b
// CHECK-NEXT:    return %[[SUM]], %b, %[[TEST]]
func.func @chains(%a: i32, %b: i32) -> (i32, i32, i1) {
  %four = arith.constant 4 : i32
  %true = arith.constant true
  %0 = arith.addi %four, %a overflow<nsw> : i32
  %1 = arith.addi %0, %four overflow<nsw> : i32
  %2 = arith.addi %a, %b : i32
  %3 = arith.subi %2, %a : i32
  %4 = arith.cmpi slt, %a, %b : i32
  %5 = arith.xori %4, %true : i1
  return %1, %3, %5 : i32, i32, i1
}

// CHECK-LABEL: @only_a_cast_that_loses_nothing_is_undone
// CHECK-NEXT:    arith.index_cast %n : index to i32
// CHECK-NEXT:    %[[BACK:.*]] = arith.index_cast
// CHECK-NEXT:    return %[[BACK]], %a
func.func @only_a_cast_that_loses_nothing_is_undone(%n: index, %a: i32) -> (index, i32) {
  %0 = arith.index_cast %n : index to i32
  %1 = arith.index_cast %0 : i32 to index
  %2 = arith.index_cast %a : i32 to index
  %3 = arith.index_cast %2 : index to i32
  return %1, %3 : index, i32
}

// CHECK-LABEL: @lanes
// CHECK-NEXT:    %c6_i32 = arith.constant 6 : i32
// CHECK-NEXT:    return %c6_i32, %a
func.func @lanes(%a: i32) -> (i32, i32) {
  %two = arith.constant 2 : i32
  %steps = arith.constant dense<[[0, 1], [3, 4]]> : vector<2x2xi32>
  %0 = vector.broadcast %two : i32 to vector<2x2xi32>
  %1 = arith.muli %steps, %0 : vector<2x2xi32>
  %2 = vector.insert %a, %1[0, 1] : i32 into vector<2x2xi32>
  %3 = vector.extract %2[1, 0] : i32 from vector<2x2xi32>
  %4 = vector.extract %2[0, 1] : i32 from vector<2x2xi32>
  return %3, %4 : i32, i32
}
