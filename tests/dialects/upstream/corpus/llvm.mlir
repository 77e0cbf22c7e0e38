llvm.mlir.global internal constant @text("hi\00") {addr_space = 0 : i32}
llvm.mlir.global external @computed() {addr_space = 0 : i32} : i32 {
  %0 = llvm.mlir.undef : i32
  llvm.return %0 : i32
}
llvm.func @printf(!llvm.ptr {llvm.noalias}, ...) -> i32
llvm.func internal hidden fastcc @helper() attributes {no_inline, passthrough = ["cold"], will_return} {
  llvm.unreachable
}
llvm.func @scalars(%a: i32, %x: f32, %p: !llvm.ptr, %v: vector<4xf32>, %k: vector<4xi1>, %ps: vector<4x!llvm.ptr>) -> i32 {
  %0 = llvm.sdiv exact %a, %a : i32
  %1 = llvm.or disjoint %a, %a : i32
  %2 = llvm.zext nneg %a : i32 to i64
  %3 = llvm.trunc %a overflow<nsw, nuw> : i32 to i1
  %4 = llvm.fcmp "olt" %x, %x {fastmathFlags = #llvm.fastmath<nnan, nsz>} : f32
  %5 = llvm.freeze %a : i32
  %6 = llvm.load volatile %p atomic acquire {alignment = 4 : i64} : !llvm.ptr -> i32
  llvm.store volatile %a, %p atomic release {alignment = 4 : i64, nontemporal} : i32, !llvm.ptr
  %7 = llvm.getelementptr inbounds %p[%a, 1] : (!llvm.ptr, i32) -> !llvm.ptr, !llvm.struct<"pair", (i32, ptr)>
  %8 = llvm.call @printf(%p, %a) vararg(!llvm.func<i32 (ptr, ...)>) : (!llvm.ptr, i32) -> i32
  %9 = llvm.call_intrinsic "llvm.sqrt"(%x) : (f32) -> f32
  %10 = llvm.cmpxchg %p, %a, %a acq_rel monotonic : !llvm.ptr, i32
  %11 = llvm.intr.masked.gather %ps, %k, %v {alignment = 4 : i32} : (vector<4x!llvm.ptr>, vector<4xi1>, vector<4xf32>) -> vector<4xf32>
  %12 = llvm.intr.vector.reduce.fmax(%v) : (vector<4xf32>) -> f32
  %13 = "llvm.intr.vector.reduce.or"(%k) : (vector<4xi1>) -> i1
  %14 = "llvm.intr.uadd.with.overflow"(%a, %a) : (i32, i32) -> !llvm.struct<(i32, i1)>
  %15 = llvm.intr.stepvector : vector<4xi32>
  %16 = llvm.intr.sadd.sat(%a, %a) : (i32, i32) -> i32
  %17 = llvm.intr.fshl(%a, %a, %a) : (i32, i32, i32) -> i32
  %18 = llvm.atomicrmw fmaximum %p, %x seq_cst : !llvm.ptr, f32
  llvm.intr.assume %3 : i1
  llvm.return %a : i32
}
