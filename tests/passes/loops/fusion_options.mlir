// DEFINE: %{fuse} = lamina-opt %s --affine-loop-fusion
// RUN: %{fuse}="mode=producer fast-mem-space=2 local-buf-threshold=1" | filecheck %s --check-prefix PRODUCER
// RUN: %{fuse}=mode=sibling | filecheck %s --check-prefix SIBLING
// RUN: %{fuse}=compute-tolerance=3 | filecheck %s --check-prefix TOLERANT

// PRODUCER-LABEL: @three_nests
// PRODUCER-NEXT: memref.alloc() : memref<1xf32, 2>
// PRODUCER-COUNT-2: affine.for
// SIBLING-LABEL: @three_nests
// SIBLING-NEXT: memref.alloc() : memref<8xf32>
// SIBLING:      affine.store %x, %T
// SIBLING-NEXT: affine.load %X
// SIBLING:      affine.for
func.func @three_nests(%X: memref<8xf32>, %Y: memref<8xf32>, %Z: memref<8xf32>) {
  %T = memref.alloc() : memref<8xf32>
  affine.for %i = 0 to 8 {
    %x = affine.load %X[%i] : memref<8xf32>
    affine.store %x, %T[%i] : memref<8xf32>
  }
  affine.for %i = 0 to 8 {
    %x = affine.load %X[%i] : memref<8xf32>
    affine.store %x, %Y[%i] : memref<8xf32>
  }
  affine.for %i = 0 to 8 {
    %t = affine.load %T[%i] : memref<8xf32>
    affine.store %t, %Z[%i] : memref<8xf32>
  }
  return
}

// Each element of T would be computed twice more.
// PRODUCER-LABEL: @repeated
// PRODUCER-NEXT: memref.alloc() : memref<8xf32>
// TOLERANT-LABEL: @repeated
// TOLERANT-NEXT: memref.alloc() : memref<1xf32>
func.func @repeated(%X: memref<8xf32>, %Y: memref<24xf32>) {
  %T = memref.alloc() : memref<8xf32>
  affine.for %i = 0 to 8 {
    %x = affine.load %X[%i] : memref<8xf32>
    %root = math.sqrt %x : f32
    affine.store %root, %T[%i] : memref<8xf32>
  }
  affine.for %i = 0 to 24 {
    %t = affine.load %T[7 - %i mod 8] : memref<8xf32>
    affine.store %t, %Y[%i] : memref<24xf32>
  }
  return
}
