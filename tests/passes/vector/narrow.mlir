// RUN: lamina-opt %s -p narrow-lanes | filecheck %s

// The shift needs the carries.
// CHECK-LABEL: @quarter
// CHECK: arith.addi {{.*}} : vector<8xi16>
// CHECK: arith.shrui {{.*}} : vector<8xi16>
// CHECK-NEXT: arith.trunci {{.*}} : vector<8xi16> to vector<8xi8>
func.func @quarter(%a: vector<8xi8>, %b: vector<8xi8>) -> vector<8xi8> {
  %two = arith.constant dense<2> : vector<8xi64>
  %p = arith.extui %a : vector<8xi8> to vector<8xi64>
  %q = arith.extui %b : vector<8xi8> to vector<8xi64>
  %sum = arith.addi %p, %q : vector<8xi64>
  %shifted = arith.shrsi %sum, %two : vector<8xi64>
  %quarter = arith.trunci %shifted : vector<8xi64> to vector<8xi8>
  func.return %quarter : vector<8xi8>
}

// CHECK-LABEL: @only_low_bits_are_wanted
// CHECK: arith.addi {{.*}} : vector<8xi8>
func.func @only_low_bits_are_wanted(%a: vector<8xi64>, %b: vector<8xi64>) -> vector<8xi8> {
  %sum = arith.addi %a, %b : vector<8xi64>
  %low = arith.trunci %sum : vector<8xi64> to vector<8xi8>
  func.return %low : vector<8xi8>
}

// CHECK-LABEL: @stated_ranges
// CHECK: arith.maxsi {{.*}} : vector<8xi16>
// CHECK-NEXT: arith.extui {{.*}} : vector<8xi16> to vector<8xi64>
func.func @stated_ranges(%a: vector<8xi64> {lamina.range = [-5, 5]}, %b: vector<8xi64> {lamina.range = [0, 300]}) -> vector<8xi64> {
  %greater = arith.maxsi %a, %b : vector<8xi64>
  func.return %greater : vector<8xi64>
}

// CHECK-LABEL: @division_by_a_constant
// CHECK-NOT: div
// CHECK: arith.muli
// CHECK-NOT: div
func.func @division_by_a_constant(%a: vector<8xi8>) -> vector<8xi64> {
  %three = arith.constant dense<3> : vector<8xi64>
  %p = arith.extui %a : vector<8xi8> to vector<8xi64>
  %third = arith.floordivsi %p, %three : vector<8xi64>
  func.return %third : vector<8xi64>
}

// CHECK-LABEL: @unknown_ranges_stay_wide
// CHECK-NEXT: arith.floordivsi %a, %b : vector<8xi64>
func.func @unknown_ranges_stay_wide(%a: vector<8xi64>, %b: vector<8xi64>) -> vector<8xi8> {
  %quotient = arith.floordivsi %a, %b : vector<8xi64>
  %low = arith.trunci %quotient : vector<8xi64> to vector<8xi8>
  func.return %low : vector<8xi8>
}
