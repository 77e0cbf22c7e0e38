// RUN: lamina-opt %s -p tensor-equalize | filecheck %s

// The channels reach 16 and 1 in the first product, and 1 and 16 in the second. The limit is scaled with them.
// CHECK-LABEL: @through_a_limit
// CHECK-DAG: tensor.constant "first" {values = [4.0{{.*}}, 4.0
// CHECK-DAG: tensor.constant "limit" {values = [1.5{{.*}}, 2.4
// CHECK-DAG: tensor.constant "second" {values = [4.0{{.*}}, 4.0
func.func @through_a_limit(%x: tensor<1x1xf32>) -> tensor<1x1xf32> {
  %u = tensor.constant "first" {values = [16.0, 1.0]} : tensor<1x2xf32>
  %v = tensor.constant "second" {values = [1.0, 16.0]} : tensor<2x1xf32>
  %six = tensor.constant "limit" {values = [6.0]} : tensor<f32>
  %a = tensor.matmul "first" %x, %u : tensor<1x2xf32>
  %b = tensor.map "limit" %a, %six {function = "min"} : tensor<1x2xf32>
  %y = tensor.matmul "second" %b, %v : tensor<1x1xf32>
  return %y : tensor<1x1xf32>
}

// CHECK-LABEL: @not_through_a_tanh
// CHECK-NEXT: tensor.constant "first" {values = [1.6
func.func @not_through_a_tanh(%x: tensor<1x1xf32>) -> tensor<1x1xf32> {
  %u = tensor.constant "first" {values = [16.0, 1.0]} : tensor<1x2xf32>
  %v = tensor.constant "second" {values = [1.0, 16.0]} : tensor<2x1xf32>
  %a = tensor.matmul "first" %x, %u : tensor<1x2xf32>
  %b = tensor.map "tanh" %a {function = "tanh"} : tensor<1x2xf32>
  %y = tensor.matmul "second" %b, %v : tensor<1x1xf32>
  return %y : tensor<1x1xf32>
}
