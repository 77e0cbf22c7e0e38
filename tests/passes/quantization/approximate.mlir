// RUN: lamina-opt %s -p tensor-approximate | filecheck %s

// CHECK-LABEL: @rows_are_filled_in_after_the_activation
// CHECK: tensor.conv "conv" {{.*}}strides = [2, 1]{{.*}} : tensor<1x3x5x1xf32>
// CHECK-NEXT: tensor.map "relu"
// CHECK-NEXT: tensor.resize "conv" {{.*}} : tensor<1x5x5x1xf32>
func.func @rows_are_filled_in_after_the_activation(%x: tensor<1x5x5x1xf32>) -> tensor<1x5x5x1xf32> {
  %k = tensor.constant "conv" {values = [2.0]} : tensor<1x1x1x1xf32>
  %a = tensor.conv "conv" %x, %k {strides = [1, 1], dilations = [1, 1], padding = [[0, 0], [0, 0]], lamina.approximation = "rows"} : tensor<1x5x5x1xf32>
  %y = tensor.map "relu" %a {function = "relu"} : tensor<1x5x5x1xf32>
  return %y : tensor<1x5x5x1xf32>
}

// CHECK-LABEL: @neighbours_share_a_dropped_weight
// CHECK-NEXT: tensor.constant "conv" {values = [3.0{{.*}}, 4.0{{.*}} : tensor<2x1x1xf32>
// CHECK-NEXT: tensor.conv "conv" {{.*}}bf16 = true, dilations = [2]
func.func @neighbours_share_a_dropped_weight(%x: tensor<1x5x1xf32>) -> tensor<1x3x1xf32> {
  %k = tensor.constant "conv" {values = [1.0, 4.0, 2.0]} : tensor<3x1x1xf32>
  %y = tensor.conv "conv" %x, %k {strides = [1], dilations = [1], padding = [[0, 0]], lamina.approximation = "filter columns", lamina.precision = "bf16"} : tensor<1x3x1xf32>
  return %y : tensor<1x3x1xf32>
}

// CHECK-LABEL: @a_mean_reads_every_other_row
// CHECK-NEXT: tensor.slice "mean" %x {{.*}}steps = [1, 2, 1]} : tensor<1x3x1xf32>
// CHECK-NEXT: tensor.reduce "mean"
// CHECK-NEXT: tensor.reduce "unmarked" %x
func.func @a_mean_reads_every_other_row(%x: tensor<1x5x1xf32>) -> (tensor<1x1x1xf32>, tensor<1x1x1xf32>) {
  %a = tensor.reduce "mean" %x {function = "mean", axes = [1], lamina.approximation = "reduction"} : tensor<1x1x1xf32>
  %b = tensor.reduce "unmarked" %x {function = "mean", axes = [1]} : tensor<1x1x1xf32>
  return %a, %b : tensor<1x1x1xf32>, tensor<1x1x1xf32>
}
