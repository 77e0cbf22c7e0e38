// RUN: lamina-opt %s -p tensor-fold-constants | filecheck %s

// CHECK-LABEL: @chain
// CHECK-NEXT: %[[C:.*]] = tensor.constant "square" {values = [1, 9, 4, 16]} : tensor<2x2xi64>
// CHECK-NEXT: tensor.map "sum" %x, %[[C]]
func.func @chain(%x: tensor<2x2xi64>) -> tensor<2x2xi64> {
  %c = tensor.constant "c" {values = [1, 2, 3, 4]} : tensor<2x2xi64>
  %t = tensor.transpose "t" %c {order = [1, 0]} : tensor<2x2xi64>
  %s = tensor.map "square" %t, %t {function = "mul"} : tensor<2x2xi64>
  %y = tensor.map "sum" %x, %s {function = "add"} : tensor<2x2xi64>
  return %y : tensor<2x2xi64>
}

// CHECK-LABEL: @many_values_become_weights
// CHECK-NEXT: tensor.weights "b" {lamina.blob = "{{[0-9a-f]+}}"} : tensor<100xf32>
// CHECK-NEXT: return
func.func @many_values_become_weights() -> tensor<100xf32> {
  %c = tensor.constant "c" {values = [1.0]} : tensor<f32>
  %b = tensor.broadcast "b" %c : tensor<100xf32>
  return %b : tensor<100xf32>
}

// CHECK-LABEL: @huge_broadcast_stays
// CHECK: tensor.broadcast
func.func @huge_broadcast_stays() -> tensor<4096x4096xf32> {
  %c = tensor.constant "c" {values = [1.0]} : tensor<f32>
  %b = tensor.broadcast "b" %c : tensor<4096x4096xf32>
  return %b : tensor<4096x4096xf32>
}

// CHECK-LABEL: @what_depends_on_a_size_stays
// CHECK: tensor.map "twice"
// CHECK: tensor.broadcast
func.func @what_depends_on_a_size_stays(%x: tensor<?xf32, ["N"]>) -> (tensor<i64>, tensor<?xi64, ["N"]>) {
  %n = tensor.constant "n" {values = ["N"]} : tensor<i64>
  %two = tensor.constant "two" {values = [2]} : tensor<i64>
  %y = tensor.map "twice" %n, %two {function = "mul"} : tensor<i64>
  %b = tensor.broadcast "b" %two : tensor<?xi64, ["N"]>
  return %y, %b : tensor<i64>, tensor<?xi64, ["N"]>
}
