// The Coulomb potential of charged atoms at the points of a lattice, with a smooth cutoff: the sum over the atoms
// within the cutoff of q / r * (1 - r^2 / cutoff^2)^2. Lengths are in units of the lattice's spacing.
//
// `atoms` has x, y, z and q. They are sorted into cubic cells of side 8, with x running fastest. Those of cell (x, y, z)
// are from `starts[z, y, x]` up to `starts[z, y, x + 1]`. Atoms beyond the cells belong to the nearest one.

func.func private @real(%n: index) -> f32 {
  %whole = arith.index_cast %n : index to i32
  %real = arith.sitofp %whole : i32 to f32
  return %real : f32
}

// The cells that may reach `length` points from `first` on, along an axis that has so many cells.
func.func private @near(%first: index, %length: index, %reach: index, %cells: index) -> (index, index) {
  %lowest = affine.max affine_map<(first, reach) -> ((first - reach) floordiv 8, 0)>(%first, %reach)
  %start = affine.min affine_map<(lowest, cells) -> (lowest, cells - 1)>(%lowest, %cells)
  %stop = affine.min affine_map<(first, length, reach, cells) -> ((first + length + reach) ceildiv 8, cells)>
    (%first, %length, %reach, %cells)
  return %start, %stop : index, index
}

// `sum` plus the square of an atom's distance from the points within `half` of `middle`, along one axis.
func.func private @apart(%sum: f32, %atom: f32, %middle: f32, %half: f32) -> f32 {
  %zero = arith.constant 0.0 : f32
  %offset = arith.subf %atom, %middle : f32
  %from_middle = math.absf %offset : f32
  %from_end = arith.subf %from_middle, %half : f32
  %outside = arith.maxnumf %from_end, %zero : f32
  %more = math.fma %outside, %outside, %sum : f32
  return %more : f32
}

func.func @cutcp(%atoms: memref<?x4xf32>, %starts: memref<?x?x?xi32>, %cutoff: f32, %potential: memref<?x?x?xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %depth = memref.dim %potential, %c0 : memref<?x?x?xf32>
  %height = memref.dim %potential, %c1 : memref<?x?x?xf32>
  %width = memref.dim %potential, %c2 : memref<?x?x?xf32>
  %across = affine.apply affine_map<(n) -> (n ceildiv 16)>(%width)
  %down = affine.apply affine_map<(n) -> (n ceildiv 8)>(%height)
  %deep = affine.apply affine_map<(n) -> (n ceildiv 8)>(%depth)

  // A region has 16 x 8 x 8 points, and each of its instances a column of 8 along z. A row of instances has a square of
  // columns, and takes the atoms that reach any of them.
  hpvm.node "regions" grid [%across, %down, %deep] (in %atoms, in %starts, %cutoff, out %potential) {
    hpvm.node "columns" grid [16, 8] (in %atoms, in %starts, %cutoff, out %potential) {
      %x, %y = hpvm.id x, y
      %region_x, %region_y, %region_z = hpvm.id x, y, z of "regions"
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %c2 = arith.constant 2 : index
      %c4 = arith.constant 4 : index
      %c8 = arith.constant 8 : index
      %zero = arith.constant 0.0 : f32
      %half_column = arith.constant 3.5 : f32
      %left = affine.apply affine_map<(region, y) -> (region * 16 + y mod 4 * 4)>(%region_x, %y)
      %top = affine.apply affine_map<(region, y) -> (region * 8 + y floordiv 4 * 4)>(%region_y, %y)
      %i = affine.apply affine_map<(left, x) -> (left + x mod 4)>(%left, %x)
      %j = affine.apply affine_map<(top, x) -> (top + x floordiv 4)>(%top, %x)
      %k = arith.muli %region_z, %c8 : index
      %at_x = func.call @real(%i) : (index) -> f32
      %at_y = func.call @real(%j) : (index) -> f32
      %at_z = func.call @real(%k) : (index) -> f32
      %half_side = arith.constant 1.5 : f32
      %corner_x = func.call @real(%left) : (index) -> f32
      %corner_y = func.call @real(%top) : (index) -> f32
      %middle_x = arith.addf %corner_x, %half_side : f32
      %middle_y = arith.addf %corner_y, %half_side : f32
      %middle_z = arith.addf %at_z, %half_column : f32
      %limit = arith.mulf %cutoff, %cutoff : f32
      %scale = arith.mulf %limit, %limit : f32
      %sums = memref.alloca() : memref<8xf32>
      affine.for %z = 0 to 8 {
        affine.store %zero, %sums[%z] : memref<8xf32>
      }

      %rounded = math.ceil %cutoff : f32
      %whole = arith.fptosi %rounded : f32 to i32
      %reach = arith.index_cast %whole : i32 to index
      %cells_z = memref.dim %starts, %c0 : memref<?x?x?xi32>
      %cells_y = memref.dim %starts, %c1 : memref<?x?x?xi32>
      %bounds_x = memref.dim %starts, %c2 : memref<?x?x?xi32>
      %cells_x = arith.subi %bounds_x, %c1 : index
      %x0, %x1 = func.call @near(%left, %c4, %reach, %cells_x) : (index, index, index, index) -> (index, index)
      %y0, %y1 = func.call @near(%top, %c4, %reach, %cells_y) : (index, index, index, index) -> (index, index)
      %z0, %z1 = func.call @near(%k, %c8, %reach, %cells_z) : (index, index, index, index) -> (index, index)
      scf.for %cell_z = %z0 to %z1 step %c1 {
        scf.for %cell_y = %y0 to %y1 step %c1 {
          %start = memref.load %starts[%cell_z, %cell_y, %x0] : memref<?x?x?xi32>
          %stop = memref.load %starts[%cell_z, %cell_y, %x1] : memref<?x?x?xi32>
          %first = arith.index_cast %start : i32 to index
          %last = arith.index_cast %stop : i32 to index
          scf.for %atom = %first to %last step %c1 {
            %c3 = arith.constant 3 : index
            %atom_x = memref.load %atoms[%atom, %c0] : memref<?x4xf32>
            %atom_y = memref.load %atoms[%atom, %c1] : memref<?x4xf32>
            %atom_z = memref.load %atoms[%atom, %c2] : memref<?x4xf32>
            %charge = memref.load %atoms[%atom, %c3] : memref<?x4xf32>
            %in_line = func.call @apart(%zero, %atom_x, %middle_x, %half_side) : (f32, f32, f32, f32) -> f32
            %in_plane = func.call @apart(%in_line, %atom_y, %middle_y, %half_side) : (f32, f32, f32, f32) -> f32
            %nearest = func.call @apart(%in_plane, %atom_z, %middle_z, %half_column) : (f32, f32, f32, f32) -> f32
            %reaches = arith.cmpf olt, %nearest, %limit : f32
            scf.if %reaches {
              %dx = arith.subf %at_x, %atom_x : f32
              %dy = arith.subf %at_y, %atom_y : f32
              %dz = arith.subf %at_z, %atom_z : f32
              %dy2 = arith.mulf %dy, %dy : f32
              %flat = math.fma %dx, %dx, %dy2 : f32
              affine.for %z = 0 to 8 {
                %up = func.call @real(%z) : (index) -> f32
                %gap = arith.addf %dz, %up : f32
                %square = math.fma %gap, %gap, %flat : f32
                %inverse = math.rsqrt %square : f32
                %fading = arith.subf %limit, %square : f32
                %is_within = arith.cmpf ogt, %fading, %zero : f32
                %share = arith.select %is_within, %fading, %zero : f32
                %weight = arith.mulf %share, %share : f32
                %term = arith.mulf %charge, %inverse : f32
                %sum = affine.load %sums[%z] : memref<8xf32>
                %next = math.fma %term, %weight, %sum : f32
                affine.store %next, %sums[%z] : memref<8xf32>
              }
            }
          }
        }
      }

      %depth = memref.dim %potential, %c0 : memref<?x?x?xf32>
      %height = memref.dim %potential, %c1 : memref<?x?x?xf32>
      %width = memref.dim %potential, %c2 : memref<?x?x?xf32>
      affine.for %z = 0 to 8 {
        affine.if affine_set<(i, j, k, z)[w, h, d] : (i <= w - 1, j <= h - 1, k + z <= d - 1)>
            (%i, %j, %k, %z)[%width, %height, %depth] {
          %sum = affine.load %sums[%z] : memref<8xf32>
          %scaled = arith.divf %sum, %scale : f32
          affine.store %scaled, %potential[%k + %z, %j, %i] : memref<?x?x?xf32>
        }
      }
    }
  }
  return
}
