// A fluid in a box with obstacles, by the lattice Boltzmann method with 19 velocities and one relaxation time.
//
// A cell's kind is 0 for fluid, 1 for an obstacle, and 2 for fluid that a lid drags along. Each of `rounds` takes two
// time steps, from `fluid` to `spare` and back. The outermost cells of both keep their values.

// Opposite directions are 18 apart in sum, and the middle one is rest.
memref.global "private" constant @directions : memref<19x3xi32> = dense<[
  [-1, -1, 0], [-1, 0, -1], [-1, 0, 0], [-1, 0, 1], [-1, 1, 0], [0, -1, -1], [0, -1, 0], [0, -1, 1], [0, 0, -1],
  [0, 0, 0],
  [0, 0, 1], [0, 1, -1], [0, 1, 0], [0, 1, 1], [1, -1, 0], [1, 0, -1], [1, 0, 0], [1, 0, 1], [1, 1, 0]
]>
// In 36ths.
memref.global "private" constant @weights : memref<19xf32> = dense<[
  1.0, 1.0, 2.0, 1.0, 1.0, 1.0, 2.0, 1.0, 2.0, 12.0, 2.0, 1.0, 2.0, 1.0, 1.0, 1.0, 2.0, 1.0, 1.0
]>
// Along z, y and x.
memref.global "private" constant @lid : memref<3xf32> = dense<[0.0, 0.002, 0.005]>

!cells = memref<19x?x?x?xf32>

func.func private @component(%q: index, %axis: index) -> f32 {
  %directions = memref.get_global @directions : memref<19x3xi32>
  %whole = memref.load %directions[%q, %axis] : memref<19x3xi32>
  %real = arith.sitofp %whole : i32 to f32
  return %real : f32
}

// The place along an axis from which direction q leads to an inner cell's.
func.func private @behind(%inner: index, %q: index, %axis: index) -> index {
  %directions = memref.get_global @directions : memref<19x3xi32>
  %whole = memref.load %directions[%q, %axis] : memref<19x3xi32>
  %step = arith.index_cast %whole : i32 to index
  %place = affine.apply affine_map<(inner, step) -> (inner + 1 - step)>(%inner, %step)
  return %place : index
}

func.func private @step(%kinds: memref<?x?x?xi8>, %omega: f32, %old: !cells, %new: !cells) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %depth = memref.dim %kinds, %c0 : memref<?x?x?xi8>
  %height = memref.dim %kinds, %c1 : memref<?x?x?xi8>
  %width = memref.dim %kinds, %c2 : memref<?x?x?xi8>
  %deep = arith.subi %depth, %c2 : index
  %down = arith.subi %height, %c2 : index
  %across = arith.subi %width, %c2 : index

  hpvm.node "cells" grid [%across, %down, %deep] (in %kinds, %omega, in %old, out %new) {
    %x, %y, %z = hpvm.id x, y, z
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %c2 = arith.constant 2 : index
    %zero = arith.constant 0.0 : f32
    %one = arith.constant 1.0 : f32
    %arrived = memref.alloca() : memref<19xf32>
    %velocity = memref.alloca() : memref<3xf32>

    %density = affine.for %q = 0 to 19 iter_args(%sum = %zero) -> f32 {
      %k = func.call @behind(%z, %q, %c0) : (index, index, index) -> index
      %j = func.call @behind(%y, %q, %c1) : (index, index, index) -> index
      %i = func.call @behind(%x, %q, %c2) : (index, index, index) -> index
      %f = memref.load %old[%q, %k, %j, %i] : !cells
      affine.store %f, %arrived[%q] : memref<19xf32>
      %next = arith.addf %sum, %f : f32
      affine.yield %next : f32
    }

    %kind = affine.load %kinds[%z + 1, %y + 1, %x + 1] : memref<?x?x?xi8>
    %obstacle = arith.constant 1 : i8
    %dragged = arith.constant 2 : i8
    %is_obstacle = arith.cmpi eq, %kind, %obstacle : i8
    %is_dragged = arith.cmpi eq, %kind, %dragged : i8
    %lightness = arith.divf %one, %density : f32
    %square = affine.for %axis = 0 to 3 iter_args(%squares = %zero) -> f32 {
      %momentum = affine.for %q = 0 to 9 iter_args(%sum = %zero) -> f32 {
        %forth = affine.load %arrived[%q] : memref<19xf32>
        %back = affine.load %arrived[18 - %q] : memref<19xf32>
        %net = arith.subf %forth, %back : f32
        %c = func.call @component(%q, %axis) : (index, index) -> f32
        %next = math.fma %c, %net, %sum : f32
        affine.yield %next : f32
      }
      %lid = memref.get_global @lid : memref<3xf32>
      %forced = affine.load %lid[%axis] : memref<3xf32>
      %free = arith.mulf %momentum, %lightness : f32
      %u = arith.select %is_dragged, %forced, %free : f32
      affine.store %u, %velocity[%axis] : memref<3xf32>
      %next = math.fma %u, %u, %squares : f32
      affine.yield %next : f32
    }

    // The equilibrium is weight * density * (1 - 3/2 u.u + 3 c.u + 9/2 (c.u)^2).
    %minus_three_halves = arith.constant -1.5 : f32
    %three = arith.constant 3.0 : f32
    %nine_halves = arith.constant 4.5 : f32
    %thirty_sixth = arith.constant 0.027777777777777776 : f32
    %at_rest = math.fma %minus_three_halves, %square, %one : f32
    %unit = arith.mulf %density, %thirty_sixth : f32
    affine.for %q = 0 to 19 {
      %along = affine.for %axis = 0 to 3 iter_args(%sum = %zero) -> f32 {
        %c = func.call @component(%q, %axis) : (index, index) -> f32
        %u = affine.load %velocity[%axis] : memref<3xf32>
        %next = math.fma %c, %u, %sum : f32
        affine.yield %next : f32
      }
      %weights = memref.get_global @weights : memref<19xf32>
      %weight = affine.load %weights[%q] : memref<19xf32>
      %mass = arith.mulf %weight, %unit : f32
      %slope = math.fma %nine_halves, %along, %three : f32
      %share = math.fma %slope, %along, %at_rest : f32
      %equilibrium = arith.mulf %mass, %share : f32
      %f = affine.load %arrived[%q] : memref<19xf32>
      %gap = arith.subf %equilibrium, %f : f32
      %relaxed = math.fma %omega, %gap, %f : f32
      %reflected = affine.load %arrived[18 - %q] : memref<19xf32>
      %leaving = arith.select %is_obstacle, %reflected, %relaxed : f32
      affine.store %leaving, %new[%q, %z + 1, %y + 1, %x + 1] : !cells
    }
  }
  return
}

func.func @lbm(%kinds: memref<?x?x?xi8>, %omega: f32, %rounds: index, %fluid: !cells, %spare: !cells) {
  affine.for %round = 0 to %rounds {
    func.call @step(%kinds, %omega, %fluid, %spare) : (memref<?x?x?xi8>, f32, !cells, !cells) -> ()
    func.call @step(%kinds, %omega, %spare, %fluid) : (memref<?x?x?xi8>, f32, !cells, !cells) -> ()
  }
  return
}
