// Adds a bank of 3 x 3 filters over all channels of an image
func.func @convolution_layer(%image: memref<?x?x?xf32>, %weights: memref<?x?x3x3xf32>, %out: memref<?x?x?xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %depth = memref.dim %image, %c0 : memref<?x?x?xf32>
  %filters = memref.dim %out, %c0 : memref<?x?x?xf32>
  %h = memref.dim %out, %c1 : memref<?x?x?xf32>
  %w = memref.dim %out, %c2 : memref<?x?x?xf32>
  affine.for %f = 0 to %filters {
    affine.for %y = 0 to %h {
      affine.for %x = 0 to %w {
        affine.for %c = 0 to %depth {
          affine.for %i = 0 to 3 {
            affine.for %j = 0 to 3 {
              %out_7 = affine.load %out[%f, %y, %x] : memref<?x?x?xf32>
              %weights_8 = affine.load %weights[%f, %c, %i, %j] : memref<?x?x3x3xf32>
              %image_9 = affine.load %image[%c, %y + %i, %x + %j] : memref<?x?x?xf32>
              %10 = arith.mulf %weights_8, %image_9 : f32
              %11 = arith.addf %out_7, %10 : f32
              affine.store %11, %out[%f, %y, %x] : memref<?x?x?xf32>
            }
          }
        }
      }
    }
  }
  return
}
