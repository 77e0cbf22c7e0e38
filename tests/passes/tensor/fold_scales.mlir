// RUN: lamina-opt %s --split-input-file -p tensor-fold-scales | filecheck %s

// The scale is gamma / sqrt(variance + 1) = [1, 2], and the bias (1 - mean) * scale + beta.
// CHECK-LABEL: @batch_norm_after_a_bias
// CHECK-NEXT: %[[W:.*]] = tensor.constant "dense" {values = [1.0{{.*}}, 4.0{{.*}}, 3.0{{.*}}, 8.0{{.*}}]}
// CHECK-NEXT: %[[P:.*]] = tensor.matmul "dense" %x, %[[W]]
// CHECK-NEXT: %[[B:.*]] = tensor.constant "norm" {values = [1.0{{.*}}, -2.0{{.*}}]}
// CHECK-NEXT: %[[Y:.*]] = tensor.map "norm" %[[P]], %[[B]] {function = "add"}
// CHECK-NEXT: return %[[Y]]
func.func @batch_norm_after_a_bias(%x: tensor<1x2xf32>) -> tensor<1x2xf32> {
  %w = tensor.constant "dense" {values = [1.0, 2.0, 3.0, 4.0]} : tensor<2x2xf32>
  %ones = tensor.constant "dense" {values = [1.0, 1.0]} : tensor<2xf32>
  %p = tensor.matmul "dense" %x, %w : tensor<1x2xf32>
  %b = tensor.map "dense" %p, %ones {function = "add"} : tensor<1x2xf32>
  %gamma = tensor.constant "norm" {values = [2.0, 4.0]} : tensor<2xf32>
  %mean = tensor.constant "norm" {values = [1.0, 2.5]} : tensor<2xf32>
  %variance = tensor.constant "norm" {values = [3.0, 3.0]} : tensor<2xf32>
  %y = tensor.batch_norm "norm" %b, %gamma, %ones, %mean, %variance {axis = 1, epsilon = 1.0} : tensor<1x2xf32>
  return %y : tensor<1x2xf32>
}

// CHECK-LABEL: @a_product_with_another_reader_stays
// CHECK: %p = tensor.matmul "dense" %x, %w
// CHECK: %y = tensor.map "scale" %p, %two
func.func @a_product_with_another_reader_stays(%x: tensor<1x1xf32>) -> (tensor<1x1xf32>, tensor<1x1xf32>) {
  %w = tensor.constant "dense" {values = [3.0]} : tensor<1x1xf32>
  %p = tensor.matmul "dense" %x, %w : tensor<1x1xf32>
  %two = tensor.constant "scale" {values = [2.0]} : tensor<f32>
  %y = tensor.map "scale" %p, %two {function = "mul"} : tensor<1x1xf32>
  return %p, %y : tensor<1x1xf32>, tensor<1x1xf32>
}

// CHECK-LABEL: @a_scale_for_each_row_stays
// CHECK: %[[P:.*]] = tensor.matmul "dense" %x, %w
// CHECK: tensor.map "scale" %[[P]], %{{.*}} {function = "mul"}
func.func @a_scale_for_each_row_stays(%x: tensor<2x1xf32>) -> tensor<2x2xf32> {
  %w = tensor.constant "dense" {values = [3.0, 4.0]} : tensor<1x2xf32>
  %p = tensor.matmul "dense" %x, %w : tensor<2x2xf32>
  %rows = tensor.constant "scale" {values = [2.0, 5.0]} : tensor<2x1xf32>
  %y = tensor.map "scale" %p, %rows {function = "mul"} : tensor<2x2xf32>
  return %y : tensor<2x2xf32>
}

// -----

// CHECK-LABEL: @strict
// CHECK: %y = tensor.map "scale" %p, %two
module attributes {lamina.strict_fp = true} {
  func.func @strict(%x: tensor<1x1xf32>) -> tensor<1x1xf32> {
    %w = tensor.constant "dense" {values = [3.0]} : tensor<1x1xf32>
    %p = tensor.matmul "dense" %x, %w : tensor<1x1xf32>
    %two = tensor.constant "scale" {values = [2.0]} : tensor<f32>
    %y = tensor.map "scale" %p, %two {function = "mul"} : tensor<1x1xf32>
    return %y : tensor<1x1xf32>
  }
}
