// The number of edges from `source` to each vertex of a graph, or -1 where there is no way. Gives how many it reached.
//
// The edges of vertex v lead to `targets`, from `starts[v]` up to `starts[v + 1]`. One queue holds the vertices in the
// order that they are found. A group gathers its finds in a short queue of its own, and adds them to that in one step.

func.func private @index(%n: i32) -> index {
  %index = arith.index_cast %n : i32 to index
  return %index : index
}

func.func @bfs(%starts: memref<?xi32>, %targets: memref<?xi32>, %source: i32, %depths: memref<?xi32>) -> index {
  %c0 = arith.constant 0 : index
  %vertices = memref.dim %depths, %c0 : memref<?xi32>
  %queue = memref.alloc(%vertices) : memref<?xi32>
  %length = memref.alloc() : memref<i32>

  hpvm.node "forget" grid [%vertices] (out %depths) {
    %vertex = hpvm.id x
    %unknown = arith.constant -1 : i32
    memref.store %unknown, %depths[%vertex] : memref<?xi32>
  }
  hpvm.node "start" (%source, out %depths, out %queue, out %length) {
    %zero = arith.constant 0 : i32
    %one = arith.constant 1 : i32
    %vertex = func.call @index(%source) : (i32) -> index
    memref.store %zero, %depths[%vertex] : memref<?xi32>
    affine.store %source, %queue[0] : memref<?xi32>
    affine.store %one, %length[] : memref<i32>
  }

  %reached = hpvm.node "search" (in %starts, in %targets, inout %depths, inout %queue, inout %length) {
    %c0 = arith.constant 0 : index
    %one = arith.constant 1 : i32
    %final:3 = scf.while (%head = %c0, %depth = %one) : (index, i32) -> (index, index, i32) {
      %found = memref.load %length[] : memref<i32>
      %tail = func.call @index(%found) : (i32) -> index
      %has_frontier = arith.cmpi slt, %head, %tail : index
      scf.condition(%has_frontier) %head, %tail, %depth : index, index, i32
    } do {
    ^level(%head: index, %tail: index, %depth: i32):
      %groups = affine.apply affine_map<(head, tail) -> ((tail - head) ceildiv 256)>(%head, %tail)
      hpvm.node "groups" grid [%groups] (
        in %starts, in %targets, inout %depths, inout %queue, inout %length, %head, %tail, %depth
      ) {
        hpvm.node "visit" grid [256] (
          in %starts, in %targets, inout %depths, inout %queue, inout %length, %head, %tail, %depth
        ) {
          %x = hpvm.id x
          %group = hpvm.id x of "groups"
          %finds = hpvm.alloc : memref<2048xi32>
          %count = hpvm.alloc : memref<i32>
          %base = hpvm.alloc : memref<i32>
          %zero = arith.constant 0 : i32
          %one = arith.constant 1 : i32
          %unknown = arith.constant -1 : i32
          %room = arith.constant 2048 : i32
          affine.if affine_set<(x) : (x == 0)>(%x) {
            affine.store %zero, %count[] : memref<i32>
          }
          hpvm.barrier

          affine.if affine_set<(group, x)[head, tail] : (head + group * 256 + x <= tail - 1)>(%group, %x)[%head, %tail] {
            %c1 = arith.constant 1 : index
            %own = affine.load %queue[%head + %group * 256 + %x] : memref<?xi32>
            %vertex = func.call @index(%own) : (i32) -> index
            %following = arith.addi %vertex, %c1 : index
            %start = memref.load %starts[%vertex] : memref<?xi32>
            %stop = memref.load %starts[%following] : memref<?xi32>
            scf.for %edge = %start to %stop step %one : i32 {
              %e = func.call @index(%edge) : (i32) -> index
              %target = memref.load %targets[%e] : memref<?xi32>
              %t = func.call @index(%target) : (i32) -> index
              %before = hpvm.atomic umin %depth, %depths[%t]
              %is_new = arith.cmpi eq, %before, %unknown : i32
              scf.if %is_new {
                %ticket = hpvm.atomic add %one, %count[]
                %fits = arith.cmpi slt, %ticket, %room : i32
                scf.if %fits {
                  %place = func.call @index(%ticket) : (i32) -> index
                  memref.store %target, %finds[%place] : memref<2048xi32>
                } else {
                  %end = hpvm.atomic add %one, %length[]
                  %place = func.call @index(%end) : (i32) -> index
                  memref.store %target, %queue[%place] : memref<?xi32>
                }
              }
            }
          }
          hpvm.barrier

          %tickets = affine.load %count[] : memref<i32>
          %kept = arith.minsi %tickets, %room : i32
          affine.if affine_set<(x) : (x == 0)>(%x) {
            %end = hpvm.atomic add %kept, %length[]
            affine.store %end, %base[] : memref<i32>
          }
          hpvm.barrier

          %end = affine.load %base[] : memref<i32>
          %first = arith.index_cast %end : i32 to index
          %total = arith.index_cast %kept : i32 to index
          affine.for %k = %x to %total step 256 {
            %find = affine.load %finds[%k] : memref<2048xi32>
            affine.store %find, %queue[%first + %k] : memref<?xi32>
          }
        }
      }
      %deeper = arith.addi %depth, %one : i32
      scf.yield %tail, %deeper : index, i32
    }
    hpvm.output (%final#1)
  }
  return %reached : index
}
