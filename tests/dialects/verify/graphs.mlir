// RUN: lamina-opt %s --split-input-file --verify-diagnostics

func.func @f(%a: memref<?xi32>, %n: index, %v: i32) {
  // expected-error @below {{expected an acyclic graph, with each node after those that feed it, found an edge from "b", which does not come before it}}
  %p = hpvm.node "a" (%q : index) {
    hpvm.output (%q)
  }
  %q = hpvm.node "b" (%p) {
    hpvm.output (%p)
  }
  return
}

// -----

func.func @f(%a: memref<?xi32>, %n: index, %v: i32) {
  %p = hpvm.node "uncle" (%n) {
    hpvm.output (%n)
  }
  hpvm.node "parent" () {
    // expected-error @below {{using value defined outside the region}}
    hpvm.node "child" (%p) {}
  }
  return
}

// -----

func.func @f(%a: memref<?xi32>, %n: index, %v: i32) {
  hpvm.node "parent" (%n) {
    %p = hpvm.node "child" (%n) {
      hpvm.output (%n)
    }
  }
  // expected-error @below {{use of undeclared SSA value name %p}}
  hpvm.node "uncle" (%p) {}
  return
}

// -----

func.func @f(%a: memref<?xi32>, %n: index, %v: i32) {
  %p = hpvm.node "a" (%n) {
    hpvm.output (%n)
  }
  // expected-error @below {{use of value '%p' expects different type than prior uses: 'f32' vs 'index'}}
  hpvm.node "b" (%p : f32) {}
  return
}

// -----

func.func @f(%a: memref<?xi32>, %n: index, %v: i32) {
  // expected-error @below {{expected one source for the input `%p`, found a second}}
  hpvm.node "a" (%p = %n, %p = %v) {}
  return
}

// -----

func.func @f(%a: memref<?xi32>, %n: index, %v: i32) {
  hpvm.node "a" (%n) {
    // expected-error @below {{redefinition of SSA value '%n'}}
    %n = arith.constant 0 : index
  }
  return
}

// -----

func.func @f(%a: memref<?xi32>, %n: index, %v: i32) {
  hpvm.node "a" () {}
  // expected-error @below {{expected a name that no sibling has, found "a"}}
  hpvm.node "a" () {}
  return
}

// -----

func.func @f(%a: memref<?xi32>, %n: index, %v: i32) {
  // expected-error @below {{expected a grid of 1 to 3 dimensions, found 4}}
  hpvm.node "a" grid [1, 2, 3, 4] () {}
  return
}

// -----

func.func @f(%a: memref<?xi32>, %n: index, %v: i32) {
  // expected-error @below {{expected a grid of 1 to 3 dimensions, found 0}}
  hpvm.node "a" grid [] () {}
  return
}

// -----

func.func @f(%a: memref<?xi32>, %n: index, %v: i32) {
  // expected-error @below {{expected at most 140737488355328 instances along an axis}}
  hpvm.node "a" grid [140737488355329] () {}
  return
}

// -----

func.func @f(%a: memref<?xi32>, %n: index, %v: i32) {
  // expected-error @below {{expected from 0 to 140737488355328 instances along an axis, found -1}}
  "hpvm.node"() <{label = "a", sizes = array<i64: -1>}> ({
    hpvm.output ()
  }) : () -> ()
  return
}

// -----

func.func @f(%a: memref<?xi32>, %n: index, %v: i32) {
  // expected-error @below {{expected an operand for each dynamic size, found too few}}
  "hpvm.node"() <{label = "a", sizes = array<i64: -9223372036854775808>}> ({
    hpvm.output ()
  }) : () -> ()
  return
}

// -----

func.func @f(%a: memref<?xi32>, %n: index, %v: i32) {
  // expected-error @below {{expected a size of type (index), found (i32)}}
  "hpvm.node"(%v) <{label = "a", sizes = array<i64: -9223372036854775808>}> ({
    hpvm.output ()
  }) : (i32) -> ()
  return
}

// -----

func.func @f(%a: memref<?xi32>, %n: index, %v: i32) {
  // expected-error @below {{expected a mark such as `stream in`, found "up"}}
  "hpvm.node"() <{label = "a", marks = ["up"]}> ({
    hpvm.output ()
  }) : () -> ()
  return
}

// -----

func.func @f(%a: memref<?xi32>, %n: index, %v: i32) {
  // expected-error @below {{expected 0 marks, found 1}}
  "hpvm.node"() <{label = "a", marks = ["in"]}> ({
    hpvm.output ()
  }) : () -> ()
  return
}

// -----

func.func @f(%a: memref<?xi32>, %n: index, %v: i32) {
  %p = hpvm.node "a" grid [%n] (%v) {
    hpvm.output (%v)
  }
  // expected-error @below {{expected the grid of "a", [%n], found [%n, 2]}}
  hpvm.node "b" grid [%n, 2] (each %p) {}
  return
}

// -----

func.func @f(%a: memref<?xi32>, %n: index, %v: i32) {
  // expected-error @below {{expected `%v` to be a sibling's result, since its edge is one-to-one}}
  hpvm.node "b" grid [%n] (each %v) {}
  return
}

// -----

func.func @f(%a: memref<?xi32>, %n: index, %v: i32) {
  %p = hpvm.node "a" (%v) {
    hpvm.output (%v)
  }
  // expected-error @below {{expected a replicated node at the start of a one-to-one edge, found "a", with no grid}}
  hpvm.node "b" (each %p) {}
  return
}

// -----

func.func @f(%a: memref<?xi32>, %n: index, %v: i32) {
  %p = hpvm.node "a" grid [%n] (%v) {
    hpvm.output (%v)
  }
  // expected-error @below {{expected an `each` edge for `%p`, of which every instance of "a" has its own}}
  hpvm.node "b" grid [%n] (%p) {}
  return
}

// -----

func.func @f(%a: memref<?xi32>, %n: index, %v: i32) {
  %p = hpvm.node "a" grid [%n] () {
    %own = memref.alloc() : memref<4xf32>
    // expected-error @below {{expected a buffer that all instances share: a port, or an `hpvm.alloc`, found `%own`}}
    hpvm.output (%own)
  }
  return
}

// -----

func.func @f(%a: memref<?xi32>, %n: index, %v: i32) {
  hpvm.node "a" grid [%n] () {
    // expected-error @below {{expected a dimension of "a", which has x, found y}}
    %y = hpvm.id y
  }
  return
}

// -----

func.func @f(%a: memref<?xi32>, %n: index, %v: i32) {
  hpvm.node "a" () {
    hpvm.node "b" grid [4] () {
      // expected-error @below {{expected a dimension of "a", which has no grid, found x}}
      %x = hpvm.count x of "a"
    }
  }
  return
}

// -----

func.func @f(%a: memref<?xi32>, %n: index, %v: i32) {
  hpvm.node "a" grid [%n] () {
    // expected-error @below {{expected the name of a node around it ("a"), found "b"}}
    %x = hpvm.id x of "b"
  }
  return
}

// -----

func.func @f(%a: memref<?xi32>, %n: index, %v: i32) {
  hpvm.node "a" grid [%n] () {
    // expected-error @below {{expected 2 results, found 1}}
    %x = "hpvm.id"() <{axes = "xx"}> : () -> index
  }
  return
}

// -----

func.func @f(%a: memref<?xi32>, %n: index, %v: i32) {
  // expected-error @below {{expected to be in a node, found none around it}}
  %x = hpvm.id x
  return
}

// -----

func.func @f(%a: memref<?xi32>, %n: index, %v: i32) {
  // expected-error @below {{expected the buffer `%a` to be marked `in`, `out` or `inout`, found no mark}}
  hpvm.node "a" (%a) {}
  return
}

// -----

func.func @f(%a: memref<?xi32>, %n: index, %v: i32) {
  // expected-error @below {{expected `%v` to be a buffer, since it is marked `in`, found i32}}
  hpvm.node "a" (in %v) {}
  return
}

// -----

func.func @f(%a: memref<?xi32>, %n: index, %v: i32) {
  hpvm.node "a" (in %a, %n, %v) {
    %view = memref.cast %a : memref<?xi32> to memref<4xi32>
    // expected-error @below {{expected `%a`, which it writes, to be `inout` in "a", found `in`}}
    memref.store %v, %view[%n] : memref<4xi32>
  }
  return
}

// -----

func.func @f(%a: memref<?xi32>, %n: index, %v: i32) {
  hpvm.node "a" (out %a, %n, %v) {
    // expected-error @below {{expected `%a`, which it reads, to be `inout` in "a", found `out`}}
    hpvm.atomic add %v, %a[%n]
  }
  return
}

// -----

func.func @f(%a: memref<?xi32>, %n: index, %v: i32) {
  hpvm.node "a" (in %a) {
    // expected-error @below {{expected `%a`, which it writes, to be `inout` in "a", found `in`}}
    hpvm.node "b" (out %a) {}
  }
  return
}

// -----

func.func @f(%a: memref<?xi32>, %n: index, %v: i32) {
  hpvm.node "a" (stream %v, out %a) {}
  // expected-error @below {{expected a `stream` edge for `%a`, which changes with each frame, found a plain one}}
  hpvm.node "b" (in %a) {}
  return
}

// -----

func.func @f(%a: memref<?xi32>, %n: index, %v: i32) {
  hpvm.node "a" (stream %v) {
    // expected-error @below {{expected a `stream` edge for `%v`, which changes with each frame, found a plain one}}
    hpvm.node "b" (%v) {}
  }
  return
}

// -----

func.func @f(%a: memref<?xi32>, %n: index, %v: i32) {
  hpvm.node "a" (out %a, %n, %v) {
    hpvm.node "b" () {}
    // expected-error @below {{expected to be in a leaf, found nodes beside it}}
    memref.store %v, %a[%n] : memref<?xi32>
  }
  return
}

// -----

func.func @f(%a: memref<?xi32>, %n: index, %v: i32) {
  hpvm.node "a" grid [%n] (%n) {
    %x = hpvm.id x
    affine.for %i = 0 to %x {
      // expected-error @below {{expected all instances to reach it, so no `affine.for` that parts them, found `%x`, which differs between them}}
      hpvm.barrier
    }
  }
  return
}

// -----

func.func @f(%a: memref<?xi32>, %n: index, %v: i32) {
  hpvm.node "a" grid [%n] (inout %a, %n, %v) {
    %last = scf.while (%now = %v) : (i32) -> i32 {
      %goes = arith.cmpi ne, %now, %v : i32
      scf.condition(%goes) %now : i32
    } do {
    ^next(%now: i32):
      // expected-error @below {{so no `scf.while` that parts them, found `%goes`}}
      hpvm.barrier
      %ticket = hpvm.atomic add %v, %a[%n]
      scf.yield %ticket : i32
    }
  }
  return
}

// -----

func.func @f(%a: memref<?xi32>, %n: index, %v: i32) {
  hpvm.node "a" grid [%n] () {
    scf.execute_region {
      // expected-error @below {{expected only `for`, `while` and `if` around it, found scf.execute_region}}
      hpvm.barrier
      scf.yield
    }
  }
  return
}

// -----

func.func @f(%a: memref<?xi32>, %n: index, %v: i32) {
  hpvm.node "a" grid [%n] () {
    %x = hpvm.id x
    // expected-error @below {{expected sizes that are the same for all instances, found `%x`, which differs between them}}
    %shared = hpvm.alloc(%x) : memref<?xf32>
  }
  return
}

// -----

func.func @f(%a: memref<?xi32>, %n: index, %v: i32) {
  hpvm.node "a" () {
    // expected-error @below {{expected 1 dynamic size, found 0}}
    %shared = hpvm.alloc : memref<?xf32>
  }
  return
}

// -----

func.func @f(%a: memref<?xi32>, %n: index, %v: i32) {
  hpvm.node "a" () {
    // expected-error @below {{expected a buffer with no layout}}
    %shared = hpvm.alloc : memref<4xf32, strided<[2]>>
  }
  return
}

// -----

func.func @f(%a: memref<?xi32>, %n: index, %v: i32) {
  // expected-error @below {{expected to be directly in hpvm.node, found func.func}}
  %shared = hpvm.alloc : memref<4xf32>
  return
}

// -----

func.func @f(%a: memref<?xi32>, %n: index, %v: i32) {
  hpvm.node "a" (%n) {
    %shared = hpvm.alloc : memref<4xf32>
    %one = arith.constant 1.0 : f32
    // expected-error @below {{expected a buffer of i32 or i64, found memref<4xf32>}}
    hpvm.atomic add %one, %shared[%n]
  }
  return
}

// -----

func.func @f(%a: memref<?xi32>, %n: index, %v: i32) {
  hpvm.node "a" (inout %a, %v) {
    // expected-error @below {{expected 1 index, found 0}}
    hpvm.atomic add %v, %a[]
  }
  return
}

// -----

func.func @f(%a: memref<?xi32>, %n: index, %v: i32) {
  hpvm.node "a" (inout %a, %n, %v) {
    // expected-error @below {{expected add, and, or, xor, min, max, umin, umax or exchange}}
    hpvm.atomic mul %v, %a[%n]
  }
  return
}

// -----

// expected-error @below {{expected to be in a function, found none around it}}
hpvm.node "a" () {}

// -----

func.func @f(%a: !image.array<i64, 1>) {
  // expected-error @below {{expected one instance in a pipeline, found a grid}}
  hpvm.node "a" grid [4] (%a) {}
  return
}

// -----

func.func @f(%a: !image.array<i64, 1>) {
  hpvm.node "a" (%a) {
    // expected-error @below {{expected to be in an explicit graph, found a pipeline}}
    hpvm.barrier
  }
  return
}
