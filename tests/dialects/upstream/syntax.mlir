// RUN: lamina-opt %s | filecheck %s
// RUN: lamina-opt %s | lamina-opt | filecheck %s
// RUN: lamina-opt %s | mlir-opt-22 | lamina-opt | filecheck %s
// RUN: lamina-opt %s | mlir-opt-22 --mlir-print-op-generic | lamina-opt | filecheck %s

// CHECK: memref.global "private" constant @table : memref<3xf32> = dense<[0.000000e+00, -0.000000e+00, 0xFF800000]>
memref.global "private" constant @table : memref<3xf32> = dense<[0.0, -0.0, 0xFF800000]>

// CHECK-LABEL: @constants
func.func @constants() {
  // CHECK-NEXT: dense<[0.000000e+00, -0.000000e+00]> : vector<2xf32>
  %0 = arith.constant dense<[0.0, -0.0]> : vector<2xf32>
  // CHECK-NEXT: dense<0xFF800000> : vector<4xf32>
  %1 = arith.constant dense<0xFF800000> : vector<4xf32>
  // CHECK-NEXT: dense<[0x7E01, 5.960460e-08]> : vector<2xf16>
  %2 = arith.constant dense<[0x7E01, 0x0001]> : vector<2xf16>
  // CHECK-NEXT: dense<[true, false, true]> : vector<3xi1>
  %3 = arith.constant dense<[true, false, true]> : vector<3xi1>
  // CHECK-NEXT: dense<[-1, -128, 7]> : vector<3xi8>
  %4 = arith.constant dense<[255, -128, 7]> : vector<3xi8>
  // CHECK-NEXT: arith.constant -0.000000e+00 : f32
  %5 = arith.constant -0.0 : f32
  // CHECK-NEXT: arith.constant 0x7FF0000000000000 : f64
  %6 = arith.constant 0x7FF0000000000000 : f64
  func.return
}

// CHECK-LABEL: @lanes
func.func @lanes(%i: vector<4xi32>, %f: vector<4xf32>, %c: i1, %n: index) {
  // CHECK-NEXT: arith.cmpi ult, %{{.*}} {lamina.range = [0, 1]} : vector<4xi32>
  %0 = arith.cmpi ult, %i, %i {lamina.range = [0, 1]} : vector<4xi32>
  %1 = arith.cmpf une, %f, %f : vector<4xf32>
  // CHECK: arith.select %{{.*}} : vector<4xi1>, vector<4xf32>
  %2 = arith.select %1, %f, %f : vector<4xi1>, vector<4xf32>
  %3 = arith.select %c, %f, %f : vector<4xf32>
  // CHECK: arith.trunci %{{[^ ]*}} : vector<4xi32> to vector<4xi8>
  %4 = arith.trunci %i : vector<4xi32> to vector<4xi8>
  %5 = arith.extui %0 : vector<4xi1> to vector<4xi64>
  %6 = arith.truncf %f : vector<4xf32> to vector<4xf16>
  %7 = arith.fptoui %f : vector<4xf32> to vector<4xi32>
  %8 = arith.bitcast %f : vector<4xf32> to vector<4xi32>
  %9 = arith.index_cast %i : vector<4xi32> to vector<4xindex>
  // CHECK: arith.mulf %{{.*}} fastmath<contract> {lamina.note} : vector<4xf32>
  %10 = arith.mulf %f, %f fastmath<contract> {lamina.note} : vector<4xf32>
  %11 = arith.remf %f, %f : vector<4xf32>
  %12 = arith.negf %f {lamina.note} : vector<4xf32>
  %13 = arith.floordivsi %i, %i {lamina.note} : vector<4xi32>
  %14 = arith.addi %i, %i {lamina.note} : vector<4xi32>
  %15 = arith.shli %i, %i : vector<4xi32>
  %16 = math.fma %f, %f, %f {lamina.note} : vector<4xf32>
  %17 = math.absi %i {lamina.note} : vector<4xi32>
  %18 = math.ctpop %i : vector<4xi32>
  %19 = math.copysign %f, %f : vector<4xf32>
  %20 = math.roundeven %f : vector<4xf32>
  %21 = math.powf %f, %f : vector<4xf32>
  %22 = vector.step : vector<4xindex>
  %23 = vector.broadcast %n : index to vector<2xindex>
  // CHECK: vector.shuffle %{{.*}} [0, 5, 1] : vector<4xindex>, vector<2xindex>
  %24 = vector.shuffle %22, %23 [0, 5, 1] : vector<4xindex>, vector<2xindex>
  %25 = vector.extract %f[%n] {lamina.note} : f32 from vector<4xf32>
  %26 = vector.insert %25, %f [3] {lamina.note} : f32 into vector<4xf32>
  // CHECK: vector.reduction <minui>, %{{.*}} : vector<4xi32> into i32
  %27 = vector.reduction <minui>, %i : vector<4xi32> into i32
  %28 = vector.bitcast %i : vector<4xi32> to vector<16xi8>
  // CHECK: llvm.call_intrinsic "llvm.x86.sse2.psad.bw"(%{{.*}}) : (vector<16xi8>, vector<16xi8>) -> vector<2xi64>
  %29 = llvm.call_intrinsic "llvm.x86.sse2.psad.bw"(%28, %28) : (vector<16xi8>, vector<16xi8>) -> vector<2xi64>
  func.return
}

// CHECK-LABEL: @memory
func.func @memory(%n: index, %i: vector<4xi32>, %mask: vector<4xi1>, %ok: i1) {
  // CHECK-NEXT: memref.alloc(%{{.*}}) {lamina.name = "f"} : memref<?xf32>
  %a = memref.alloc(%n) {lamina.name = "f"} : memref<?xf32>
  %b = memref.alloc() : memref<4xf32>
  %t = memref.get_global @table : memref<3xf32>
  %p = memref.extract_aligned_pointer_as_index %a : memref<?xf32> -> index
  %x = memref.load %t[%n] {lamina.note} : memref<3xf32>
  memref.store %x, %b[%n] : memref<4xf32>
  %v = vector.load %a[%n] {lamina.note} : memref<?xf32>, vector<4xf32>
  // CHECK: vector.gather %{{.*}}[%{{.*}}] [%{{.*}}], %{{.*}} into vector<4xf32>
  %g = vector.gather %a[%n] [%i], %mask, %v : memref<?xf32>, vector<4xi32>, vector<4xi1>, vector<4xf32> into vector<4xf32>
  vector.scatter %a[%n] [%i], %mask, %g : memref<?xf32>, vector<4xi32>, vector<4xi1>, vector<4xf32>
  %m = vector.maskedload %a[%n], %mask, %g : memref<?xf32>, vector<4xi1>, vector<4xf32> into vector<4xf32>
  vector.maskedstore %a[%n], %mask, %m : memref<?xf32>, vector<4xi1>, vector<4xf32>
  vector.store %m, %a[%n] : memref<?xf32>, vector<4xf32>
  // CHECK: cf.assert %{{.*}}, "two\0Alines, \22quoted\22, \C3\A9"
  cf.assert %ok, "two\nlines, \"quoted\", é"
  %r:2 = scf.while (%u = %a, %w = %a) : (memref<?xf32>, memref<?xf32>) -> (memref<?xf32>, memref<?xf32>) {
    scf.condition(%ok) %u, %w : memref<?xf32>, memref<?xf32>
  } do {
  ^bb0(%u: memref<?xf32>, %w: memref<?xf32>):
    scf.yield %w, %u : memref<?xf32>, memref<?xf32>
  }
  scf.if %ok {
    scf.for %k = %n to %n step %n {
    } {lamina.parallel = true}
  } {lamina.note}
  memref.dealloc %a : memref<?xf32>
  func.return
}

// CHECK-LABEL: @loops
func.func @loops(%a: memref<?xf32>, %n: index, %zero: f32) {
  // CHECK-NEXT: affine.for %[[Y:.*]] = -2 to %[[N:.*]] step 4 {
  affine.for %y = -2 to %n step 4 {
    // CHECK-NEXT: max #map(%[[Y]]) to min #map1(%[[Y]])[%[[N]]] iter_args
    %sum = affine.for %x = max affine_map<(d0) -> (0, d0 - 1)>(%y) to min affine_map<(d0)[s0] -> (d0 + 4, s0)>(%y)[%n] iter_args(%s = %zero) -> (f32) {
      // CHECK-NEXT: [%[[Y]] * symbol(%[[N]]) + (%{{.*}} + 1) floordiv 2 - 5] {lamina.note} : memref<?xf32>
      %v = affine.load %a[%y * symbol(%n) + (%x + 1) floordiv 2 - 5] {lamina.note} : memref<?xf32>
      affine.yield %v : f32
    }
    // CHECK: [(-%[[Y]] + 5) mod 3] : memref<?xf32>
    affine.store %sum, %a[(-%y + 5) mod 3] : memref<?xf32>
  // CHECK-NEXT: } {lamina.parallel = true}
  } {lamina.parallel = true}
  func.return
}
