// RUN: lamina-opt %s -p 'set-target{triple="x86_64-linux-gnu" cpu="haswell" features="avx2 fma"},expand-math' | filecheck %s
// RUN: lamina-opt %s -p 'set-target{triple="x86_64-linux-gnu" cpu="x86-64"},expand-math' | filecheck %s --check-prefix=PLAIN

// CHECK-LABEL: @polynomial
// CHECK-NOT: math.exp
// CHECK: math.fma
// CHECK-NOT: math.exp
// PLAIN-LABEL: @polynomial
// PLAIN-NOT: math.{{exp|fma}}
// PLAIN: return
func.func @polynomial(%x: f32) -> f32 {
  %y = math.exp %x : f32
  func.return %y : f32
}

// CHECK-LABEL: @huge_angles_take_a_slow_path
// CHECK: scf.if
// CHECK-NOT: math.sin
func.func @huge_angles_take_a_slow_path(%x: f32) -> f32 {
  %y = math.sin %x : f32
  func.return %y : f32
}

// CHECK-LABEL: @small_angles_need_none
// CHECK-NOT: {{scf.if|math.sin}}
func.func @small_angles_need_none(%x: f32) -> f32 {
  %y = math.sin %x {lamina.domain = [[-4.0, 4.0, false]]} : f32
  func.return %y : f32
}

// CHECK-LABEL: @instructions_stay
// CHECK-NEXT: math.sqrt %x
func.func @instructions_stay(%x: f32) -> f32 {
  %y = math.sqrt %x : f32
  func.return %y : f32
}
