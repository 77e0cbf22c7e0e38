// RUN: lamina compile %s --entry rows --target x86_64-linux-gnu:znver4 --emit vector | filecheck %s --check-prefix ROWS
// RUN: lamina compile %s --entry column --target x86_64-linux-gnu:znver4 --emit vector | filecheck %s --check-prefix COLUMN
// With half a cache line in a vector, a few streams are left to the processor.
// RUN: lamina compile %s --entry rows --target x86_64-linux-gnu:haswell --emit vector | filecheck %s --check-prefix COLUMN

// Neighbours in one row are one stream, and the result is another.
// ROWS: scf.for
// ROWS-COUNT-2: memref.prefetch
// ROWS-NOT: memref.prefetch
// ROWS: vector.store
func.func @rows(%signal: memref<?xf32>, %out: memref<?xf32>, %n: index) {
  hpvm.node "difference" grid [%n] (in %signal, out %out) {
    %x = hpvm.id x
    %a = affine.load %signal[%x] : memref<?xf32>
    %b = affine.load %signal[%x + 1] : memref<?xf32>
    %d = arith.subf %b, %a : f32
    affine.store %d, %out[%x] : memref<?xf32>
  }
  return
}

// COLUMN: func.func
// COLUMN-NOT: memref.prefetch
func.func @column(%out: memref<?x64xf32>, %n: index) {
  hpvm.node "clear" grid [%n] (out %out) {
    %x = hpvm.id x
    %zero = arith.constant 0.0 : f32
    affine.store %zero, %out[%x, 0] : memref<?x64xf32>
  }
  return
}
