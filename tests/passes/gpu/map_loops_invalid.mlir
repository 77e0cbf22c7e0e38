// RUN: lamina-opt %s --split-input-file --verify-diagnostics -p gpu-map-loops

func.func @triangle(%a: memref<?xf32>, %x: f32, %n: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  scf.for %i = %c0 to %n step %c1 {
    // expected-error @+1 {{the same in every block}}
    scf.for %j = %c0 to %i step %c1 {
      memref.store %x, %a[%j] : memref<?xf32>
    } {lamina.gpu = "block.x"}
  } {lamina.gpu = "block.y"}
  return
}

// -----

func.func @twice(%a: memref<?xf32>, %x: f32, %n: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  scf.for %i = %c0 to %n step %c1 {
    // expected-error @+1 {{inside another loop over the same threads}}
    scf.for %j = %c0 to %n step %c1 {
      memref.store %x, %a[%j] : memref<?xf32>
    } {lamina.gpu = "thread.x"}
  } {lamina.gpu = "threads", lamina.work_group = [8, 1, 1]}
  return
}
