memref.global "private" constant @table : memref<2x2xi32> = dense<[[1, 2], [3, 4]]> {alignment = 64 : i64}
memref.global @scratch : memref<4xf32> = uninitialized
memref.global "private" @external : memref<f64>
memref.global "public" @scalar : memref<index> = dense<3>
func.func @buffers(%n: index, %x: f32, %a: i32) {
  %0 = memref.alloc(%n) {alignment = 64 : i64} : memref<?x8xf32>
  %1 = memref.alloca() : memref<f32, 3>
  %2 = memref.alloc()[%n] : memref<8xf32, affine_map<(d0)[s0] -> (d0 + s0)>>
  %3 = memref.alloca(%n, %n) : memref<?x?xvector<4xi8>, "shared">
  %4 = memref.load %0[%n, %n] {nontemporal = true, alignment = 4} : memref<?x8xf32>
  memref.store %4, %1[] : memref<f32, 3>
  %5 = memref.dim %0, %n : memref<?x8xf32>
  %6 = memref.rank %0 : memref<?x8xf32>
  %7 = memref.get_global @table : memref<2x2xi32>
  %8 = memref.atomic_rmw addf %x, %0[%n, %n] : (f32, memref<?x8xf32>) -> f32
  %9 = memref.generic_atomic_rmw %0[%n, %n] : memref<?x8xf32> {
  ^bb0(%old: f32):
    memref.atomic_yield %old : f32
  }
  memref.prefetch %0[%n, %n], write, locality<1>, data : memref<?x8xf32>
  %10 = memref.assume_alignment %0, 16 : memref<?x8xf32>
  %11 = memref.alloca_scope -> (f32) {
    memref.alloca_scope.return %x : f32
  }
  memref.alloca_scope {
  }
  %12 = memref.alloc() : memref<4xf32>
  %13 = memref.realloc %12(%n) : memref<4xf32> to memref<?xf32>
  memref.dealloc %0 : memref<?x8xf32>
  return
}
func.func @views(%n: index, %m: memref<16x8xf32>, %bytes: memref<?xi8>, %shape: memref<1xindex>) {
  %0 = memref.subview %m[%n, 2] [4, %n] [1, 2] : memref<16x8xf32> to memref<4x?xf32, strided<[8, 2], offset: ?>>
  %1 = memref.subview %m[3, 0] [1, 8] [1, 1] : memref<16x8xf32> to memref<8xf32, strided<[1], offset: 24>>
  %2 = memref.cast %m : memref<16x8xf32> to memref<?x?xf32, strided<[?, 1], offset: ?>>
  %3 = memref.cast %m : memref<16x8xf32> to memref<*xf32>
  %4 = memref.reinterpret_cast %3 to offset: [0], sizes: [%n, 4], strides: [4, 1] : memref<*xf32> to memref<?x4xf32>
  %5 = memref.collapse_shape %m [[0, 1]] : memref<16x8xf32> into memref<128xf32>
  %6 = memref.expand_shape %4 [[0, 1], [2]] output_shape [%n, 2, 4] : memref<?x4xf32> into memref<?x2x4xf32>
  %7 = memref.view %bytes[%n][%n] : memref<?xi8> to memref<?x4xf32>
  %8 = memref.transpose %m (i, j) -> (j, i) : memref<16x8xf32> to memref<8x16xf32, strided<[1, 8]>>
  %9 = memref.memory_space_cast %m : memref<16x8xf32> to memref<16x8xf32, 1>
  %10:6 = memref.extract_strided_metadata %2 : memref<?x?xf32, strided<[?, 1], offset: ?>> -> memref<f32>, index, index, index, index, index
  %11 = memref.extract_aligned_pointer_as_index %m : memref<16x8xf32> -> index
  %12 = memref.reshape %m(%shape) : (memref<16x8xf32>, memref<1xindex>) -> memref<?xf32>
  %13 = memref.rank %3 : memref<*xf32>
  memref.copy %m, %2 : memref<16x8xf32> to memref<?x?xf32, strided<[?, 1], offset: ?>>
  return
}
