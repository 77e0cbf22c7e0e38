// Functions in which a careless loop pass would change the result. test_results.py runs each under every pass.
// RUN: lamina-opt %s --affine-loop-fusion 2> %t | filecheck %s

// One buffer for two arguments.
func.func private @shift(%from: memref<16xi32>, %to: memref<16xi32>) {
  affine.for %i = 1 to 16 {
    %v = affine.load %from[%i - 1] : memref<16xi32>
    affine.store %v, %to[%i] : memref<16xi32>
    %w = affine.load %from[%i - 1] : memref<16xi32>
    affine.store %w, %to[%i - 1] : memref<16xi32>
  }
  affine.for %i = 0 to 16 {
    %first = affine.load %from[0] : memref<16xi32>
    %v = affine.load %to[15 - %i] : memref<16xi32>
    %d = arith.subi %v, %first : i32
    affine.store %d, %to[%i] : memref<16xi32>
  }
  return
}

func.func @passed_twice(%X: memref<16xi32>) {
  call @shift(%X, %X) : (memref<16xi32>, memref<16xi32>) -> ()
  return
}

func.func @subview(%A: memref<16x16xi32>) {
  %V = memref.subview %A[1, 0] [8, 8] [1, 1] : memref<16x16xi32> to memref<8x8xi32, strided<[16, 1], offset: 16>>
  affine.for %i = 0 to 8 {
    affine.for %j = 0 to 8 {
      %v = affine.load %A[%i, %j + 1] : memref<16x16xi32>
      affine.store %v, %V[%i, %j] : memref<8x8xi32, strided<[16, 1], offset: 16>>
    }
  }
  return
}

func.func @strided_row(%A: memref<16x16xi32>, %X: memref<16xi32>) {
  %R = memref.subview %A[2, 1] [1, 7] [1, 2] : memref<16x16xi32> to memref<7xi32, strided<[2], offset: 33>>
  affine.for %i = 0 to 7 {
    %x = affine.load %X[%i] : memref<16xi32>
    affine.store %x, %R[%i] : memref<7xi32, strided<[2], offset: 33>>
    %seen = affine.load %A[2, 5] : memref<16x16xi32>
    affine.store %seen, %X[%i] : memref<16xi32>
  }
  affine.for %i = 0 to 7 {
    %v = affine.load %A[2, %i * 2 + 3] : memref<16x16xi32>
    affine.store %v, %X[%i + 8] : memref<16xi32>
  }
  return
}

func.func @flattened(%A: memref<16x16xi32>, %X: memref<16xi32>) {
  %F = memref.collapse_shape %A [[0, 1]] : memref<16x16xi32> into memref<256xi32>
  affine.for %i = 0 to 16 {
    %x = affine.load %X[%i] : memref<16xi32>
    affine.store %x, %A[0, %i] : memref<16x16xi32>
  }
  affine.for %i = 0 to 16 {
    %v = affine.load %F[%i + 2] : memref<256xi32>
    affine.store %v, %A[0, %i] : memref<16x16xi32>
    %third = affine.load %F[3] : memref<256xi32>
    affine.store %third, %X[%i] : memref<16xi32>
  }
  return
}

// CHECK-LABEL: @cast_temporary
// CHECK: memref.alloc() : memref<16xi32>
func.func @cast_temporary(%X: memref<16xi32>, %Y: memref<16xi32>) {
  %T = memref.alloc() : memref<16xi32>
  %C = memref.cast %T : memref<16xi32> to memref<?xi32>
  affine.for %i = 0 to 16 {
    %x = affine.load %X[%i] : memref<16xi32>
    affine.store %x, %T[%i] : memref<16xi32>
  }
  affine.for %i = 0 to 8 {
    %t = affine.load %T[%i] : memref<16xi32>
    affine.store %t, %Y[%i] : memref<16xi32>
  }
  %last = affine.load %C[15] : memref<?xi32>
  affine.store %last, %Y[15] : memref<16xi32>
  return
}

func.func @chosen(%X: memref<16xi32>, %Y: memref<16xi32>, %n: index, %k: i32) {
  %four = arith.constant 4 : index
  %is_small = arith.cmpi slt, %n, %four : index
  %Z = arith.select %is_small, %X, %Y : memref<16xi32>
  affine.for %i = 1 to 16 {
    %before = affine.load %X[%i] : memref<16xi32>
    %x = affine.load %X[%i - 1] : memref<16xi32>
    affine.store %x, %Z[%i] : memref<16xi32>
    %after = affine.load %X[%i] : memref<16xi32>
    %d = arith.subi %before, %after : i32
    affine.store %d, %Y[%i - 1] : memref<16xi32>
  }
  return
}

func.func @swapped(%X: memref<16xi32>, %Y: memref<16xi32>, %n: index) {
  %ends:2 = affine.for %t = 0 to %n iter_args(%P = %X, %Q = %Y) -> (memref<16xi32>, memref<16xi32>) {
    affine.for %i = 1 to 16 {
      %p = affine.load %P[%i - 1] : memref<16xi32>
      %x = affine.load %X[%i] : memref<16xi32>
      %d = arith.subi %p, %x : i32
      affine.store %d, %Q[%i] : memref<16xi32>
    }
    affine.yield %Q, %P : memref<16xi32>, memref<16xi32>
  }
  return
}

// Code that the analysis does not look into.
memref.global "private" @state : memref<1xi32> = dense<1>
func.func private @count() {
  %S = memref.get_global @state : memref<1xi32>
  %s = affine.load %S[0] : memref<1xi32>
  %twice = arith.addi %s, %s : i32
  affine.store %twice, %S[0] : memref<1xi32>
  return
}

func.func @global_and_call(%X: memref<16xi32>, %k: i32) {
  %S = memref.get_global @state : memref<1xi32>
  affine.store %k, %S[0] : memref<1xi32>
  affine.for %i = 0 to 16 {
    func.call @count() : () -> ()
    %s = affine.load %S[0] : memref<1xi32>
    affine.store %s, %X[%i] : memref<16xi32>
  }
  return
}

func.func private @negate_first(%T: memref<?xi32>) {
  %first = affine.load %T[0] : memref<?xi32>
  %second = affine.load %T[1] : memref<?xi32>
  %d = arith.subi %second, %first : i32
  affine.store %d, %T[0] : memref<?xi32>
  return
}

// CHECK-LABEL: @lent_temporary
// CHECK: memref.alloca() : memref<16xi32>
func.func @lent_temporary(%X: memref<16xi32>, %Y: memref<16xi32>) {
  %T = memref.alloca() : memref<16xi32>
  %C = memref.cast %T : memref<16xi32> to memref<?xi32>
  affine.for %i = 0 to 16 {
    %x = affine.load %X[%i] : memref<16xi32>
    affine.store %x, %T[%i] : memref<16xi32>
  }
  affine.for %i = 0 to 16 {
    %before = affine.load %T[0] : memref<16xi32>
    func.call @negate_first(%C) : (memref<?xi32>) -> ()
    %after = affine.load %T[0] : memref<16xi32>
    %d = arith.subi %before, %after : i32
    affine.store %d, %Y[%i] : memref<16xi32>
  }
  return
}

// CHECK-LABEL: @kept_temporary
// CHECK: memref.alloca() : memref<1xi32>
func.func @kept_temporary(%Y: memref<16xi32>, %k: i32) {
  %T = memref.alloca() : memref<16xi32>
  affine.for %i = 0 to 16 {
    affine.store %k, %T[%i] : memref<16xi32>
  }
  affine.for %i = 0 to 16 {
    func.call @count() : () -> ()
    %t = affine.load %T[%i] : memref<16xi32>
    affine.store %t, %Y[%i] : memref<16xi32>
  }
  return
}

func.func @stored_temporary(%X: memref<16xi32>, %Y: memref<16xi32>) {
  %T = memref.alloc() : memref<16xi32>
  %box = memref.alloca() : memref<memref<16xi32>>
  affine.store %T, %box[] : memref<memref<16xi32>>
  affine.for %i = 0 to 16 {
    %x = affine.load %X[%i] : memref<16xi32>
    affine.store %x, %T[%i] : memref<16xi32>
  }
  affine.for %i = 0 to 4 {
    %t = affine.load %T[%i] : memref<16xi32>
    affine.store %t, %Y[%i] : memref<16xi32>
  }
  %U = affine.load %box[] : memref<memref<16xi32>>
  %last = affine.load %U[15] : memref<16xi32>
  affine.store %last, %Y[15] : memref<16xi32>
  return
}

func.func @copied(%X: memref<16xi32>, %Y: memref<16xi32>, %k: i32) {
  %T = memref.alloc() : memref<16xi32>
  affine.for %i = 0 to 16 {
    %x = affine.load %X[%i] : memref<16xi32>
    affine.store %x, %T[%i] : memref<16xi32>
  }
  affine.for %i = 0 to 4 {
    %t = affine.load %T[%i] : memref<16xi32>
    affine.store %t, %X[%i + 4] : memref<16xi32>
  }
  affine.store %k, %T[3] : memref<16xi32>
  memref.copy %T, %Y : memref<16xi32> to memref<16xi32>
  %y = affine.load %Y[0] : memref<16xi32>
  affine.store %y, %T[3] : memref<16xi32>
  memref.dealloc %T : memref<16xi32>
  return
}

// Subscripts that are not linear.
func.func @histogram(%X: memref<16xi32>, %Y: memref<16xi32>, %k: i32) {
  affine.for %i = 0 to 16 {
    %x = affine.load %X[%i] : memref<16xi32>
    %bin = arith.index_cast %x : i32 to index
    %old = memref.load %Y[%bin] : memref<16xi32>
    %new = arith.subi %k, %old : i32
    memref.store %new, %Y[%bin] : memref<16xi32>
  }
  affine.for %i = 0 to 16 {
    %y = affine.load %Y[%i] : memref<16xi32>
    affine.store %y, %X[%i] : memref<16xi32>
  }
  return
}

func.func @rotated(%X: memref<16xi32>, %Y: memref<16xi32>, %I: memref<4xindex>) {
  affine.for %t = 0 to 4 {
    %by = affine.load %I[%t] : memref<4xindex>
    %T = memref.alloca() : memref<16xi32>
    affine.for %i = 0 to 16 {
      %x = affine.load %X[%i] : memref<16xi32>
      affine.store %x, %T[%i] : memref<16xi32>
    }
    affine.for %i = 0 to 16 {
      %j = affine.apply affine_map<(i, by) -> ((by - i) mod 16)>(%i, %by)
      %v = memref.load %T[%j] : memref<16xi32>
      affine.store %v, %Y[%i] : memref<16xi32>
    }
  }
  return
}

func.func @skipped_axis(%A: memref<5x3x6xi32>, %k: i32) {
  affine.for %i = 0 to 5 {
    affine.for %j = 0 to 6 {
      %a = affine.load %A[%i, 0, %j] : memref<5x3x6xi32>
      %d = arith.subi %a, %k : i32
      affine.store %d, %A[%i, 1, %j] : memref<5x3x6xi32>
    }
  }
  return
}

func.func @ring(%A: memref<16x16xi32>, %X: memref<16xi32>) {
  affine.for %i = 0 to 9 {
    affine.for %j = 0 to 9 {
      %a = affine.load %A[%i, %j] : memref<16x16xi32>
      %x = affine.load %X[(%i - %j) mod 5] : memref<16xi32>
      %d = arith.subi %a, %x : i32
      affine.store %d, %X[(%i + %j * 2) floordiv 3] : memref<16xi32>
    }
  }
  return
}

func.func @symbolic_stride(%X: memref<16xi32>, %n: index, %k: i32) {
  affine.for %i = 0 to 2 {
    affine.for %j = 0 to 4 {
      %x = affine.load %X[%i * symbol(%n) + %j] : memref<16xi32>
      %d = arith.subi %k, %x : i32
      affine.store %d, %X[%i * symbol(%n) + %j + 1] : memref<16xi32>
    }
  }
  return
}

func.func @overlapping_vectors(%X: memref<16xi32>, %k: i32) {
  affine.for %i = 0 to 12 {
    %v = affine.vector_load %X[%i] : memref<16xi32>, vector<4xi32>
    affine.store %k, %X[%i + 2] : memref<16xi32>
    %w = affine.vector_load %X[%i] : memref<16xi32>, vector<4xi32>
    %d = arith.subi %v, %w : vector<4xi32>
    affine.vector_store %d, %X[%i + 1] : memref<16xi32>, vector<4xi32>
  }
  return
}

// What must not run in a loop of no rounds.
func.func @no_rounds(%X: memref<16xi32>, %Y: memref<16xi32>, %n: index, %k: i32) {
  %divisor = arith.index_cast %n : index to i32
  affine.for %i = 0 to %n {
    %q = arith.divsi %k, %divisor : i32
    %x = affine.load %X[symbol(%n) - 1] : memref<16xi32>
    affine.store %k, %Y[15] : memref<16xi32>
    %digits:2 = affine.delinearize_index %n into (%n, %n) : index, index
    %high = arith.index_cast %digits#0 : index to i32
    %d = arith.subi %x, %q : i32
    %e = arith.subi %d, %high : i32
    affine.store %e, %Y[%i] : memref<16xi32>
  }
  affine.for %i = 5 to 2 {
    affine.store %k, %Y[0] : memref<16xi32>
  }
  return
}

// Temporaries with more than one life.
func.func @kept_between_steps(%X: memref<16xi32>, %Y: memref<16xi32>, %n: index, %k: i32) {
  %T = memref.alloc() : memref<16xi32>
  affine.for %i = 0 to 16 {
    affine.store %k, %T[%i] : memref<16xi32>
  }
  affine.for %t = 0 to %n {
    affine.for %i = 0 to 8 {
      %x = affine.load %X[%i] : memref<16xi32>
      %y = affine.load %Y[%i] : memref<16xi32>
      %d = arith.subi %x, %y : i32
      affine.store %d, %T[%i * 2] : memref<16xi32>
    }
    affine.for %i = 0 to 8 {
      %a = affine.load %T[15 - %i] : memref<16xi32>
      %b = affine.load %T[%i] : memref<16xi32>
      %d = arith.subi %a, %b : i32
      affine.store %d, %Y[%i] : memref<16xi32>
    }
  }
  return
}

func.func @written_sometimes(%X: memref<16xi32>, %Y: memref<16xi32>, %n: index, %k: i32) {
  %T = memref.alloc() : memref<16xi32>
  affine.for %i = 0 to 16 {
    affine.store %k, %T[%i] : memref<16xi32>
  }
  affine.for %i = 0 to 16 {
    affine.if affine_set<(i)[n] : (i - n >= 0)>(%i)[%n] {
      %x = affine.load %X[%i] : memref<16xi32>
      affine.store %x, %T[%i] : memref<16xi32>
    }
  }
  affine.for %i = 1 to 16 step 3 {
    %a = affine.load %T[%i - 1] : memref<16xi32>
    %b = affine.load %T[%i] : memref<16xi32>
    %d = arith.subi %a, %b : i32
    affine.store %d, %Y[%i] : memref<16xi32>
  }
  return
}

// Values in `iter_args` that only look like reductions.
func.func @running_sum(%A: memref<16x16xi32>, %k: i32) -> i32 {
  %all = affine.for %i = 0 to 9 iter_args(%outer = %k) -> i32 {
    %row = affine.for %j = 0 to 9 iter_args(%sum = %outer) -> i32 {
      %a = affine.load %A[%i, %j] : memref<16x16xi32>
      %next = arith.addi %sum, %a : i32
      affine.store %next, %A[%i, %j] : memref<16x16xi32>
      affine.yield %next : i32
    }
    affine.yield %row : i32
  }
  return %all : i32
}

func.func @crossed_sums(%A: memref<16x16xi32>, %X: memref<16xi32>, %n: index, %k: i32) -> i32 {
  %last:2 = affine.for %i = 0 to %n iter_args(%a = %k, %b = %k) -> (i32, i32) {
    %x = affine.load %X[%i] : memref<16xi32>
    %sum = arith.addi %a, %x : i32
    affine.for %j = 0 to 4 {
      affine.store %b, %A[%i, %j] : memref<16x16xi32>
    }
    affine.yield %b, %sum : i32, i32
  }
  return %last#0 : i32
}

// Bounds.
func.func @windows(%A: memref<16x16xi32>, %n: index) {
  affine.for %i = 1 to %n step 2 {
    affine.for %j = max affine_map<(i) -> (i - 3, 1)>(%i) to min affine_map<(i)[n] -> (i + 4, n)>(%i)[%n] step 3 {
      %above = affine.load %A[%i - 1, %j] : memref<16x16xi32>
      %left = affine.load %A[%i, %j - 1] : memref<16x16xi32>
      %d = arith.subi %above, %left : i32
      affine.store %d, %A[%i + 1, %j] : memref<16x16xi32>
    }
  }
  return
}

func.func @in_parallel(%A: memref<16x16xi32>, %n: index) {
  affine.parallel (%i, %h) = (1, 0) to (symbol(%n), 16) step (2, 8) {
    affine.for %j = 1 to 8 {
      %left = affine.load %A[%i, %h + %j - 1] : memref<16x16xi32>
      affine.store %left, %A[%i, %h + %j] : memref<16x16xi32>
    }
    affine.for %j = 0 to 7 {
      %right = affine.load %A[%i, %h + %j + 1] : memref<16x16xi32>
      affine.store %right, %A[%i - 1, %h + %j] : memref<16x16xi32>
    }
  }
  return
}

func.func @indices(%I: memref<16xindex>, %n: index) {
  affine.for %i = 0 to %n {
    %old = affine.load %I[%i] : memref<16xindex>
    %new = arith.addi %old, %i : index
    affine.store %new, %I[%i] : memref<16xindex>
  }
  return
}
