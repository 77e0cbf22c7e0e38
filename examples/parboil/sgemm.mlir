// c = alpha * a b + beta * c. Each tile of c walks along a and b, and shares the pieces that it is at.

// An element of a matrix, or zero outside it.
func.func private @padded(%matrix: memref<?x?xf32>, %i: index, %j: index) -> f32 {
  %inside = func.call @has(%matrix, %i, %j) : (memref<?x?xf32>, index, index) -> i1
  %element = scf.if %inside -> f32 {
    %found = memref.load %matrix[%i, %j] : memref<?x?xf32>
    scf.yield %found : f32
  } else {
    %zero = arith.constant 0.0 : f32
    scf.yield %zero : f32
  }
  return %element : f32
}

func.func private @has(%matrix: memref<?x?xf32>, %i: index, %j: index) -> i1 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %rows = memref.dim %matrix, %c0 : memref<?x?xf32>
  %columns = memref.dim %matrix, %c1 : memref<?x?xf32>
  %has_row = arith.cmpi slt, %i, %rows : index
  %has_column = arith.cmpi slt, %j, %columns : index
  %has_both = arith.andi %has_row, %has_column : i1
  return %has_both : i1
}

// An instance has 6 neighbouring rows of its tile, and every 16th column.
#row = affine_map<(tile, y, i) -> (tile * 96 + y * 6 + i)>
#column = affine_map<(tile, x, j) -> (tile * 64 + j * 16 + x)>

func.func @sgemm(%alpha: f32, %a: memref<?x?xf32>, %b: memref<?x?xf32>, %beta: f32, %c: memref<?x?xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %rows = memref.dim %c, %c0 : memref<?x?xf32>
  %columns = memref.dim %c, %c1 : memref<?x?xf32>
  %terms = memref.dim %a, %c1 : memref<?x?xf32>
  %down = affine.apply affine_map<(n) -> (n ceildiv 96)>(%rows)
  %across = affine.apply affine_map<(n) -> (n ceildiv 64)>(%columns)

  hpvm.node "tiles" grid [%down, %across] (%alpha, in %a, in %b, %beta, inout %c, %rows, %terms) {
    hpvm.node "sums" grid [16, 16] (%alpha, in %a, in %b, %beta, inout %c, %rows, %terms) {
      %x, %y = hpvm.id x, y
      %tile_y, %tile_x = hpvm.id x, y of "tiles"
      %left = hpvm.alloc : memref<96x32xf32>
      %right = hpvm.alloc : memref<32x64xf32>
      %sums = memref.alloca() : memref<6x4xf32>
      %zero = arith.constant 0.0 : f32
      affine.for %i = 0 to 6 {
        affine.for %j = 0 to 4 {
          affine.store %zero, %sums[%i, %j] : memref<6x4xf32>
        }
      }

      affine.for %first = 0 to %terms step 32 {
        affine.for %i = 0 to 6 {
          affine.for %k = 0 to 2 {
            %row = affine.apply #row(%tile_y, %y, %i)
            %term = affine.apply affine_map<(first, k, x) -> (first + k * 16 + x)>(%first, %k, %x)
            %element = func.call @padded(%a, %row, %term) : (memref<?x?xf32>, index, index) -> f32
            affine.store %element, %left[%y * 6 + %i, %k * 16 + %x] : memref<96x32xf32>
          }
        }
        affine.for %k = 0 to 2 {
          affine.for %j = 0 to 4 {
            %term = affine.apply affine_map<(first, k, y) -> (first + k * 16 + y)>(%first, %k, %y)
            %column = affine.apply #column(%tile_x, %x, %j)
            %element = func.call @padded(%b, %term, %column) : (memref<?x?xf32>, index, index) -> f32
            affine.store %element, %right[%k * 16 + %y, %j * 16 + %x] : memref<32x64xf32>
          }
        }
        hpvm.barrier
        // The next pieces are on their way while these are multiplied.
        affine.for %i = 0 to 6 {
          affine.for %k = 2 to 4 {
            %row = affine.apply #row(%tile_y, %y, %i)
            %term = affine.apply affine_map<(first, k, x) -> (first + k * 16 + x)>(%first, %k, %x)
            affine.prefetch %a[%row, %term], read, locality<3>, data : memref<?x?xf32>
          }
        }
        affine.for %k = 2 to 4 {
          affine.for %j = 0 to 5 {
            %term = affine.apply affine_map<(first, k, y) -> (first + k * 16 + y)>(%first, %k, %y)
            %column = affine.apply #column(%tile_x, %x, %j)
            affine.prefetch %b[%term, %column], read, locality<3>, data : memref<?x?xf32>
          }
        }
        affine.if affine_set<(tile, y)[rows] : (tile * 96 + y * 6 <= rows - 1)>(%tile_y, %y)[%rows] {
          affine.for %k = 0 to 32 {
            affine.for %i = 0 to 6 {
              %u = affine.load %left[%y * 6 + %i, %k] : memref<96x32xf32>
              affine.for %j = 0 to 4 {
                %v = affine.load %right[%k, %j * 16 + %x] : memref<32x64xf32>
                %sum = affine.load %sums[%i, %j] : memref<6x4xf32>
                %next = math.fma %u, %v, %sum : f32
                affine.store %next, %sums[%i, %j] : memref<6x4xf32>
              }
            }
          }
        }
        hpvm.barrier
      }

      affine.for %i = 0 to 6 {
        affine.for %j = 0 to 4 {
          %row = affine.apply #row(%tile_y, %y, %i)
          %column = affine.apply #column(%tile_x, %x, %j)
          %sum = affine.load %sums[%i, %j] : memref<6x4xf32>
          %inside = func.call @has(%c, %row, %column) : (memref<?x?xf32>, index, index) -> i1
          scf.if %inside {
            %old = memref.load %c[%row, %column] : memref<?x?xf32>
            %kept = arith.mulf %beta, %old : f32
            %new = math.fma %alpha, %sum, %kept : f32
            memref.store %new, %c[%row, %column] : memref<?x?xf32>
          }
        }
      }
    }
  }
  return
}
