// y = A x, for a sparse A whose rows come in slices of 16, with rows of like length together.
//
// Slice s has the rows `rows[s]`, where -1 fills the last one up. Their entries are those from `starts[s]` up to
// `starts[s + 1]` of `values` and `columns`, and zeros pad the shorter rows.
func.func @spmv(
  %starts: memref<?xi32>, %rows: memref<?x16xi32>, %columns: memref<?x16xi32>, %values: memref<?x16xf32>,
  %x: memref<?xf32>, %y: memref<?xf32>
) {
  %c0 = arith.constant 0 : index
  %slices = memref.dim %rows, %c0 : memref<?x16xi32>
  hpvm.node "rows" grid [16, %slices] (in %starts, in %rows, in %columns, in %values, in %x, out %y) {
    %lane, %slice = hpvm.id x, y
    %start = affine.load %starts[%slice] : memref<?xi32>
    %stop = affine.load %starts[%slice + 1] : memref<?xi32>
    %first = arith.index_cast %start : i32 to index
    %last = arith.index_cast %stop : i32 to index
    %zero = arith.constant 0.0 : f32
    %total = affine.for %entry = %first to %last iter_args(%sum = %zero) -> f32 {
      %value = affine.load %values[%entry, %lane] : memref<?x16xf32>
      %column = affine.load %columns[%entry, %lane] : memref<?x16xi32>
      %j = arith.index_cast %column : i32 to index
      %factor = memref.load %x[%j] : memref<?xf32>
      %next = math.fma %value, %factor, %sum : f32
      affine.yield %next : f32
    }
    %row = affine.load %rows[%slice, %lane] : memref<?x16xi32>
    %none = arith.constant -1 : i32
    %exists = arith.cmpi ne, %row, %none : i32
    scf.if %exists {
      %i = arith.index_cast %row : i32 to index
      memref.store %total, %y[%i] : memref<?xf32>
    }
  }
  return
}
