// RUN: lamina-opt %s -p tensor-quantize | filecheck %s

// The input's step of 0.5 goes into the weights, whose greatest becomes 127.
// CHECK-LABEL: @a_product
// CHECK: %[[W:.*]] = tensor.constant "dense" {values = [127, -32]} : tensor<2x1xi8>
// CHECK: %[[REAL:.*]] = tensor.dequantize "dense" %[[W]]
// CHECK-NEXT: tensor.matmul "dense" %{{.*}}, %[[REAL]] : tensor<1x1xf32>
// CHECK-NEXT: return
func.func @a_product(%x: tensor<1x2xf32>) -> tensor<1x1xf32> {
  %v = tensor.view "x" %x {lamina.low = array<f32: 0.0>, lamina.high = array<f32: 127.5>, lamina.mean = array<f32: 0.0>} : tensor<1x2xf32>
  %w = tensor.constant "dense" {values = [4.0, -1.0]} : tensor<2x1xf32>
  %y = tensor.matmul "dense" %v, %w : tensor<1x1xf32>
  return %y : tensor<1x1xf32>
}

// CHECK-LABEL: @each_product_has_its_precision
// CHECK: tensor.quantize "x" {{.*}} : tensor<1x1xi16>
// CHECK: tensor.matmul "wide"
// CHECK-NEXT: tensor.matmul "float"
// CHECK-NOT: lamina.
func.func @each_product_has_its_precision(%x: tensor<1x1xf32>) -> tensor<1x1xf32> {
  %v = tensor.view "x" %x {lamina.low = array<f32: -1.0>, lamina.high = array<f32: 1.0>, lamina.mean = array<f32: 0.0>} : tensor<1x1xf32>
  %w = tensor.constant "w" {values = [2.0]} : tensor<1x1xf32>
  %a = tensor.matmul "wide" %v, %w {lamina.precision = "int16"} : tensor<1x1xf32>
  %b = tensor.matmul "float" %a, %w {lamina.precision = "fp32"} : tensor<1x1xf32>
  return %b : tensor<1x1xf32>
}
