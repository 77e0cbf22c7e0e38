// RUN: lamina-opt %s --split-input-file --verify-diagnostics

func.func @f(%x: tensor<1x8x2xf32>, %w: tensor<3x2x4xf32>) -> tensor<1x8x4xf32> {
  // expected-error @below {{expected a result of type tensor<1x6x4xf32>, found tensor<1x8x4xf32>}}
  %y = tensor.conv "c" %x, %w {strides = [1], dilations = [1], padding = [[0, 0]]} : tensor<1x8x4xf32>
  return %y : tensor<1x8x4xf32>
}

// -----

func.func @f(%x: tensor<1x8x2xf32>, %w: tensor<3x5x4xf32>) -> tensor<1x6x4xf32> {
  // expected-error @below {{expected as many channels as the kernel takes, found 2 and 5}}
  %y = tensor.conv "c" %x, %w {strides = [1], dilations = [1], padding = [[0, 0]]} : tensor<1x6x4xf32>
  return %y : tensor<1x6x4xf32>
}

// -----

func.func @f(%x: tensor<1x2x2xf32>, %w: tensor<3x2x4xf32>) -> tensor<1x0x4xf32> {
  // expected-error @below {{expected an image as large as the window}}
  %y = tensor.conv "c" %x, %w {strides = [1], dilations = [1], padding = [[0, 0]]} : tensor<1x0x4xf32>
  return %y : tensor<1x0x4xf32>
}

// -----

func.func @f(%x: tensor<1x8x2xf32>) -> tensor<1x7x2xf32> {
  // expected-error @below {{expected a fixed, positive window and steps}}
  %y = tensor.pool "p" %x {strides = [0], dilations = [1], padding = [[0, 0]], window = [2], function = "max"} : tensor<1x7x2xf32>
  return %y : tensor<1x7x2xf32>
}

// -----

func.func @f(%x: tensor<2x3xf32>, %w: tensor<4x2xf32>) -> tensor<2x2xf32> {
  // expected-error @below {{expected as many columns on the left as rows on the right, found 3 and 4}}
  %y = tensor.matmul "m" %x, %w : tensor<2x2xf32>
  return %y : tensor<2x2xf32>
}

// -----

func.func @f(%x: tensor<2xf32>, %w: tensor<3xf32>) -> tensor<3xf32> {
  // expected-error @below {{expected extents that are equal, or 1, found 2 and 3}}
  %y = tensor.map "m" %x, %w {function = "add"} : tensor<3xf32>
  return %y : tensor<3xf32>
}

// -----

func.func @f(%x: tensor<2xf32>, %w: tensor<2xf64>) -> tensor<2xf32> {
  // expected-error @below {{expected one element type}}
  %y = tensor.map "m" %x, %w {function = "add"} : tensor<2xf32>
  return %y : tensor<2xf32>
}

// -----

func.func @f(%x: tensor<2xf32>) -> tensor<2xf32> {
  // expected-error @below {{expected 2 operands}}
  %y = tensor.map "m" %x {function = "add"} : tensor<2xf32>
  return %y : tensor<2xf32>
}

// -----

func.func @f(%x: tensor<2xf32>) -> tensor<2xf32> {
  // expected-error @below {{expected distinct axes of f32[2]}}
  %y = tensor.softmax "s" %x {axes = [1]} : tensor<2xf32>
  return %y : tensor<2xf32>
}

// -----

func.func @f(%x: tensor<2xf32>) -> tensor<2xf32> {
  // expected-error @below {{expected the option `axes`}}
  %y = tensor.softmax "s" %x : tensor<2xf32>
  return %y : tensor<2xf32>
}

// -----

func.func @f(%x: tensor<2xf32>) -> tensor<2xf32> {
  // expected-error @below {{expected an option of `tensor.softmax`, found `axis`}}
  %y = tensor.softmax "s" %x {axis = 0} : tensor<2xf32>
  return %y : tensor<2xf32>
}

// -----

func.func @f(%x: tensor<2xf32>) -> tensor<2xf32> {
  // expected-error @below {{expected a list as `axes`}}
  %y = tensor.softmax "s" %x {axes = 0} : tensor<2xf32>
  return %y : tensor<2xf32>
}

// -----

func.func @f(%x: tensor<2x3xf32>) -> tensor<2x2xf32> {
  // expected-error @below {{expected an order of the axes of f32[2, 3]}}
  %y = tensor.transpose "t" %x {order = [0, 0]} : tensor<2x2xf32>
  return %y : tensor<2x2xf32>
}

// -----

func.func @f(%x: tensor<2x3xf32>) -> tensor<5xf32> {
  // expected-error @below {{expected as many elements after as before, found 6 and 5}}
  %y = tensor.view "v" %x : tensor<5xf32>
  return %y : tensor<5xf32>
}

// -----

func.func @f(%x: tensor<4xf32>) -> tensor<3xf32> {
  // expected-error @below {{expected a slice that lies inside}}
  %y = tensor.slice "s" %x {starts = [1], steps = [2]} : tensor<3xf32>
  return %y : tensor<3xf32>
}

// -----

func.func @f() -> tensor<ui8> {
  // expected-error @below {{expected a value of type u8, found 256}}
  %y = tensor.constant "c" {values = [256]} : tensor<ui8>
  return %y : tensor<ui8>
}

// -----

func.func @f() -> tensor<2xf32> {
  // expected-error @below {{expected 2 values, found 1}}
  %y = tensor.constant "c" {values = [1.0]} : tensor<2xf32>
  return %y : tensor<2xf32>
}

// -----

func.func @f() -> tensor<i64> {
  // expected-error @below {{expected sizes that are extents of the inputs, found N}}
  %y = tensor.constant "c" {values = ["N"]} : tensor<i64>
  return %y : tensor<i64>
}

// -----

func.func @f(%x: tensor<4xf32>) -> tensor<?xf32> {
  // expected-error @below {{expected a size for each `?`}}
  %y = tensor.view "v" %x : tensor<?xf32>
  return %y : tensor<?xf32>
}

// -----

func.func @f(%x: tensor<4xf32>) -> tensor<4xf32> {
  // expected-error @below {{expected a pipeline to call, found @f}}
  %y = tensor.pipeline "p" %x {callee = "f", sizes = [], output = 0} : tensor<4xf32>
  return %y : tensor<4xf32>
}

// -----

func.func @f() -> tensor<4xf32> {
  // expected-error @below {{use of undeclared SSA value name}}
  %y = tensor.view "v" %y : tensor<4xf32>
  return %y : tensor<4xf32>
}

// -----

func.func @f(%x: tensor<2x3xf32>, %w: tensor<3x4xi8>, %z: tensor<i32>, %b: tensor<4xi32>) -> tensor<2x4xi64> {
  // expected-error @below {{expected u8, i8, u16 or i16 for what is quantized, found f32[2, 3]}}
  %y = tensor.quantized_dense "d" %x, %w, %z, %b : tensor<2x4xi64>
  return %y : tensor<2x4xi64>
}

// -----

func.func @f(%x: tensor<2x3xui8>, %w: tensor<3x4xi8>, %z: tensor<4xi32>) -> tensor<2x4xi64> {
  // expected-error @below {{expected a zero point for each channel, found 4 and 3}}
  %y = tensor.quantized_dense "d" %x, %w, %z, %z : tensor<2x4xi64>
  return %y : tensor<2x4xi64>
}

// -----

func.func @f(%x: tensor<4xi64>, %z: tensor<i32>, %m: tensor<4xf32>) -> tensor<4xui8> {
  // expected-error @below {{expected i32 for a multiplier, found f32[4]}}
  %y = tensor.requantize "r" %x, %z, %m, %z, %z {fixed_point = true} : tensor<4xui8>
  return %y : tensor<4xui8>
}

// -----

func.func @f(%x: tensor<4xi64>, %z: tensor<i32>, %m: tensor<4xf32>) -> tensor<4xui8> {
  // expected-error @below {{expected three operands for each term, and 1 more, found 3}}
  %y = tensor.requantize "r" %x, %z, %m : tensor<4xui8>
  return %y : tensor<4xui8>
}

// -----

func.func @f(%x: tensor<4xi16>, %t: tensor<1xi32>) -> tensor<4xi32> {
  // expected-error @below {{expected a table with one fixed axis of at least 2 entries, found i32[1]}}
  %y = tensor.lookup "l" %x, %t : tensor<4xi32>
  return %y : tensor<4xi32>
}
