// Histograms of the angles between points on a sphere, from which their two-point correlation function is estimated.
//
// `points` has sets of unit vectors, axis by axis: the data first, and then random ones. Row 0 of `counts` gains the
// pairs within the data, row 1 those between the data and a random set, and row 2 those within a random set. A pair
// is in bin b if its squared chord is at least `edges[b]`, and less than `edges[b + 1]`. The edges ascend from above 0.

#point = affine_map<(tile, x) -> (tile * 256 + x)>

// A coordinate, or past the end of a set NaN, which is below no edge.
func.func private @coordinate(%points: memref<?x3x?xf32>, %set: index, %axis: index, %point: index) -> f32 {
  %c2 = arith.constant 2 : index
  %size = memref.dim %points, %c2 : memref<?x3x?xf32>
  %exists = arith.cmpi slt, %point, %size : index
  %coordinate = scf.if %exists -> f32 {
    %found = memref.load %points[%set, %axis, %point] : memref<?x3x?xf32>
    scf.yield %found : f32
  } else {
    %nowhere = arith.constant 0x7FC00000 : f32
    scf.yield %nowhere : f32
  }
  return %coordinate : f32
}

// Counts a pair for an edge that it is below.
func.func private @count(%chord: f32, %edges: memref<21xf32>, %below: memref<21xi32>, %b: index) {
  %edge = memref.load %edges[%b] : memref<21xf32>
  %is_below = arith.cmpf olt, %chord, %edge : f32
  %old = memref.load %below[%b] : memref<21xi32>
  %more = arith.extui %is_below : i1 to i32
  %new = arith.addi %old, %more : i32
  memref.store %new, %below[%b] : memref<21xi32>
  return
}

// A set has fewer than 8 million points.
func.func @tpacf(%points: memref<?x3x?xf32>, %edges: memref<21xf32>, %counts: memref<3x20xi64>) {
  %c0 = arith.constant 0 : index
  %c2 = arith.constant 2 : index
  %sets = memref.dim %points, %c0 : memref<?x3x?xf32>
  %size = memref.dim %points, %c2 : memref<?x3x?xf32>
  %tiles = affine.apply affine_map<(n) -> (n ceildiv 256)>(%size)

  // A tile of a set meets that set up to itself, where y is 0, or all the data, where it is 1.
  hpvm.node "tiles" grid [%tiles, 2, %sets] (in %points, in %edges, inout %counts) {
    hpvm.node "pairs" grid [256] (in %points, in %edges, inout %counts) {
      %x = hpvm.id x
      %tile, %meets_data, %set = hpvm.id x, y, z of "tiles"
      %others = hpvm.alloc : memref<3x256xf32>
      %histogram = hpvm.alloc : memref<20xi32>
      %own = memref.alloca() : memref<3xf32>
      %below = memref.alloca() : memref<21xi32>
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %c2 = arith.constant 2 : index
      %zero = arith.constant 0 : i32
      %nothing = arith.constant 0.0 : f32

      %i = affine.apply #point(%tile, %x)
      affine.for %axis = 0 to 3 {
        %u = func.call @coordinate(%points, %set, %axis, %i) : (memref<?x3x?xf32>, index, index, index) -> f32
        affine.store %u, %own[%axis] : memref<3xf32>
      }
      affine.for %b = 0 to 21 {
        affine.store %zero, %below[%b] : memref<21xi32>
      }
      affine.if affine_set<(x) : (x <= 19)>(%x) {
        affine.store %zero, %histogram[%x] : memref<20xi32>
      }

      %is_within = arith.cmpi eq, %meets_data, %c0 : index
      %is_data = arith.cmpi eq, %set, %c0 : index
      %other_set = arith.select %is_within, %set, %c0 : index
      %tiles = hpvm.count x of "tiles"
      %tile_end = arith.addi %tile, %c1 : index
      %data_end = arith.select %is_data, %c0, %tiles : index
      %end = arith.select %is_within, %tile_end, %data_end : index
      affine.for %other = 0 to %end {
        %loaded = affine.apply #point(%other, %x)
        affine.for %axis = 0 to 3 {
          %v = func.call @coordinate(%points, %other_set, %axis, %loaded) : (memref<?x3x?xf32>, index, index, index) -> f32
          affine.store %v, %others[%axis, %x] : memref<3x256xf32>
        }
        hpvm.barrier
        // A tile meets itself last. Each pair then counts twice, so those before it must too.
        %is_level = arith.cmpi eq, %other, %tile : index
        %is_itself = arith.andi %is_within, %is_level : i1
        scf.if %is_itself {
          affine.for %b = 0 to 21 {
            %once = affine.load %below[%b] : memref<21xi32>
            %twice = arith.addi %once, %once : i32
            affine.store %twice, %below[%b] : memref<21xi32>
          }
        }
        affine.for %j = 0 to 256 {
          %chord = affine.for %axis = 0 to 3 iter_args(%sum = %nothing) -> f32 {
            %u = affine.load %own[%axis] : memref<3xf32>
            %v = affine.load %others[%axis, %j] : memref<3x256xf32>
            %gap = arith.subf %u, %v : f32
            %next = math.fma %gap, %gap, %sum : f32
            affine.yield %next : f32
          }
          affine.for %b = 13 to 21 {
            func.call @count(%chord, %edges, %below, %b) : (f32, memref<21xf32>, memref<21xi32>, index) -> ()
          }
          // Few pairs are close.
          %close = affine.load %edges[12] : memref<21xf32>
          %is_close = arith.cmpf olt, %chord, %close : f32
          scf.if %is_close {
            affine.for %b = 0 to 13 {
              func.call @count(%chord, %edges, %below, %b) : (f32, memref<21xf32>, memref<21xi32>, index) -> ()
            }
          }
        }
        hpvm.barrier
      }

      hpvm.barrier
      affine.for %b = 0 to 20 {
        %lower = affine.load %below[%b] : memref<21xi32>
        %upper = affine.load %below[%b + 1] : memref<21xi32>
        %pairs = arith.subi %upper, %lower : i32
        hpvm.atomic add %pairs, %histogram[%b]
      }
      hpvm.barrier
      affine.if affine_set<(x) : (x <= 19)>(%x) {
        %within = arith.select %is_data, %c0, %c2 : index
        %row = arith.select %is_within, %within, %c1 : index
        %counted = affine.load %histogram[%x] : memref<20xi32>
        %halvings = arith.extui %is_within : i1 to i32
        %pairs = arith.shrui %counted, %halvings : i32
        %wide = arith.extui %pairs : i32 to i64
        hpvm.atomic add %wide, %counts[%row, %x]
      }
    }
  }
  return
}
