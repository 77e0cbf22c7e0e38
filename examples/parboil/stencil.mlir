// Heat in a solid whose faces keep their temperatures, by Jacobi steps of a seven-point stencil.
//
// Each of `rounds` takes two steps, from `heat` to `spare` and back. Both must start with the same faces.

func.func private @step(%old: memref<?x?x?xf32>, %own: f32, %side: f32, %new: memref<?x?x?xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %depth = memref.dim %new, %c0 : memref<?x?x?xf32>
  %height = memref.dim %new, %c1 : memref<?x?x?xf32>
  %width = memref.dim %new, %c2 : memref<?x?x?xf32>
  %deep = arith.subi %depth, %c2 : index
  %down = arith.subi %height, %c2 : index
  %across = arith.subi %width, %c2 : index
  hpvm.node "points" grid [%across, %down, %deep] (in %old, %own, %side, out %new) {
    %x, %y, %z = hpvm.id x, y, z
    %centre = affine.load %old[%z + 1, %y + 1, %x + 1] : memref<?x?x?xf32>
    %left = affine.load %old[%z + 1, %y + 1, %x] : memref<?x?x?xf32>
    %right = affine.load %old[%z + 1, %y + 1, %x + 2] : memref<?x?x?xf32>
    %above = affine.load %old[%z + 1, %y, %x + 1] : memref<?x?x?xf32>
    %below = affine.load %old[%z + 1, %y + 2, %x + 1] : memref<?x?x?xf32>
    %before = affine.load %old[%z, %y + 1, %x + 1] : memref<?x?x?xf32>
    %behind = affine.load %old[%z + 2, %y + 1, %x + 1] : memref<?x?x?xf32>
    %along_x = arith.addf %left, %right : f32
    %along_y = arith.addf %above, %below : f32
    %along_z = arith.addf %before, %behind : f32
    %in_plane = arith.addf %along_x, %along_y : f32
    %around = arith.addf %in_plane, %along_z : f32
    %kept = arith.mulf %own, %centre : f32
    %heat = math.fma %side, %around, %kept : f32
    affine.store %heat, %new[%z + 1, %y + 1, %x + 1] : memref<?x?x?xf32>
  }
  return
}

func.func @stencil(%heat: memref<?x?x?xf32>, %own: f32, %side: f32, %rounds: index, %spare: memref<?x?x?xf32>) {
  affine.for %round = 0 to %rounds {
    func.call @step(%heat, %own, %side, %spare) : (memref<?x?x?xf32>, f32, f32, memref<?x?x?xf32>) -> ()
    func.call @step(%spare, %own, %side, %heat) : (memref<?x?x?xf32>, f32, f32, memref<?x?x?xf32>) -> ()
  }
  return
}
