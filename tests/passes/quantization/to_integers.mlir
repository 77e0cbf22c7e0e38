// RUN: lamina-opt %s -p tensor-to-integers | filecheck %s

// The bias is 3 / (0.5 * 0.25) steps. With a zero point of 0, saturating is the ReLU.
// CHECK-LABEL: @a_residual_block
// CHECK: %[[BIAS:.*]] = tensor.constant "dense" {values = [24]}
// CHECK: %[[SUM:.*]] = tensor.quantized_dense "dense" %q, %{{.*}}, %{{.*}}, %[[BIAS]]
// CHECK: %[[R:.*]] = tensor.requantize "out" %[[SUM]], %{{.*}}, %{{.*}}, %q,
// CHECK-NEXT: return %[[R]]
func.func @a_residual_block(%q: tensor<1x1xui8>) -> tensor<1x1xui8> {
  %zero = tensor.constant "c" {values = [0]} : tensor<i32>
  %half = tensor.constant "c" {values = [0.5]} : tensor<f32>
  %quarter = tensor.constant "c" {values = [0.25]} : tensor<f32>
  %bias = tensor.constant "c" {values = [3.0]} : tensor<1xf32>
  %integers = tensor.constant "c" {values = [7]} : tensor<1x1xi8>
  %x = tensor.dequantize "in" %q, %zero, %half : tensor<1x1xf32>
  %w = tensor.dequantize "dense" %integers, %zero, %quarter : tensor<1x1xf32>
  %a = tensor.matmul "dense" %x, %w : tensor<1x1xf32>
  %b = tensor.map "dense" %a, %bias {function = "add"} : tensor<1x1xf32>
  %c = tensor.map "add" %b, %x {function = "add"} : tensor<1x1xf32>
  %d = tensor.map "relu" %c {function = "relu"} : tensor<1x1xf32>
  %r = tensor.quantize "out" %d, %half, %zero : tensor<1x1xui8>
  return %r : tensor<1x1xui8>
}

// CHECK-LABEL: @a_curve_is_one_table
// CHECK-NEXT: %[[TABLE:.*]] = tensor.weights "out" {{.*}} : tensor<256xui8>
// CHECK-NEXT: tensor.lookup "out" %q, %[[TABLE]]
// CHECK-NEXT: return
func.func @a_curve_is_one_table(%q: tensor<4xui8>) -> tensor<4xui8> {
  %zero = tensor.constant "c" {values = [128]} : tensor<i32>
  %half = tensor.constant "c" {values = [0.5]} : tensor<f32>
  %x = tensor.dequantize "in" %q, %zero, %half : tensor<4xf32>
  %t = tensor.map "tanh" %x {function = "tanh"} : tensor<4xf32>
  %y = tensor.map "gate" %x, %t {function = "mul"} : tensor<4xf32>
  %r = tensor.quantize "out" %y, %half, %zero : tensor<4xui8>
  return %r : tensor<4xui8>
}

// CHECK-LABEL: @padding_holds_the_zero_point
// CHECK-NEXT: %[[R:.*]] = tensor.extend "pad" %q {{.*}}value = 128
// CHECK-NEXT: return %[[R]]
func.func @padding_holds_the_zero_point(%q: tensor<2xui8>) -> tensor<4xui8> {
  %zero = tensor.constant "c" {values = [128]} : tensor<i32>
  %one = tensor.constant "c" {values = [1.0]} : tensor<f32>
  %x = tensor.dequantize "in" %q, %zero, %one : tensor<2xf32>
  %y = tensor.extend "pad" %x {padding = [[1, 1]]} : tensor<4xf32>
  %r = tensor.quantize "out" %y, %one, %zero : tensor<4xui8>
  return %r : tensor<4xui8>
}

// CHECK-LABEL: @a_softmax_stays
// CHECK: tensor.dequantize
// CHECK-NEXT: tensor.softmax
// CHECK-NEXT: tensor.quantize
func.func @a_softmax_stays(%q: tensor<4xui8>) -> tensor<4xui8> {
  %zero = tensor.constant "c" {values = [0]} : tensor<i32>
  %one = tensor.constant "c" {values = [1.0]} : tensor<f32>
  %x = tensor.dequantize "in" %q, %zero, %one : tensor<4xf32>
  %y = tensor.softmax "softmax" %x {axes = [0]} : tensor<4xf32>
  %r = tensor.quantize "out" %y, %one, %zero : tensor<4xui8>
  return %r : tensor<4xui8>
}
