func.func @lanes(%n: index, %x: f32, %v: vector<4xf32>, %w: vector<2x4xf32>, %k: vector<4xi1>, %z: vector<f32>) {
  %0 = vector.broadcast %x : f32 to vector<2x4xf32>
  %1 = vector.broadcast %v : vector<4xf32> to vector<2x4xf32>
  %2 = vector.extract %w[1] : vector<4xf32> from vector<2x4xf32>
  %3 = vector.extract %w[%n, 3] : f32 from vector<2x4xf32>
  %4 = vector.extract %z[] : f32 from vector<f32>
  %5 = vector.insert %x, %w [0, %n] : f32 into vector<2x4xf32>
  %6 = vector.shuffle %v, %v [0, 7, -1] : vector<4xf32>, vector<4xf32>
  %7 = vector.fma %w, %w, %w : vector<2x4xf32>
  %8 = vector.reduction <add>, %v, %x fastmath<reassoc> : vector<4xf32> into f32
  %9 = vector.multi_reduction <maxnumf>, %w, %v [0] : vector<2x4xf32> to vector<4xf32>
  %10 = vector.multi_reduction <mul>, %w, %x [0, 1] : vector<2x4xf32> to f32
  %11 = vector.outerproduct %v, %v : vector<4xf32>, vector<4xf32>
  %12 = vector.outerproduct %v, %v, %11 {kind = #vector.kind<maxnumf>} : vector<4xf32>, vector<4xf32>
  %13 = vector.outerproduct %v, %x, %v : vector<4xf32>, f32
  %14 = vector.contract {indexing_maps = [affine_map<(i, j, k) -> (i, k)>, affine_map<(i, j, k) -> (k, j)>, affine_map<(i, j, k) -> (i, j)>], iterator_types = ["parallel", "parallel", "reduction"]} %w, %11, %w : vector<2x4xf32>, vector<4x4xf32> into vector<2x4xf32>
  %15 = vector.transpose %w, [1, 0] : vector<2x4xf32> to vector<4x2xf32>
  %16 = vector.shape_cast %w : vector<2x4xf32> to vector<8xf32>
  %17 = vector.bitcast %w : vector<2x4xf32> to vector<2x8xi16>
  %18 = vector.extract_strided_slice %w {offsets = [0, 1], sizes = [2, 2], strides = [1, 1]} : vector<2x4xf32> to vector<2x2xf32>
  %19 = vector.insert_strided_slice %18, %w {offsets = [0, 2], strides = [1, 1]} : vector<2x2xf32> into vector<2x4xf32>
  %20 = vector.step : vector<4xindex>
  %21 = vector.from_elements %x, %x : vector<2xf32>
  %22:2 = vector.to_elements %21 : vector<2xf32>
  %23 = vector.interleave %v, %v : vector<4xf32> -> vector<8xf32>
  %24:2 = vector.deinterleave %23 : vector<8xf32> -> vector<4xf32>
  %25 = vector.create_mask %n, %n : vector<2x4xi1>
  %26 = vector.constant_mask [1, 3] : vector<2x4xi1>
  %27 = vector.mask %k { vector.reduction <add>, %v : vector<4xf32> into f32 } : vector<4xi1> -> f32
  %28:2 = vector.scan <add>, %v, %z {inclusive = true, reduction_dim = 0 : i64} : vector<4xf32>, vector<f32>
  %29 = vector.vscale
  vector.print %v : vector<4xf32>
  vector.print %x : f32 punctuation <comma>
  vector.print str "done"
  vector.print punctuation <open>
  return
}
func.func @memory(%n: index, %x: f32, %m: memref<?x?xf32>, %v: vector<4xf32>, %k: vector<4xi1>, %at: vector<4xi32>, %s: memref<4xf32>, %k2: vector<2x4xi1>) {
  %0 = vector.load %m[%n, %n] {alignment = 16} : memref<?x?xf32>, vector<2x4xf32>
  vector.store %v, %m[%n, %n] {nontemporal = true} : memref<?x?xf32>, vector<4xf32>
  %1 = vector.maskedload %m[%n, %n], %k, %v : memref<?x?xf32>, vector<4xi1>, vector<4xf32> into vector<4xf32>
  vector.maskedstore %m[%n, %n], %k2, %0 : memref<?x?xf32>, vector<2x4xi1>, vector<2x4xf32>
  %2 = vector.gather %m[%n, %n] [%at], %k, %v : memref<?x?xf32>, vector<4xi32>, vector<4xi1>, vector<4xf32> into vector<4xf32>
  vector.scatter %m[%n, %n] [%at], %k, %v : memref<?x?xf32>, vector<4xi32>, vector<4xi1>, vector<4xf32>
  %3 = vector.expandload %m[%n, %n], %k, %v : memref<?x?xf32>, vector<4xi1>, vector<4xf32> into vector<4xf32>
  vector.compressstore %m[%n, %n], %k, %v : memref<?x?xf32>, vector<4xi1>, vector<4xf32>
  %4 = vector.transfer_read %m[%n, %n], %x {in_bounds = [true, false]} : memref<?x?xf32>, vector<2x4xf32>
  %5 = vector.transfer_read %m[%n, %n], %x, %k2 {permutation_map = affine_map<(d0, d1) -> (d1, d0)>, note} : memref<?x?xf32>, vector<4x2xf32>
  %6 = vector.transfer_read %m[%n, %n], %x {permutation_map = affine_map<(d0, d1) -> (0)>} : memref<?x?xf32>, vector<4xf32>
  %7 = vector.transfer_read %m[%n, %n], %x : memref<?x?xf32>, vector<f32>
  vector.transfer_write %v, %m[%n, %n], %k {in_bounds = [true]} : vector<4xf32>, memref<?x?xf32>
  %8 = vector.mask %k, %v { vector.transfer_read %s[%n], %x : memref<4xf32>, vector<4xf32> } : vector<4xi1> -> vector<4xf32>
  vector.mask %k { vector.transfer_write %v, %s[%n] : vector<4xf32>, memref<4xf32> } : vector<4xi1>
  %9 = vector.type_cast %s : memref<4xf32> to memref<vector<4xf32>>
  return
}
