// RUN: lamina-opt %s --mlir-print-op-generic | lamina-opt | filecheck %s --match-full-lines

module attributes {lamina.level = "tensor"} {
  func.func @windows(%x: tensor<?x?x8x2xf32, ["N", "H"]>) -> tensor<?x?x4x4xf32, ["N", "(H // 2)"]> {
    // CHECK: %k = tensor.weights "conv" {lamina.blob = "0123"} : tensor<3x3x1x4xf32>
    %k = tensor.weights "conv" {lamina.blob = "0123"} : tensor<3x3x1x4xf32>
    // CHECK: %c = tensor.conv "conv" %x, %k {dilations = [1, 1], groups = 2 : i64, padding = {{\[\[}}1, 1], [1, 1]], strides = [1, 1]} : tensor<?x?x8x4xf32, ["N", "H"]>
    %c = tensor.conv "conv" %x, %k {strides = [1, 1], dilations = [1, 1], padding = [[1, 1], [1, 1]], groups = 2} : tensor<?x?x8x4xf32, ["N", "H"]>
    // CHECK: %p = tensor.pool "pool" %c {{.*}} : tensor<?x?x4x4xf32, ["N", "(H // 2)"]>
    %p = tensor.pool "pool" %c {strides = [2, 2], dilations = [1, 1], padding = [[0, 0], [0, 0]], window = [2, 2], function = "max"} : tensor<?x?x4x4xf32, ["N", "(H // 2)"]>
    return %p : tensor<?x?x4x4xf32, ["N", "(H // 2)"]>
  }

  func.func @sizes_in_options(%x: tensor<?x3xf32, ["N"]>) -> tensor<i64> {
    // CHECK: %n = tensor.constant "count" {values = ["2 * N"]} : tensor<i64>
    %n = tensor.constant "count" {values = ["2 * N"]} : tensor<i64>
    // CHECK: %e = tensor.extend "pad" %x {border = "mirror", padding = {{\[\[}}0, "N"], [0, 0]]} : tensor<?x3xf32, ["2 * N"]>
    %e = tensor.extend "pad" %x {padding = [[0, "N"], [0, 0]], border = "mirror"} : tensor<?x3xf32, ["2 * N"]>
    // CHECK: %v = tensor.view "flatten" %e : tensor<?xf32, ["6 * N"]>
    %v = tensor.view "flatten" %e : tensor<?xf32, ["6 * N"]>
    return %n : tensor<i64>
  }

  func.func @pipeline(%a: !image.array<f32, 2>, %N: i64) -> !image.array<i64, 0> {
    // CHECK: %r = tensor.run @sizes_in_options(%s, %N) : (!image.array<f32, 2>, i64) -> !image.array<i64, 0>
    %s = image.shaped "a" %a in [%N, %N] : !image.array<f32, 2>
    %r = tensor.run @sizes_in_options(%s, %N) : (!image.array<f32, 2>, i64) -> !image.array<i64, 0>
    return %r : !image.array<i64, 0>
  }
}
