!matrix = memref<?x4xf32>
module @outer attributes {mark.note = "a", sym_visibility = "private"} {
  func.func private @declared(i32 {mark.a}, !matrix) -> (i32 {mark.b = 1}, f32) attributes {llvm.emit_c_interface}
  func.func private @nothing()
  func.func nested @"quoted name"(%a: i32, %m: !matrix {llvm.noalias}) -> i32 attributes {no_inline} {
    %r:2 = call @declared(%a, %m) {note} : (i32, !matrix) -> (i32, f32)
    %f = func.constant @nothing : () -> ()
    call_indirect %f() : () -> ()
    scf.execute_region {
      func.call @nothing() {no_inline} : () -> ()
      scf.yield
    }
    %c:2 = builtin.unrealized_conversion_cast %r#0, %r#1 : i32, f32 to i64, index
    %p = ub.poison : vector<4xf32>
    return %r#0 : i32
  }
  func.func @types(%a: tuple<i1, none>, %b: complex<f32>, %c: tensor<*xf32>, %d: si8, %e: ui16, %f: (i32) -> i32) -> ((i32) -> i32) {
    return %f : (i32) -> i32
  }
  func.func @never() {
    ub.unreachable
  }
  module {
    func.func @nothing() attributes {a = [1, 2.0, "x\0A", unit, @b::@c, i32], d = {z = 1 : i8, y = array<i32: 1, 2>}, e = dense<[[1.0], [2.0]]> : tensor<2x1xf32>} {
      return
    }
  }
}
module {}
