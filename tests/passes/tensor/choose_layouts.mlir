// RUN: lamina-opt %s -p tensor-choose-layouts | filecheck %s

// CHECK-LABEL: @transpositions_meet_and_cancel
// CHECK-NEXT: %[[R:.*]] = tensor.map "relu" %x {{.*}} : tensor<1x5x3xf32>
// CHECK-NEXT: %[[E:.*]] = tensor.extend "pad" %[[R]] {padding = {{\[\[}}0, 0], [1, 2], [0, 0]]} : tensor<1x8x3xf32>
// CHECK-NEXT: %[[S:.*]] = tensor.softmax "softmax" %[[E]] {axes = [2]}
// CHECK-NEXT: return %[[S]]
func.func @transpositions_meet_and_cancel(%x: tensor<1x5x3xf32>) -> tensor<1x8x3xf32> {
  %first = tensor.transpose "in" %x {order = [0, 2, 1]} : tensor<1x3x5xf32>
  %r = tensor.map "relu" %first {function = "relu"} : tensor<1x3x5xf32>
  %e = tensor.extend "pad" %r {padding = [[0, 0], [0, 0], [1, 2]]} : tensor<1x3x8xf32>
  %s = tensor.softmax "softmax" %e {axes = [1]} : tensor<1x3x8xf32>
  %last = tensor.transpose "out" %s {order = [0, 2, 1]} : tensor<1x8x3xf32>
  return %last : tensor<1x8x3xf32>
}

// CHECK-LABEL: @a_broadcast_operand_is_turned_to_match
// CHECK-NEXT: %[[V:.*]] = tensor.view "add" %bias : tensor<1x3x1xf32>
// CHECK-NEXT: %[[B:.*]] = tensor.transpose "add" %[[V]] {order = [0, 2, 1]} : tensor<1x1x3xf32>
// CHECK-NEXT: %[[Y:.*]] = tensor.map "add" %x, %[[B]]
// CHECK-NEXT: tensor.transpose "add" %[[Y]] {order = [0, 2, 1]}
func.func @a_broadcast_operand_is_turned_to_match(%x: tensor<1x5x3xf32>, %bias: tensor<3x1xf32>) -> tensor<1x3x5xf32> {
  %t = tensor.transpose "in" %x {order = [0, 2, 1]} : tensor<1x3x5xf32>
  %y = tensor.map "add" %t, %bias {function = "add"} : tensor<1x3x5xf32>
  return %y : tensor<1x3x5xf32>
}

// CHECK-LABEL: @a_view_needs_the_order
// CHECK-NEXT: %t = tensor.transpose "in" %x
// CHECK-NEXT: tensor.view "flatten" %t
func.func @a_view_needs_the_order(%x: tensor<5x3xf32>) -> tensor<1x15xf32> {
  %t = tensor.transpose "in" %x {order = [1, 0]} : tensor<3x5xf32>
  %y = tensor.view "flatten" %t : tensor<1x15xf32>
  return %y : tensor<1x15xf32>
}

// CHECK-LABEL: @a_view_that_splits_an_axis_goes_first
// CHECK-NEXT: %[[V:.*]] = tensor.view "split" %x : tensor<7x5x2x3xf32>
// CHECK-NEXT: tensor.transpose "split" %[[V]] {order = [0, 2, 3, 1]}
func.func @a_view_that_splits_an_axis_goes_first(%x: tensor<7x5x6xf32>) -> tensor<7x2x3x5xf32> {
  %t = tensor.transpose "in" %x {order = [0, 2, 1]} : tensor<7x6x5xf32>
  %y = tensor.view "split" %t : tensor<7x2x3x5xf32>
  return %y : tensor<7x2x3x5xf32>
}

// CHECK-LABEL: @scales_turn_and_a_table_does_not
// CHECK: %[[M:.*]] = tensor.transpose "q" {{.*}} : tensor<1x1x3xf32>
// CHECK: %[[Q:.*]] = tensor.quantize "q" %x, %[[M]], %zero : tensor<1x5x3xui8>
// CHECK-NEXT: tensor.lookup "l" %[[Q]], %table : tensor<1x5x3xi8>
func.func @scales_turn_and_a_table_does_not(%x: tensor<1x5x3xf32>, %m: tensor<3x1xf32>, %zero: tensor<i32>, %table: tensor<256xi8>) -> tensor<1x3x5xi8> {
  %t = tensor.transpose "in" %x {order = [0, 2, 1]} : tensor<1x3x5xf32>
  %q = tensor.quantize "q" %t, %m, %zero : tensor<1x3x5xui8>
  %y = tensor.lookup "l" %q, %table : tensor<1x3x5xi8>
  return %y : tensor<1x3x5xi8>
}
