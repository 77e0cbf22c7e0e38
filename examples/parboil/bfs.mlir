// The number of edges from `source` to each vertex of a graph, or -1 where there is no way. Gives how many it reached.
//
// The edges of vertex v lead to `targets`, from `starts[v]` up to `starts[v + 1]`. One queue holds the vertices in the
// order that they are found.

#first = affine_set<(id) : (id == 0)>

func.func private @index(%n: i32) -> index {
  %index = arith.index_cast %n : i32 to index
  return %index : index
}

// Gives `depth` to the new neighbours of the vertices from `head` up to `tail` in the queue, and appends them to it.
//
// A group takes 128 of those vertices, and lays their edges end to end, so that every instance has work whatever their
// degrees. It tries 1024 edges at a time, claims together the vertices that look new, and appends its finds in one step.
func.func private @visit(
  %starts: memref<?xi32>, %targets: memref<?xi32>, %depths: memref<?xi32>, %queue: memref<?xi32>, %length: memref<i32>,
  %head: index, %tail: index, %depth: i32
) {
  %groups = affine.apply affine_map<(head, tail) -> ((tail - head) ceildiv 128)>(%head, %tail)
  hpvm.node "groups" grid [%groups] (
    in %starts, in %targets, inout %depths, inout %queue, inout %length, %head, %tail, %depth
  ) {
    hpvm.node "edges" grid [16, 8] (
      in %starts, in %targets, inout %depths, inout %queue, inout %length, %head, %tail, %depth
    ) {
      %x, %y = hpvm.id x, y
      %group = hpvm.id x of "groups"
      %id = affine.apply affine_map<(x, y) -> (y * 16 + x)>(%x, %y)
      %spans = hpvm.alloc : memref<3x128xi32>  // each vertex's first edge, degree, and place among the group's edges
      %edges = hpvm.alloc : memref<i32>
      %tried = hpvm.alloc : memref<1024xi32>
      %hopes = hpvm.alloc : memref<1024xi32>
      %hoped = hpvm.alloc : memref<i32>
      %finds = hpvm.alloc : memref<1024xi32>
      %count = hpvm.alloc : memref<i32>
      %base = hpvm.alloc : memref<i32>
      %c1 = arith.constant 1 : index
      %c128 = arith.constant 128 : index
      %zero = arith.constant 0 : i32
      %one = arith.constant 1 : i32
      %unknown = arith.constant -1 : i32
      %place = affine.apply affine_map<(head, group, id) -> (head + group * 128 + id)>(%head, %group, %id)
      %has_vertex = arith.cmpi slt, %place, %tail : index
      scf.if %has_vertex {
        %number = memref.load %queue[%place] : memref<?xi32>
        %vertex = func.call @index(%number) : (i32) -> index
        memref.prefetch %starts[%vertex], read, locality<3>, data : memref<?xi32>
      }
      affine.if #first(%id) {
        affine.store %zero, %edges[] : memref<i32>
      }
      hpvm.barrier

      %own:2 = scf.if %has_vertex -> (i32, i32) {
        %number = memref.load %queue[%place] : memref<?xi32>
        %vertex = func.call @index(%number) : (i32) -> index
        %following = arith.addi %vertex, %c1 : index
        %start = memref.load %starts[%vertex] : memref<?xi32>
        %stop = memref.load %starts[%following] : memref<?xi32>
        %degree = arith.subi %stop, %start : i32
        %first = func.call @index(%start) : (i32) -> index
        %last = affine.apply affine_map<(first) -> (first + 15)>(%first)
        memref.prefetch %targets[%first], read, locality<3>, data : memref<?xi32>
        memref.prefetch %targets[%last], read, locality<3>, data : memref<?xi32>
        scf.yield %start, %degree : i32, i32
      } else {
        scf.yield %zero, %zero : i32, i32
      }
      %before = hpvm.atomic add %own#1, %edges[]
      affine.store %own#0, %spans[0, %id] : memref<3x128xi32>
      affine.store %own#1, %spans[1, %id] : memref<3x128xi32>
      affine.store %before, %spans[2, %id] : memref<3x128xi32>
      hpvm.barrier

      %all = affine.load %edges[] : memref<i32>
      %total = arith.index_cast %all : i32 to index
      affine.for %done = 0 to %total step 1024 {
        // A row of instances copies the edges of one vertex at a time, and sends for their targets' depths.
        affine.for %k = 0 to 16 {
          %start = affine.load %spans[0, %y * 16 + %k] : memref<3x128xi32>
          %degree = affine.load %spans[1, %y * 16 + %k] : memref<3x128xi32>
          %offset = affine.load %spans[2, %y * 16 + %k] : memref<3x128xi32>
          %s = func.call @index(%start) : (i32) -> index
          %d = func.call @index(%degree) : (i32) -> index
          %o = func.call @index(%offset) : (i32) -> index
          %from = affine.max affine_map<(o, done) -> (o - done, 0)>(%o, %done)
          %to = affine.min affine_map<(o, d, done) -> (o + d - done, 1024)>(%o, %d, %done)
          %c16 = arith.constant 16 : index
          scf.for %first = %from to %to step %c16 {
            %slot = arith.addi %first, %x : index
            %has_edge = arith.cmpi slt, %slot, %to : index
            scf.if %has_edge {
              %edge = affine.apply affine_map<(s, o, done, slot) -> (s + done + slot - o)>(%s, %o, %done, %slot)
              %target = memref.load %targets[%edge] : memref<?xi32>
              memref.store %target, %tried[%slot] : memref<1024xi32>
              %vertex = func.call @index(%target) : (i32) -> index
              memref.prefetch %depths[%vertex], read, locality<3>, data : memref<?xi32>
            }
          }
        }
        affine.if #first(%id) {
          affine.store %zero, %hoped[] : memref<i32>
          affine.store %zero, %count[] : memref<i32>
        }
        hpvm.barrier

        affine.for %k = 0 to 8 {
          affine.if affine_set<(done, k, id)[total] : (done + k * 128 + id <= total - 1)>(%done, %k, %id)[%total] {
            %target = affine.load %tried[%k * 128 + %id] : memref<1024xi32>
            %vertex = func.call @index(%target) : (i32) -> index
            %known = hpvm.atomic umin %unknown, %depths[%vertex]  // which only reads it
            %looks_new = arith.cmpi eq, %known, %unknown : i32
            scf.if %looks_new {
              %ticket = hpvm.atomic add %one, %hoped[]
              %slot = func.call @index(%ticket) : (i32) -> index
              memref.store %target, %hopes[%slot] : memref<1024xi32>
            }
          }
        }
        hpvm.barrier

        // An atomic update waits for its cache line, so all the lines are sent for first.
        %number = affine.load %hoped[] : memref<i32>
        %claims = func.call @index(%number) : (i32) -> index
        scf.for %hope = %id to %claims step %c128 {
          %target = memref.load %hopes[%hope] : memref<1024xi32>
          %vertex = func.call @index(%target) : (i32) -> index
          memref.prefetch %depths[%vertex], write, locality<3>, data : memref<?xi32>
        }
        hpvm.barrier

        scf.for %hope = %id to %claims step %c128 {
          %target = memref.load %hopes[%hope] : memref<1024xi32>
          %vertex = func.call @index(%target) : (i32) -> index
          %known = hpvm.atomic exchange %depth, %depths[%vertex]
          %is_new = arith.cmpi eq, %known, %unknown : i32
          scf.if %is_new {
            %ticket = hpvm.atomic add %one, %count[]
            %slot = func.call @index(%ticket) : (i32) -> index
            memref.store %target, %finds[%slot] : memref<1024xi32>
          }
        }
        hpvm.barrier

        %found = affine.load %count[] : memref<i32>
        affine.if #first(%id) {
          %end = hpvm.atomic add %found, %length[]
          affine.store %end, %base[] : memref<i32>
        }
        hpvm.barrier

        %end = affine.load %base[] : memref<i32>
        %first = func.call @index(%end) : (i32) -> index
        %last = func.call @index(%found) : (i32) -> index
        scf.for %slot = %id to %last step %c128 {
          %find = memref.load %finds[%slot] : memref<1024xi32>
          %appended = arith.addi %first, %slot : index
          memref.store %find, %queue[%appended] : memref<?xi32>
        }
        hpvm.barrier
      }
    }
  }
  return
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
      func.call @visit(%starts, %targets, %depths, %queue, %length, %head, %tail, %depth)
        : (memref<?xi32>, memref<?xi32>, memref<?xi32>, memref<?xi32>, memref<i32>, index, index, i32) -> ()
      %deeper = arith.addi %depth, %one : i32
      scf.yield %tail, %deeper : index, i32
    }
    hpvm.output (%final#1)
  }
  return %reached : index
}
