// RUN: lamina-opt %s --split-input-file --verify-diagnostics -p %modest_gpu,gpu-check-limits

gpu.module @kernels {
  // expected-error @+1 {{16384 work-items in a group, but the device allows 256}}
  gpu.func @wide() kernel attributes {known_block_size = array<i32: 128, 128, 1>} {
    gpu.return
  }
}

// -----

gpu.module @kernels {
  // expected-error @+1 {{20000 bytes of local memory, but the device has 16384}}
  gpu.func @large() workgroup(%tile : memref<5000xf32, #gpu.address_space<workgroup>>) kernel {
    gpu.return
  }
}

// -----

gpu.module @kernels {
  gpu.func @count(%bins: memref<?xi64>, %one: i64, %i: index) kernel {
    // expected-error @+1 {{atomics on 64 bits}}
    %old = memref.atomic_rmw maxs %one, %bins[%i] : (i64, memref<?xi64>) -> i64
    gpu.return
  }
}
