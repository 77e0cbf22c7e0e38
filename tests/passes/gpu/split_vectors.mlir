// RUN: lamina-opt %s -p gpu-split-vectors | filecheck %s
// RUN: lamina-opt %s -p 'set-target{triple=x86_64 cpu=any features=avx2 device=cpu has-long-vectors=true},gpu-split-vectors' | filecheck %s --check-prefix=LONG

gpu.module @kernels {
  // CHECK-LABEL: @carried
  // CHECK: scf.for {{.*}} -> (vector<16xi8>, vector<16xi8>, vector<3xi8>)
  // CHECK-COUNT-3: arith.addi {{.*}} : vector<
  // CHECK-NOT: vector.reduction
  // LONG: scf.for {{.*}} -> (vector<32xi8>, vector<3xi8>)
  gpu.func @carried(%m: memref<?xi8>, %i: index, %n: index) kernel {
    %zero = arith.constant dense<0> : vector<35xi8>
    %sums = scf.for %k = %i to %n step %n iter_args(%sum = %zero) -> vector<35xi8> {
      %more = arith.addi %sum, %sum : vector<35xi8>
      scf.yield %more : vector<35xi8>
    }
    %total = vector.reduction <add>, %sums : vector<35xi8> into i8
    memref.store %total, %m[%i] : memref<?xi8>
    gpu.return
  }

  // LONG-LABEL: @third
  // LONG-COUNT-2: arith.mului_extended {{.*}} : vector<16xi16>
  // LONG-NOT: xi32>
  // LONG: gpu.return
  gpu.func @third(%m: memref<?xi16>, %i: index) kernel {
    %factor = arith.constant dense<21846> : vector<32xi32>
    %half = arith.constant dense<16> : vector<32xi32>
    %short = vector.load %m[%i] : memref<?xi16>, vector<32xi16>
    %wide = arith.extui %short : vector<32xi16> to vector<32xi32>
    %product = arith.muli %wide, %factor : vector<32xi32>
    %high = arith.shrui %product, %half : vector<32xi32>
    %third = arith.trunci %high : vector<32xi32> to vector<32xi16>
    vector.store %third, %m[%i] : memref<?xi16>, vector<32xi16>
    gpu.return
  }

  // No lane past the end is read.
  // CHECK-LABEL: @odd_end
  // CHECK: %[[A:.*]] = vector.load %m[%i] : memref<?xf32>, vector<16xf32>
  // CHECK: arith.constant 14 : index
  // CHECK: %[[B:.*]] = vector.load {{.*}} vector<8xf32>
  // CHECK: vector.shuffle %[[A]], %[[B]] [0, 7, 14, 23]
  gpu.func @odd_end(%m: memref<?xf32>, %i: index) kernel {
    %run = vector.load %m[%i] : memref<?xf32>, vector<22xf32>
    %some = vector.shuffle %run, %run [0, 7, 14, 21] : vector<22xf32>, vector<22xf32>
    vector.store %some, %m[%i] : memref<?xf32>, vector<4xf32>
    gpu.return
  }

  // LONG-LABEL: @neighbours
  // LONG-NOT: vector.gather
  // LONG-COUNT-4: vector.load {{.*}} vector<2xf32>
  // CHECK-LABEL: @neighbours
  // CHECK-COUNT-2: vector.gather
  gpu.func @neighbours(%m: memref<?xf32>, %keys: memref<?xi32>, %i: index) kernel {
    %c1 = arith.constant 1 : index
    %all = arith.constant dense<true> : vector<4xi1>
    %zero = arith.constant dense<0.0> : vector<4xf32>
    %at = vector.load %keys[%i] : memref<?xi32>, vector<4xi32>
    %next = arith.addi %i, %c1 : index
    %a = vector.gather %m[%i] [%at], %all, %zero : memref<?xf32>, vector<4xi32>, vector<4xi1>, vector<4xf32> into vector<4xf32>
    %b = vector.gather %m[%next] [%at], %all, %zero : memref<?xf32>, vector<4xi32>, vector<4xi1>, vector<4xf32> into vector<4xf32>
    %sum = arith.addf %a, %b : vector<4xf32>
    vector.store %sum, %m[%i] : memref<?xf32>, vector<4xf32>
    gpu.return
  }
}
