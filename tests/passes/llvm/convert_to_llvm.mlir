// RUN: lamina-opt %s -p outline-parallel,convert-to-llvm > %t
// RUN: filecheck %s < %t
// RUN: lamina-opt %t | filecheck %s
// RUN: mlir-opt-22 %t | lamina-opt | filecheck %s --check-prefix=BACK
// RUN: mlir-opt-22 %t --mlir-print-op-generic | lamina-opt | filecheck %s --check-prefix=BACK
// RUN: mlir-translate-22 %t --mlir-to-llvmir | filecheck %s --check-prefix=BACK

// CHECK: lamina.errors = ["out of memory{{.*}}", "too bright"]
// CHECK-SAME: lamina.level = "llvm"
// BACK: @lamina_entry
module attributes {
  lamina.errors = ["stale"],
  lamina.target = {triple = "x86_64-linux-gnu", cpu = "haswell", features = "avx2", scalar = false},
  lamina.signature = {
    name = "gamma", sizes = ["N"], outputs = [],
    parameters = [{name = "a", element = "f32", extents = ["N"]}, {name = "k", element = "f32", extents = []}]
  }
} {
  // CHECK: llvm.mlir.global internal constant @lamina.table(dense<[1.000000e+00, 0x7F800000]> : tensor<2xf32>)
  memref.global "private" constant @table : memref<2xf32> = dense<[1.0, 0x7F800000]>

  // CHECK-LABEL: llvm.func internal @lamina.gamma.task0
  // CHECK: llvm.alloca %{{.*}} x f32 {alignment = 64 : i64}
  // CHECK: llvm.call_intrinsic "llvm.masked.gather"
  // CHECK: llvm.fmul %{{.*}} {fastmathFlags = #llvm.fastmath<contract>} : vector<4xf32>
  // CHECK: llvm.store %{{.*}} {alignment = 4 : i64} : vector<4xf32>, !llvm.ptr
  // CHECK-NOT: @lamina_free
  // CHECK: llvm.func internal @lamina.gamma(%{{.*}}: !llvm.ptr {llvm.noalias}, %{{.*}}: f32, %{{.*}}: i64, %{{.*}}: i64) -> i32
  // CHECK: llvm.call @lamina_allocate
  // CHECK: llvm.call @lamina_parallel_for
  // CHECK: llvm.call @lamina_free(
  // CHECK: llvm.call @lamina_free_all
  // CHECK-NEXT: llvm.return
  // CHECK: llvm.func @lamina_entry(%{{.*}}: !llvm.ptr) -> i32
  func.func @gamma(%a: memref<?xf32>, %k: f32, %size: i64, %threads: i64) {
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %n = arith.index_cast %size : i64 to index
    %heap = memref.alloc(%n) : memref<?xf32>
    %ks = vector.broadcast %k : f32 to vector<4xf32>
    %ok = arith.cmpf olt, %k, %k : f32
    cf.assert %ok, "too bright"
    scf.for %i = %c0 to %n step %c1 {
      %stack = memref.alloc() : memref<16xf32>
      %table = memref.get_global @table : memref<2xf32>
      %lanes = vector.step : vector<4xindex>
      %v = vector.load %a[%i] : memref<?xf32>, vector<4xf32>
      %mask = arith.cmpf olt, %v, %ks : vector<4xf32>
      %g = vector.gather %table[%c0] [%lanes], %mask, %v : memref<2xf32>, vector<4xindex>, vector<4xi1>, vector<4xf32> into vector<4xf32>
      %m = vector.maskedload %a[%i], %mask, %g : memref<?xf32>, vector<4xi1>, vector<4xf32> into vector<4xf32>
      %p = arith.mulf %m, %ks fastmath<contract> : vector<4xf32>
      %root = math.sqrt %p : vector<4xf32>
      %minus = arith.negf %root : vector<4xf32>
      %s = arith.select %mask, %minus, %v : vector<4xi1>, vector<4xf32>
      vector.store %s, %stack[%c0] : memref<16xf32>, vector<4xf32>
      vector.maskedstore %heap[%i], %mask, %s : memref<?xf32>, vector<4xi1>, vector<4xf32>
      %whole = arith.fptosi %s : vector<4xf32> to vector<4xi32>
      %bytes = vector.bitcast %whole : vector<4xi32> to vector<16xi8>
      %sizes = math.absi %bytes : vector<16xi8>
      %q = arith.floordivsi %sizes, %bytes : vector<16xi8>
      %wide = arith.extui %q : vector<16xi8> to vector<16xi16>
      %most = vector.reduction <maxui>, %wide : vector<16xi16> into i16
      %sum = vector.reduction <add>, %s : vector<4xf32> into f32
      %either = scf.if %ok -> (f32) {
        scf.yield %sum : f32
      } else {
        %f = arith.uitofp %most : i16 to f32
        scf.yield %f : f32
      }
      memref.store %either, %a[%i] : memref<?xf32>
      memref.dealloc %stack : memref<16xf32>
    } {lamina.parallel = true}
    memref.dealloc %heap : memref<?xf32>
    func.return
  }
}
