func.func @loops(%n: index, %a: i32, %x: f32, %c: i1, %m: memref<?xf32>) {
  scf.for %i = %n to %n step %n {
  } {note}
  %0 = scf.for %i = %a to %a step %a iter_args(%s = %x) -> f32 : i32 {
    scf.yield %s : f32
  }
  scf.for unsigned %i = %a to %a step %a : i32 {
  }
  scf.if %c {
  } {note}
  %1 = scf.if %c -> f32 {
    scf.yield %x : f32
  } else {
    scf.yield %0 : f32
  }
  %2:2 = scf.while (%k = %a) : (i32) -> (i32, f32) {
    scf.condition(%c) %k, %x : i32, f32
  } do {
  ^bb0(%k: i32, %y: f32):
    scf.yield %k : i32
  } attributes {note}
  scf.while : () -> () {
    scf.condition(%c)
  } do {
    scf.yield
  }
  scf.parallel (%i, %j) = (%n, %n) to (%n, %n) step (%n, %n) {
    memref.store %x, %m[%i] : memref<?xf32>
  } {note}
  %3:2 = scf.parallel (%i) = (%n) to (%n) step (%n) init (%x, %a) -> (f32, i32) {
    scf.reduce(%x, %a : f32, i32) {
    ^bb0(%l: f32, %r: f32):
      %s = arith.addf %l, %r : f32
      scf.reduce.return %s : f32
    }, {
    ^bb0(%l: i32, %r: i32):
      scf.reduce.return %l : i32
    }
  }
  %4 = scf.index_switch %n -> i32
  case 2 {
    scf.yield %a : i32
  }
  default {
    scf.yield %2#0 : i32
  }
  scf.index_switch %n {note}
  case -5 {
    scf.yield
  }
  default {
  }
  %5 = scf.execute_region -> i32 no_inline {
    cf.br ^next
  ^next:
    scf.yield %a : i32
  } {note}
  scf.forall (%i, %j) in (%n, 4) {
    memref.store %x, %m[%i] : memref<?xf32>
  }
  scf.forall (%i) = (1) to (%n) step (2) {
  } {note}
  return
}
