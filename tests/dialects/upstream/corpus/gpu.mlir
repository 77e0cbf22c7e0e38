module attributes {gpu.container_module} {
  gpu.module @kernels {
    memref.global "private" constant @table : memref<2xi32> = dense<[3, 4]>
    gpu.func @copy(%from: memref<?xf32>, %to: memref<?xf32>, %n: index) workgroup(%tile : memref<64xf32, #gpu.address_space<workgroup>>) private(%own : memref<4xf32, #gpu.address_space<private>>, %more : memref<1xi32, #gpu.address_space<private>>) kernel attributes {known_block_size = array<i32: 64, 1, 1>, lamina.kernel = "copy"} {
      %t = gpu.thread_id x
      %b = gpu.block_id y upper_bound 16
      %s = gpu.block_dim z
      %g = gpu.grid_dim x {lamina.range = [1, 9]}
      %i = gpu.global_id x
      %table = memref.get_global @table : memref<2xi32>
      %v = memref.load %from[%i] : memref<?xf32>
      memref.store %v, %tile[%t] : memref<64xf32, #gpu.address_space<workgroup>>
      gpu.barrier
      gpu.return
    }
    gpu.func @nothing() kernel {
      gpu.return
    }
  }
  func.func @main(%in: memref<?xf32>, %n: index) {
    %c1 = arith.constant 1 : index
    %c64 = arith.constant 64 : index
    %out = gpu.alloc (%n) : memref<?xf32>
    %one = gpu.alloc () {lamina.heap = true} : memref<1xf32>
    %host = memref.alloca() : memref<1xf32>
    gpu.launch blocks(%bx, %by, %bz) in (%gx = %n, %gy = %c1, %gz = %c1) threads(%tx, %ty, %tz) in (%sx = %c64, %sy = %c1, %sz = %c1) workgroup(%tile : memref<64xf32, #gpu.address_space<workgroup>>) private(%own : memref<4xf32, #gpu.address_space<private>>) {
      %v = memref.load %in[%bx] : memref<?xf32>
      memref.store %v, %tile[%tx] : memref<64xf32, #gpu.address_space<workgroup>>
      gpu.barrier
      memref.store %v, %own[%sy] : memref<4xf32, #gpu.address_space<private>>
      memref.store %v, %out[%gy] : memref<?xf32>
      gpu.terminator
    } {lamina.kernel = "first"}
    gpu.launch blocks(%bx, %by, %bz) in (%gx = %c1, %gy = %c1, %gz = %c1) threads(%tx, %ty, %tz) in (%sx = %c1, %sy = %c1, %sz = %c1) {
      gpu.terminator
    }
    gpu.launch_func @kernels::@copy blocks in (%n, %c1, %c1) threads in (%c64, %c1, %c1) args(%in : memref<?xf32>, %out : memref<?xf32>, %n : index) {lamina.kernel = "copy"}
    gpu.launch_func @kernels::@nothing blocks in (%c1, %c1, %c1) threads in (%c1, %c1, %c1)
    gpu.memcpy %host, %one : memref<1xf32>, memref<1xf32>
    gpu.dealloc %out : memref<?xf32>
    return
  }
}
