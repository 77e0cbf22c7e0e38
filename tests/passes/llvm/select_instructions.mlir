// RUN: lamina-opt %s -p 'set-target{triple="x86_64-linux-gnu" cpu="haswell" features="avx2"},select-instructions' | filecheck %s --check-prefixes=CHECK,AVX2
// RUN: lamina-opt %s -p 'set-target{triple="x86_64-linux-gnu" cpu="znver4" features="avx2 avx512bw avx512vbmi"},select-instructions' | filecheck %s --check-prefixes=CHECK,AVX512
// RUN: lamina-opt %s -p 'set-target{triple="riscv64-linux-gnu" cpu="generic-rv64"},select-instructions' | filecheck %s --check-prefix=OTHER

// OTHER-NOT: llvm.call_intrinsic
// OTHER: vector.gather %table
// OTHER-NOT: llvm.call_intrinsic

// The table is loaded before the loop.
// CHECK-LABEL: @small_table
// CHECK: vector.load %table
// CHECK: scf.for
// CHECK-NOT: vector.{{gather|load}}
// AVX2: llvm.x86.avx2.pshuf.b
// AVX512: llvm.x86.avx512.vpermi2var.qi.256
// CHECK-NOT: vector.gather
func.func @small_table(%table: memref<64xi8>, %keys: vector<32xi32>, %out: memref<?xi8>, %n: index) {
  %zero = arith.constant 0 : index
  %every = arith.constant dense<true> : vector<32xi1>
  %nothing = arith.constant dense<0> : vector<32xi8>
  scf.for %i = %zero to %n step %n {
    %v = vector.gather %table[%zero] [%keys], %every, %nothing : memref<64xi8>, vector<32xi32>, vector<32xi1>, vector<32xi8> into vector<32xi8>
    vector.store %v, %out[%i] : memref<?xi8>, vector<32xi8>
  }
  func.return
}

// CHECK-LABEL: @table_that_the_loop_changes
// CHECK: scf.for
// CHECK-NEXT: vector.gather
func.func @table_that_the_loop_changes(%table: memref<64xi8>, %keys: vector<32xi32>, %n: index) {
  %zero = arith.constant 0 : index
  %every = arith.constant dense<true> : vector<32xi1>
  %nothing = arith.constant dense<0> : vector<32xi8>
  scf.for %i = %zero to %n step %n {
    %v = vector.gather %table[%zero] [%keys], %every, %nothing : memref<64xi8>, vector<32xi32>, vector<32xi1>, vector<32xi8> into vector<32xi8>
    vector.store %v, %table[%i] : memref<64xi8>, vector<32xi8>
  }
  func.return
}

// The second of the short loads starts early, so as to end where the long one did.
// CHECK-LABEL: @strided_load
// CHECK: vector.load %a[%i] : memref<?xi16>, vector<8xi16>
// CHECK: arith.constant 7 : index
// CHECK: vector.load {{.*}} vector<8xi16>
// AVX2: llvm.x86.ssse3.pshuf.b.128
// AVX512-NEXT: [0, 2, 4, 6, 9, 11, 13, 15]
func.func @strided_load(%a: memref<?xi16>, %i: index) -> vector<8xi16> {
  %all = vector.load %a[%i] : memref<?xi16>, vector<15xi16>
  %even = vector.shuffle %all, %all [0, 2, 4, 6, 8, 10, 12, 14] : vector<15xi16>, vector<15xi16>
  func.return %even : vector<8xi16>
}

// CHECK-LABEL: @weighted_channels
// CHECK-NOT: arith.muli
// CHECK: llvm.x86.ssse3.pmadd.ub.sw.128
// CHECK-NEXT: return
func.func @weighted_channels(%a: memref<?xi8>, %i: index) -> vector<8xi16> {
  %weight = arith.constant dense<100> : vector<8xi16>
  %all = vector.load %a[%i] : memref<?xi8>, vector<16xi8>
  %even = vector.shuffle %all, %all [0, 2, 4, 6, 8, 10, 12, 14] : vector<16xi8>, vector<16xi8>
  %odd = vector.shuffle %all, %all [1, 3, 5, 7, 9, 11, 13, 15] : vector<16xi8>, vector<16xi8>
  %p = arith.extui %even : vector<8xi8> to vector<8xi16>
  %q = arith.extui %odd : vector<8xi8> to vector<8xi16>
  %scaled = arith.muli %p, %weight : vector<8xi16>
  %sum = arith.subi %scaled, %q : vector<8xi16>
  func.return %sum : vector<8xi16>
}

// The instruction takes unsigned bytes only.
// CHECK-LABEL: @signed_channels
// CHECK-NOT: pmadd
// CHECK: arith.addi
func.func @signed_channels(%a: memref<?xi8>, %i: index) -> vector<8xi16> {
  %all = vector.load %a[%i] : memref<?xi8>, vector<16xi8>
  %even = vector.shuffle %all, %all [0, 2, 4, 6, 8, 10, 12, 14] : vector<16xi8>, vector<16xi8>
  %odd = vector.shuffle %all, %all [1, 3, 5, 7, 9, 11, 13, 15] : vector<16xi8>, vector<16xi8>
  %p = arith.extsi %even : vector<8xi8> to vector<8xi16>
  %q = arith.extsi %odd : vector<8xi8> to vector<8xi16>
  %sum = arith.addi %p, %q : vector<8xi16>
  func.return %sum : vector<8xi16>
}

// CHECK-LABEL: @high_product
// AVX2: llvm.x86.avx2.pmulhu.w
// AVX512: llvm.x86.avx512.pmulhu.w.512
// CHECK-NOT: arith.muli
func.func @high_product(%a: vector<32xi16>) -> vector<32xi16> {
  %third = arith.constant dense<21846> : vector<32xi32>
  %half = arith.constant dense<16> : vector<32xi32>
  %wide = arith.extui %a : vector<32xi16> to vector<32xi32>
  %product = arith.muli %wide, %third : vector<32xi32>
  %high = arith.shrui %product, %half : vector<32xi32>
  %short = arith.trunci %high : vector<32xi32> to vector<32xi16>
  func.return %short : vector<32xi16>
}

// A pack saturates, so it needs a range.
// CHECK-LABEL: @pack
// AVX2: llvm.x86.avx2.packuswb
// AVX512: llvm.x86.avx512.packuswb.512
// CHECK: arith.trunci %b
func.func @pack(%a: vector<64xi16>, %b: vector<64xi16>) -> (vector<64xi8>, vector<64xi8>) {
  %small = arith.andi %a, %b {lamina.range = [0, 255]} : vector<64xi16>
  %fits = arith.trunci %small : vector<64xi16> to vector<64xi8>
  %wraps = arith.trunci %b : vector<64xi16> to vector<64xi8>
  func.return %fits, %wraps : vector<64xi8>, vector<64xi8>
}

// The pack's permute and the one that restores the order are left for LLVM to cancel.
// CHECK-LABEL: @widened_by_unpacks
// CHECK-NOT: arith.extui
// CHECK: pmadd
// CHECK-NOT: arith.extui
// CHECK: packuswb
func.func @widened_by_unpacks(%a: vector<64xi8>, %b: vector<64xi8>, %c: vector<64xi8>) -> vector<64xi8> {
  %two = arith.constant dense<2> : vector<64xi16>
  %p = arith.extui %a : vector<64xi8> to vector<64xi16>
  %q = arith.extui %b : vector<64xi8> to vector<64xi16>
  %r = arith.extui %c : vector<64xi8> to vector<64xi16>
  %pair = arith.addi %p, %q : vector<64xi16>
  %sum = arith.addi %pair, %r : vector<64xi16>
  %quarter = arith.shrui %sum, %two {lamina.range = [0, 191]} : vector<64xi16>
  %bytes = arith.trunci %quarter : vector<64xi16> to vector<64xi8>
  func.return %bytes : vector<64xi8>
}

// CHECK-LABEL: @nearest_integer
// CHECK-NOT: math.roundeven
// AVX2: llvm.x86.avx.cvt.ps2dq.256
// AVX512: llvm.x86.avx512.mask.cvtps2dq.512
func.func @nearest_integer(%a: vector<16xf32>) -> vector<16xi32> {
  %whole = math.roundeven %a : vector<16xf32>
  %converted = arith.fptosi %whole : vector<16xf32> to vector<16xi32>
  func.return %converted : vector<16xi32>
}

// Only the sum of all lanes matters, so eight bytes at a time go into one.
// CHECK-LABEL: @sum_of_bytes
// CHECK: psad.bw
// CHECK-NOT: arith.extui
func.func @sum_of_bytes(%v: vector<32xi8>, %start: vector<32xi64>, %n: index) -> i64 {
  %lanes = scf.for %i = %n to %n step %n iter_args(%sum = %start) -> (vector<32xi64>) {
    %wide = arith.extui %v : vector<32xi8> to vector<32xi64>
    %next = arith.addi %sum, %wide : vector<32xi64>
    scf.yield %next : vector<32xi64>
  }
  %total = vector.reduction <add>, %lanes : vector<32xi64> into i64
  func.return %total : i64
}

// CHECK-LABEL: @all_inside
// AVX2: arith.andi {{.*}} : vector<16xi32>
// AVX2: vector.reduction <and>, {{.*}} : vector<8xi1>
// AVX512: arith.andi {{.*}} : vector<16xi1>
func.func @all_inside(%v: vector<16xf32>, %lo: vector<16xf32>, %hi: vector<16xf32>) -> i1 {
  %above = arith.cmpf ole, %lo, %v : vector<16xf32>
  %below = arith.cmpf ole, %v, %hi : vector<16xf32>
  %inside = arith.andi %above, %below : vector<16xi1>
  %all = vector.reduction <and>, %inside : vector<16xi1> into i1
  func.return %all : i1
}

// CHECK-LABEL: @update_of_some_lanes
// CHECK: arith.select
// AVX2-NEXT: llvm.arithmetic.fence
// CHECK-NEXT: vector.store
func.func @update_of_some_lanes(%x: memref<?xf32>, %i: index, %mask: vector<8xi1>, %new: vector<8xf32>) {
  %old = vector.load %x[%i] : memref<?xf32>, vector<8xf32>
  %chosen = arith.select %mask, %new, %old : vector<8xi1>, vector<8xf32>
  vector.store %chosen, %x[%i] : memref<?xf32>, vector<8xf32>
  func.return
}
