#set = affine_set<(d0)[s0] : (d0 - 2 >= 0, s0 - d0 == 0, d0 <= 5)>
func.func @affine(%A: memref<?x8xf32>, %n: index, %x: f32) -> f32 {
  %r:2 = affine.parallel (%i, %j) = (0, max(%n, 2)) to (min(symbol(%n), 8, %n + 1), 8) step (1, 2) reduce ("addf", "maximumf") -> (f32, f32) {
    %a = affine.apply affine_map<(d0)[s0] -> (d0 * 2 - s0 - 3 * d0 floordiv 2)>(%i)[%n]
    %m = affine.min affine_map<(d0)[s0] -> (d0, s0)>(%i)[%n]
    %v = affine.if #set(%i)[%n] -> f32 { affine.yield %x : f32 } else { affine.yield %x : f32 }
    affine.if #set(%i)[%n] { affine.prefetch %A[%i, %j + 1], read, locality<3>, data : memref<?x8xf32> } {foo}
    %w = affine.vector_load %A[%i, %j] : memref<?x8xf32>, vector<4xf32>
    affine.vector_store %w, %A[%i, %j] : memref<?x8xf32>, vector<4xf32>
    %p = ub.poison : f32
    %t = vector.transfer_read %A[%i, %j], %p {in_bounds=[true]} : memref<?x8xf32>, vector<4xf32>
    %k = vector.create_mask %n : vector<4xi1>
    %u = vector.transfer_read %A[%i, %j], %p, %k {permutation_map=affine_map<(d0,d1)->(d0)>} : memref<?x8xf32>, vector<4xf32>
    vector.transfer_write %u, %A[%i, %j], %k : vector<4xf32>, memref<?x8xf32>
    %q:2 = affine.delinearize_index %i into (%n, 4) : index, index
    %l = affine.linearize_index disjoint [%i, %j] by (%n, 4) : index
    affine.yield %v, %v : f32, f32
  }
  return %r#0 : f32
}
