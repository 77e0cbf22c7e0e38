// RUN: lamina-opt %s --lower-curves --split-input-file --verify-diagnostics | filecheck %s

// CHECK-LABEL: @ease
// CHECK: %[[T:.*]] = arith.minnumf
// CHECK: arith.mulf %[[T]], %[[T]] : f64
// CHECK-NOT: curves.smoothstep
func.func @ease(%low: f64, %high: f64, %v: f64) -> f64 {
  %eased = curves.smoothstep %v from %low to %high : f64
  return %eased : f64
}

// -----

func.func @no_width(%edge: f32, %v: f32) -> f32 {
  // expected-error @below {{expected two edges}}
  %eased = curves.smoothstep %v from %edge to %edge : f32
  return %eased : f32
}
