// RUN: lamina-opt %s --split-input-file --verify-diagnostics

func.func @f(%n: i64, %a: !image.array<i64, 1>) {
  // expected-error @below {{expected an array whose extents `image.shaped` has stated}}
  %r = image.read %a[%n] : !image.array<i64, 1>
  func.return
}

// -----

func.func @f(%n: i64) {
  %f = image.stage "f" (%x) : i64 {
    image.yield %x : i64
  }
  // expected-error @below {{expected an array with extents to have a border}}
  %r = image.read %f[%n] border wrap : !image.array<i64, 1>
  func.return
}

// -----

func.func @f(%n: i64) {
  %f = image.stage "f" (%x) : i64 {
    image.yield %x : i64
  }
  // expected-error @below {{expected an array with extents, found a stage with none}}
  %r = image.shaped "r" %f in [%n] : !image.array<i64, 1>
  func.return
}

// -----

func.func @f(%n: i64) {
  %f = image.stage "f" (%x) : i64 {
    image.yield %x : i64
  }
  // expected-error @below {{expected an array with extents, found a stage with none}}
  %u = image.update %f as %now : !image.array<i64, 1> {
    image.store %n at [%n] : i64
  }
  func.return
}

// -----

func.func @through_a_port() -> !image.array<i64, 1> {
  %r = hpvm.node "a" on "cpu" () {
    %f = image.stage "f" (%x) : i64 {
      image.yield %x : i64
    }
    hpvm.output (%f : !image.array<i64, 1>)
  }
  // expected-error @below {{expected an array with extents, found a stage with none}}
  func.return %r : !image.array<i64, 1>
}

// -----

func.func @f(%n: i64, %a: !image.array<i64, 1>) {
  // expected-error @below {{expected a stage or an update as the source, found an argument}}
  %u = image.update %a as %now : !image.array<i64, 1> {
    image.store %n at [%n] : i64
  }
  func.return
}

// -----

func.func @f(%n: i64) {
  %f = image.stage "f" (%x) in [%n] : i64 {
    image.yield %x : i64
  }
  %r = image.read %f[%n] : !image.array<i64, 1>
  // expected-error @below {{expected a source with no other use, found 2 uses}}
  %u = image.update %f as %now : !image.array<i64, 1> {
    image.store %n at [%n] : i64
  }
  func.return
}

// -----

func.func @f(%n: i64, %c: i1) {
  %f = image.stage "f" (%x) in [%n] : i64 {
    image.yield %x : i64
  }
  hpvm.repeat %i to %n while %c () {
    // expected-error @below {{expected a source in the same `hpvm.repeat`}}
    %u = image.update %f as %now : !image.array<i64, 1> {
      image.store %n at [%n] : i64
    }
    hpvm.next if %c ()
  }
  func.return
}

// -----

func.func @f(%n: i64) {
  %r = image.reduce median : i64 {
    // expected-error @below {{expected constant bounds in a median}}
    %i = image.range %n to %n step %n
    image.yield %i : i64
  }
  func.return
}

// -----

func.func @f(%n: i64) {
  %r = image.neg %n : i64
  // expected-error @below {{found arith.addi}}
  %t = arith.addi %r, %r : i64
  func.return
}

// -----

func.func @f(%n: i64) {
  %r = image.neg %n : i64
  // expected-error @below {{expected an array, or a value of type i1, i64, f32 or f64, found i32}}
  %k = arith.constant 1 : i32
  func.return
}

// -----

builtin.module attributes {lamina.level = "image", lamina.errors = ["one"]} {
  func.func @f(%c: i1) {
    // expected-error @below {{expected an index into the 1 `lamina.errors`, found 1}}
    image.assert %c error 1
    func.return
  }
}

// -----

builtin.module attributes {lamina.level = "affine"} {
  func.func @f(%n: i64) {
    // expected-error @below {{expected a module at level `image` or `hpvm`, found level `affine`}}
    %r = image.neg %n : i64
    func.return
  }
}

// -----

builtin.module attributes {lamina.level = "image"} {
  func.func @f() {
    // expected-error @below {{expected a module at level `hpvm`}}
    hpvm.node "a" on "cpu" () {
      hpvm.output ()
    }
    func.return
  }
}

// -----

builtin.module attributes {lamina.level = "hpvm"} {
  func.func @f() {
    // expected-error @below {{expected a node at level `hpvm`, found a call}}
    func.call @f() : () -> ()
    func.return
  }
}

// -----

builtin.module attributes {lamina.level = "image"} {
  func.func @f(%n: i64) {
    %r = image.reduce sum : i64 {
      // expected-error @below {{expected to be directly in func.func or hpvm.repeat, found image.reduce}}
      func.call @f(%n) : (i64) -> ()
      image.yield %n : i64
    }
    func.return
  }
}

// -----

builtin.module attributes {lamina.level = "image"} {
  // expected-error @below {{expected a function, found arith.constant}}
  %k = arith.constant 1 : i64
}

// -----

builtin.module attributes {lamina.level = "image"} {
  // expected-error @below {{expected 1 block, found 0}}
  func.func private @f()
}
