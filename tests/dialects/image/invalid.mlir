// RUN: lamina-opt %s --split-input-file --verify-diagnostics

// expected-error @below {{expected an element type (i1, ui8,}}
func.func private @f(!image.array<ui64, 1>)

// -----

// expected-error @below {{expected 0 to 32 axes, found -1}}
func.func private @f(!image.array<i64, -1>)

// -----

func.func @f(%n: i64) {
  // expected-error @below {{expected 2 operands, found 1}}
  %r = image.add %n : i64
  func.return
}

// -----

func.func @f(%n: i64) {
  // expected-error @below {{expected 2 operands, found 3}}
  %r = "image.add"(%n, %n, %n) : (i64, i64, i64) -> i64
  func.return
}

// -----

func.func @f(%n: i64) {
  // expected-error @below {{expected operands of type f32 or f64, found i64}}
  %r = image.sqrt %n : i64
  func.return
}

// -----

func.func @f(%n: i64, %v: f32) {
  // expected-error @below {{expected operands of type (i1, f32, f32), found (i64, f32, f32)}}
  %r = "image.select"(%n, %v, %v) : (i64, f32, f32) -> f32
  func.return
}

// -----

func.func @f(%n: i64) {
  // expected-error @below {{expected a result of type (i1), found (i64)}}
  %r = "image.lt"(%n, %n) : (i64, i64) -> i64
  func.return
}

// -----

func.func @f(%n: i64, %a: !image.array<i64, 1>) {
  // expected-error @below {{expected 1 extent, found 2}}
  %r = image.shaped "a" %a in [%n, %n] : !image.array<i64, 1>
  func.return
}

// -----

func.func @f(%n: i64) {
  // expected-error @below {{expected an array type, found i64}}
  %r = image.shaped "a" %n in [] : i64
  func.return
}

// -----

func.func @f(%n: i64, %a: !image.array<i64, 1>) {
  // expected-error @below {{expected a result of type (!image.array<i64, 1>), found (!image.array<f32, 1>)}}
  %r = "image.shaped"(%a, %n) <{label = "a"}> : (!image.array<i64, 1>, i64) -> !image.array<f32, 1>
  func.return
}

// -----

func.func @f() {
  // expected-error @below {{expected constants of type i64, f32 or f64, found i8}}
  %t = image.table "T" dense<[1, 2]> : tensor<2xi8>
  func.return
}

// -----

func.func @f() {
  // expected-error @below {{expected `dense<...>` constants, found 1 : i64}}
  %t = image.table "T" 1
  func.return
}

// -----

func.func @f() {
  // expected-error @below {{expected a result of type (!image.array<i64, 2>), found (!image.array<i64, 1>)}}
  %t = "image.table"() <{label = "T", values = dense<1> : tensor<2x2xi64>}> : () -> !image.array<i64, 1>
  func.return
}

// -----

func.func @f(%n: i64) {
  // expected-error @below {{expected 1 extent, found 2}}
  %f = image.stage "f" (%x) in [%n, %n] : i64 {
    image.yield %x : i64
  }
  func.return
}

// -----

func.func @f() {
  // expected-error @below {{expected a yielded value of type (f32), found (i64)}}
  %f = image.stage "f" (%x) : f16 {
    image.yield %x : i64
  }
  func.return
}

// -----

func.func @f(%n: i64) {
  // expected-error @below {{expected a point of type (i64), found ()}}
  %f = "image.stage"() <{label = "f"}> ({
    image.yield %n : i64
  }) : () -> !image.array<i64, 1>
  func.return
}

// -----

func.func @f() {
  // expected-error @below {{expect at least a terminator}}
  %f = image.stage "f" () : i64 {
  }
  func.return
}

// -----

func.func @f(%n: i64) {
  %f = image.stage "f" () : i64 {
    // expected-error @below {{block with no terminator}}
    %r = image.neg %n : i64
  }
  func.return
}

// -----

func.func @f(%n: i64) {
  %g = image.stage "g" () : i64 {
    // expected-error @below {{expected to be directly in func.func, hpvm.node or hpvm.repeat, found image.stage}}
    %f = image.stage "f" (%x) : i64 {
      image.yield %x : i64
    }
    image.yield %n : i64
  }
  func.return
}

// -----

func.func @f(%n: i64, %c: i1) {
  %r = image.reduce sum : i64 {
    // expected-error @below {{expected to be directly in func.func, hpvm.node or hpvm.repeat, found image.reduce}}
    image.assert %c error 0
    image.yield %n : i64
  }
  func.return
}

// -----

func.func @f(%n: i64) {
  // expected-error @below {{expected to be directly in image.reduce or image.update, found func.func}}
  %i = image.range %n to %n step %n
  func.return
}

// -----

func.func @f(%c: i1) {
  // expected-error @below {{expected to be directly in image.reduce or image.update, found func.func}}
  image.filter %c
  func.return
}

// -----

func.func @f(%n: i64) {
  %r = image.reduce sum : i64 {
    // expected-error @below {{expected to be directly in image.update, found image.reduce}}
    image.store %n at [] : i64
  }
  func.return
}

// -----

func.func @f(%n: i64) {
  %f = image.stage "f" (%x) in [%n] : i64 {
    image.yield %x : i64
  }
  %u = image.update %f as %now : !image.array<i64, 1> {
    // expected-error @below {{expected to be directly in image.stage or image.reduce, found image.update}}
    image.yield %n : i64
  }
  func.return
}

// -----

func.func @f(%n: i64, %v: f32) {
  %f = image.stage "f" (%x) in [%n] : i64 {
    image.yield %x : i64
  }
  // expected-error @below {{expected a stored value of type (i64), found (f32)}}
  %u = image.update %f as %now : !image.array<i64, 1> {
    image.store %v at [%n] : f32
  }
  func.return
}

// -----

func.func @f(%n: i64) {
  %f = image.stage "f" (%x) in [%n] : i64 {
    image.yield %x : i64
  }
  // expected-error @below {{expected 1 stored index, found 0}}
  %u = image.update %f as %now : !image.array<i64, 1> {
    image.store %n at [] : i64
  }
  func.return
}

// -----

func.func @f(%n: i64) {
  %f = image.stage "f" (%x) in [%n] : ui8 {
    image.yield %x : i64
  }
  // expected-error @below {{expected elements of type i1, i64, f32 or f64, found ui8}}
  %u = image.update %f as %now : !image.array<ui8, 1> {
    image.store %n at [%n] : i64
  }
  func.return
}

// -----

func.func @f(%n: i64) {
  %f = image.stage "f" (%x) in [%n] : i64 {
    image.yield %x : i64
  }
  // expected-error @below {{expected a block argument of type (!image.array<i64, 1>), found ()}}
  %u = "image.update"(%f) ({
    image.store %n at [%n] : i64
  }) : (!image.array<i64, 1>) -> !image.array<i64, 1>
  func.return
}

// -----

func.func @f(%n: i64) {
  // expected-error @below {{expected terms of type i1, found i64}}
  %r = image.reduce any : i64 {
    image.yield %n : i64
  }
  func.return
}

// -----

func.func @f(%c: i1) {
  // expected-error @below {{expected terms of type i64, f32 or f64, found i1}}
  %r = image.reduce sum : i1 {
    image.yield %c : i1
  }
  func.return
}

// -----

func.func @f(%v: f32) {
  // expected-error @below {{expected a result of type (f32), found (i64)}}
  %r = image.reduce sum : i64 {
    image.yield %v : f32
  }
  func.return
}

// -----

func.func @f(%v: f32) {
  // expected-error @below {{expected 1 range, found 0}}
  %r = image.reduce argmin : i64 {
    image.yield %v : f32
  }
  func.return
}

// -----

func.func @f(%n: i64) {
  // expected-error @below {{expected a reduction (sum, prod,}}
  %r = "image.reduce"() <{kind = "mean"}> ({
    image.yield %n : i64
  }) : () -> i64
  func.return
}

// -----

func.func @f() {
  // expected-error @below {{expected 0 block arguments, found 1}}
  %r = "image.reduce"() <{kind = "sum"}> ({
  ^entry(%i: i64):
    image.yield %i : i64
  }) : () -> i64
  func.return
}

// -----

func.func @f(%n: i64, %a: !image.array<i64, 1>) {
  // expected-error @below {{expected 1 index, found 2}}
  %r = image.read %a[%n, %n] : !image.array<i64, 1>
  func.return
}

// -----

func.func @f(%n: i64, %a: !image.array<i64, 1>) {
  // expected-error @below {{expected a result of type (i64), found (f32)}}
  %r = "image.read"(%a, %n) <{operandSegmentSizes = array<i32: 1, 1, 0>}> : (!image.array<i64, 1>, i64) -> f32
  func.return
}

// -----

func.func @f(%n: i64, %a: !image.array<i64, 1>) {
  // expected-error @below {{expected a border (clamp, mirror, reflect, wrap or constant), found "zero"}}
  %r = "image.read"(%a, %n) <{extension = "zero", operandSegmentSizes = array<i32: 1, 1, 0>}> : (!image.array<i64, 1>, i64) -> i64
  func.return
}

// -----

func.func @f(%n: i64, %a: !image.array<i64, 1>) {
  // expected-error @below {{expected a fill value of type (i64), found ()}}
  %r = "image.read"(%a, %n) <{extension = "constant", operandSegmentSizes = array<i32: 1, 1, 0>}> : (!image.array<i64, 1>, i64) -> i64
  func.return
}

// -----

func.func @f(%n: i64, %a: !image.array<i64, 1>) {
  // expected-error @below {{expected `border constant` with a fill value, found no border}}
  %r = "image.read"(%a, %n, %n) <{operandSegmentSizes = array<i32: 1, 1, 1>}> : (!image.array<i64, 1>, i64, i64) -> i64
  func.return
}
