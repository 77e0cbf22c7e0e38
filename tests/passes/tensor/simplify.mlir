// RUN: lamina-opt %s -p tensor-simplify | filecheck %s

// CHECK-LABEL: @zeros_join_a_convolution
// CHECK-NEXT: tensor.conv "conv" %x, %k {{.*}}padding = {{\[\[}}2, 2]]
func.func @zeros_join_a_convolution(%x: tensor<1x4x1xf32>, %k: tensor<3x1x1xf32>) -> tensor<1x6x1xf32> {
  %e = tensor.extend "pad" %x {padding = [[0, 0], [1, 2], [0, 0]]} : tensor<1x7x1xf32>
  %y = tensor.conv "conv" %e, %k {strides = [1], dilations = [1], padding = [[1, 0]]} : tensor<1x6x1xf32>
  return %y : tensor<1x6x1xf32>
}

// CHECK-LABEL: @a_crop_stays
// CHECK-NEXT: tensor.extend
func.func @a_crop_stays(%x: tensor<1x4x1xf32>, %k: tensor<3x1x1xf32>) -> tensor<1x2x1xf32> {
  %e = tensor.extend "crop" %x {padding = [[0, 0], [-1, 0], [0, 0]]} : tensor<1x3x1xf32>
  %y = tensor.conv "conv" %e, %k {strides = [1], dilations = [1], padding = [[1, 0]]} : tensor<1x2x1xf32>
  return %y : tensor<1x2x1xf32>
}

// A pool's own padding does not count, and these zeros do.
// CHECK-LABEL: @zeros_before_a_pool_stay
// CHECK-NEXT: tensor.extend
// CHECK-NEXT: tensor.pool
func.func @zeros_before_a_pool_stay(%x: tensor<1x2x1xf32>) -> tensor<1x2x1xf32> {
  %e = tensor.extend "pad" %x {padding = [[0, 0], [1, 1], [0, 0]]} : tensor<1x4x1xf32>
  %y = tensor.pool "pool" %e {strides = [2], dilations = [1], padding = [[0, 0]], window = [2], function = "max"} : tensor<1x2x1xf32>
  return %y : tensor<1x2x1xf32>
}

// CHECK-LABEL: @a_pool_over_everything
// CHECK-NEXT: %[[R:.*]] = tensor.reduce "pool" %x {axes = [1], function = "mean"}
// CHECK-NEXT: tensor.view "turn" %[[R]] : tensor<1x3x1xf32>
func.func @a_pool_over_everything(%x: tensor<1x7x3xf32>) -> tensor<1x3x1xf32> {
  %p = tensor.pool "pool" %x {strides = [1], dilations = [1], padding = [[0, 0]], window = [7], function = "mean"} : tensor<1x1x3xf32>
  %y = tensor.transpose "turn" %p {order = [0, 2, 1]} : tensor<1x3x1xf32>
  return %y : tensor<1x3x1xf32>
}

// The even outputs take the taps 3 and 1, and the odd ones the tap 2.
// CHECK-LABEL: @transposed_convolution
// CHECK-NEXT: %[[K:.*]] = tensor.constant "up" {values = [3.0{{.*}}, 0.0{{.*}}, 1.0{{.*}}, 2.0{{.*}}]} : tensor<2x1x2xf32>
// CHECK-NEXT: tensor.conv "up" %x, %[[K]] {{.*}} : tensor<1x5x2xf32>
// CHECK: tensor.extend "up" {{.*}} : tensor<1x9x1xf32>
func.func @transposed_convolution(%x: tensor<1x4x1xf32>) -> tensor<1x9x1xf32> {
  %k = tensor.constant "up" {values = [1.0, 2.0, 3.0]} : tensor<3x1x1xf32>
  %y = tensor.conv_transpose "up" %x, %k {strides = [2], dilations = [1], padding = [[0, 0]]} : tensor<1x9x1xf32>
  return %y : tensor<1x9x1xf32>
}
