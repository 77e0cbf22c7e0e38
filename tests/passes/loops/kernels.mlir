// Each pass at work on the twelve example kernels.
// DEFINE: %{opt} = awk 'FNR == 1 { print "// -" "----" } 1' %S/../../../examples/loops/*.mlir \
// DEFINE:   | lamina-opt --split-input-file --mlir-print-local-scope

// RUN: %{opt} --affine-loop-tile=tile-size=32 2> %t | filecheck %s --check-prefix TILE
// RUN: filecheck %s --check-prefix UNTILED --input-file %t
// TILE-LABEL: @atax
// TILE:      affine.for %i_tile = 0 to %m step 32 {
// The tiles of a triangle start on its diagonal.
// TILE-LABEL: @covariance
// TILE:      affine.store %centred
// TILE:      affine.for %[[I:i_tile.*]] = 0 to %m step 32 {
// TILE-NEXT:   affine.for %{{j_tile.*}} = affine_map<(d0) -> (d0)>(%[[I]]) to %m step 32 {
// TILE-LABEL: @doitgen
// TILE-NOT:  _tile
// TILE-LABEL: @fdtd_2d
// TILE:      affine.for %t_tile = 0 to %steps step 32 {
// TILE-LABEL: @gemm
// TILE:      affine.for %i_tile = 0 to %ni step 32 {
// TILE-NEXT:   affine.for %i = affine_map<(d0) -> (d0)>(%i_tile) to min affine_map<(d0)[s0] -> (d0 + 32, s0)>(%i_tile)[%ni] {
// TILE-LABEL: @jacobi_2d
// TILE:      affine.for %t_tile = 0 to %steps step 32 {
// TILE-LABEL: @lu
// TILE:      affine.for %i_tile = 0 to %n step 32 {
// TILE-LABEL: @mvt
// TILE:      affine.for %i_tile = 0 to 400 step 32 {
// TILE-NEXT:   affine.for %j_tile = 0 to 400 step 32 {
// TILE-NEXT:     affine.for %i = {{.*}}(%i_tile) to min affine_map<(d0) -> (d0 + 32, 400)>(%i_tile) {
// TILE-NEXT:       affine.for %j = {{.*}}(%j_tile) to min affine_map<(d0) -> (d0 + 32, 400)>(%j_tile) {
// TILE-LABEL: @seidel_2d
// TILE-NOT:  _tile
// TILE-LABEL: @syrk
// TILE:      affine.for %i_tile = 0 to %n step 32 {
// TILE-LABEL: @trmm
// TILE:      affine.for %i_tile = 0 to %m step 32 {
// TILE-NEXT:   affine.for %j_tile = 0 to %n step 32 {
// TILE-LABEL: @two_mm
// TILE:      affine.for %j_tile = 0 to %nj step 32 {
// TILE:      affine.for %l_tile = 0 to %nl step 32 {
// UNTILED: remark: not tiled: {{.*}} dependence on `%row`
// UNTILED: remark: not tiled: flow dependence on `%A` from `affine.store` at line {{[0-9]+}} to `affine.load` at line {{[0-9]+}}, at distance (>= 0, 1, -1)
// UNTILED-NEXT: affine.for %t = 0 to %steps

// RUN: %{opt} --affine-loop-distribute --affine-loop-interchange | filecheck %s --check-prefix ORDER
// ORDER-LABEL: @doitgen
// ORDER:      affine.store %zero
// ORDER-NEXT: }
// ORDER-NEXT: affine.for %s = 0 to 60 {
// ORDER-NEXT:   affine.for %{{p.*}} = 0 to 60 {
// The first nest already runs along its rows.
// ORDER-LABEL: @mvt
// ORDER-NEXT: affine.for %i = 0 to 400
// ORDER-NEXT:   affine.for %j = 0 to 400
// ORDER:      affine.for %[[J:j.*]] = 0 to 400
// ORDER-NEXT:   affine.for %[[I:i.*]] = 0 to 400
// ORDER-NEXT:     affine.load %A[%[[J]], %[[I]]]
// ORDER-LABEL: @trmm
// ORDER:      affine.for %i = 0 to {{.*}} {
// ORDER-NEXT:   affine.for %k = affine_map<(d0) -> (d0 + 1)>(%i) to %m {
// ORDER-NEXT:     affine.for %j = 0 to %n {

// RUN: %{opt} --affine-loop-unroll=unroll-factor=2 > %t
// RUN: filecheck %s --check-prefix UNROLL --input-file %t
// UNROLL-LABEL: @atax
// UNROLL-COUNT-3: step 2
// UNROLL-LABEL: @covariance
// UNROLL-COUNT-3: step 2
// UNROLL-LABEL: @doitgen
// UNROLL-COUNT-2: step 2
// UNROLL-LABEL: @fdtd_2d
// UNROLL-COUNT-4: step 2
// UNROLL-LABEL: @gemm
// UNROLL-COUNT-2: step 2
// UNROLL-LABEL: @jacobi_2d
// UNROLL-COUNT-2: step 2
// UNROLL-LABEL: @lu
// UNROLL-COUNT-2: step 2
// UNROLL-LABEL: @mvt
// UNROLL:      affine.for %j = 0 to 400 step 2 {
// UNROLL:        affine.load %A[%i, %j]
// UNROLL:        %[[NEXT:.*]] = affine.apply affine_map<(d0) -> (d0 + 1)>(%j)
// UNROLL-NEXT:   affine.load %A[%i, %[[NEXT]]]
// UNROLL-LABEL: @seidel_2d
// UNROLL:      step 2
// UNROLL-LABEL: @syrk
// UNROLL-COUNT-2: step 2
// UNROLL-LABEL: @trmm
// UNROLL:      step 2
// UNROLL-LABEL: @two_mm
// UNROLL:      %[[MOST:.*]] = affine.for %k = 0 to affine_map<()[s0] -> ((s0 floordiv 2) * 2)>()[%nk] step 2 iter_args
// UNROLL:        %next = arith.addf %sum, %term
// UNROLL:        %[[SECOND:.*]] = arith.addf %next,
// UNROLL-NEXT:   affine.yield %[[SECOND]]
// UNROLL:      %[[ALL:.*]] = affine.for %{{.*}} = affine_map<()[s0] -> ((s0 floordiv 2) * 2)>()[%nk] to %nk iter_args(%{{.*}} = %[[MOST]])
// UNROLL:      arith.mulf %alpha, %[[ALL]]

// No kernel loads one element twice in a round, until it is unrolled.
// RUN: lamina-opt %t --split-input-file --affine-scalrep | filecheck %s --check-prefix SCALARS
// SCALARS-LABEL: @gemm
// SCALARS:      affine.load %A[%i, %k]
// SCALARS-NOT:  affine.load %A
// SCALARS:      affine.for
// SCALARS-LABEL: @mvt
// SCALARS:      affine.load %u[%i]
// SCALARS-NOT:  %u[
// SCALARS:      arith.addf %sum,
// SCALARS-NEXT: affine.store %{{.*}}, %u[%i]
// SCALARS-NEXT: }
// The second point shares six of its nine values with the first.
// SCALARS-LABEL: @seidel_2d
// SCALARS:      affine.store
// SCALARS-COUNT-3: affine.load
// SCALARS-NOT:  affine.load
// SCALARS:      affine.store

// RUN: %{opt} --affine-loop-unroll-jam=unroll-jam-factor=2 2> %t | filecheck %s --check-prefix JAM
// RUN: filecheck %s --check-prefix UNJAMMED --input-file %t
// JAM-LABEL: @atax
// JAM:      affine.for %i = 0 to {{.*}}[%m] step 2 {
// JAM-LABEL: @covariance
// JAM:      affine.for %j = 0 to {{.*}}[%m] step 2 {
// JAM-LABEL: @doitgen
// JAM-NOT:  step 2
// JAM-LABEL: @gemm
// JAM:      affine.for %i = 0 to {{.*}}[%ni] step 2 {
// JAM-NEXT:   %[[NEXT:.*]] = affine.apply affine_map<(d0) -> (d0 + 1)>(%i)
// JAM:        affine.for %k = 0 to %nk {
// JAM-NEXT:     affine.for
// JAM-NEXT:       affine.load %A[%i, %k]
// JAM-NOT:        affine.for
// JAM:            affine.load %A[%[[NEXT]], %k]
// JAM-LABEL: @jacobi_2d
// JAM-NOT:  step 2
// JAM-LABEL: @mvt
// JAM-COUNT-2: = 0 to 400 step 2 {
// JAM-LABEL: @seidel_2d
// JAM-NOT:  step 2
// JAM-LABEL: @syrk
// JAM:      affine.for %i = 0 to {{.*}}[%n] step 2 {
// JAM-LABEL: @trmm
// JAM:      affine.for %i = 0 to {{.*}}[%m] step 2 {
// JAM-LABEL: @two_mm
// JAM:      affine.for %k = 0 to %nk iter_args(%{{.*}} = %zero, %{{.*}} = %zero) -> (f64, f64) {
// UNJAMMED: remark: not unrolled and jammed: {{.*}} dependence on `%row`

// RUN: %{opt} --affine-parallelize=parallel-reductions | filecheck %s --check-prefix PARALLEL
// PARALLEL-LABEL: @atax
// PARALLEL:      affine.for %i
// PARALLEL-NEXT:   %[[DOT:.*]] = affine.parallel ({{.*}}) = (0) to (symbol(%n)) reduce ("addf") -> (f64) {
// PARALLEL:          affine.yield %term
// PARALLEL-NEXT:   }
// PARALLEL-NEXT:   arith.addf %zero, %[[DOT]]
// PARALLEL-LABEL: @covariance
// PARALLEL-COUNT-6: affine.parallel
// PARALLEL-NEXT:   affine.store %zero
// PARALLEL-NEXT:   affine.for %k
// PARALLEL-LABEL: @doitgen
// PARALLEL:      affine.for %q
// PARALLEL-NEXT:   affine.parallel (%p)
// PARALLEL-LABEL: @fdtd_2d
// PARALLEL:      affine.for %t
// PARALLEL-COUNT-7: affine.parallel
// PARALLEL-LABEL: @gemm
// PARALLEL:      affine.parallel (%i) = (0) to (symbol(%ni)) {
// PARALLEL-NEXT:   affine.parallel (%j) = (0) to (symbol(%nj)) {
// PARALLEL:        affine.for %k
// PARALLEL-NEXT:     affine.parallel
// PARALLEL-LABEL: @jacobi_2d
// PARALLEL:      affine.for %t
// PARALLEL-NEXT:   affine.parallel (%i) = (1) to (symbol(%n) - 1) {
// PARALLEL-NEXT:     affine.parallel (%j) = (1) to (symbol(%n) - 1) {
// PARALLEL-LABEL: @lu
// PARALLEL:      affine.parallel (%{{j.*}}) = (%i) to (symbol(%n)) {
// PARALLEL-LABEL: @mvt
// PARALLEL-NEXT: affine.parallel (%i)
// PARALLEL-NEXT:   affine.for %j
// PARALLEL-LABEL: @seidel_2d
// PARALLEL-NOT:  affine.parallel
// PARALLEL-LABEL: @syrk
// PARALLEL-COUNT-3: affine.parallel
// PARALLEL-LABEL: @trmm
// PARALLEL:      affine.for %i
// PARALLEL-NEXT:   affine.parallel (%j)
// PARALLEL-LABEL: @two_mm
// PARALLEL-COUNT-6: affine.parallel

// RUN: %{opt} --affine-loop-fusion 2> %t | filecheck %s --check-prefix FUSE
// RUN: filecheck %s --check-prefix UNFUSED --input-file %t
// Each column is centred as soon as its mean is known.
// FUSE-LABEL: @covariance
// FUSE:      affine.store %average, %mean[%[[J:.*]]] :
// FUSE-NEXT: affine.for
// FUSE-NEXT:   affine.load %data[%{{.*}}, %[[J]]]
// FUSE-LABEL: @doitgen
// FUSE-COUNT-5: affine.for
// FUSE-LABEL: @fdtd_2d
// FUSE:      affine.store %{{.*}}, %ey[%i + 1,
// FUSE-NOT:  affine.for
// FUSE:      affine.store %{{.*}}, %hz[%i,
// The first sweep runs a row ahead of the second.
// FUSE-LABEL: @jacobi_2d
// FUSE:      affine.store %{{.*}}, %B[%i + 1, %j]
// FUSE-NOT:  affine.for
// FUSE:      affine.store %{{.*}}, %A[%i, %j]
// FUSE-LABEL: @mvt
// FUSE:      affine.store %{{.*}}, %u[%j]
// FUSE-NEXT: affine.load %A[%j, %i]
// FUSE-LABEL: @two_mm
// FUSE:      %AB = memref.alloc(%nj) : memref<1x?xf64>
// FUSE:      affine.store %scaled, %AB[0, %j]
// FUSE-NEXT: }
// FUSE-NEXT: affine.for %l
// UNFUSED: remark: not fused with an earlier nest: anti dependence on `%A`

// RUN: %{opt} --affine-loop-invariant-code-motion | filecheck %s --check-prefix HOIST
// HOIST-LABEL: @fdtd_2d
// HOIST:      affine.for %t
// HOIST-NEXT:   affine.load %source[%t]
// Nothing says that A has as many rows as C, so the load waits on whether its loop runs.
// HOIST-LABEL: @gemm
// HOIST:      affine.for %k
// HOIST-NEXT:   %a = affine.if
// HOIST-NEXT:     affine.load %A[%i, %k]
// HOIST:        %weight = arith.mulf %alpha, %a
// HOIST-NEXT:   affine.for
// HOIST-LABEL: @syrk
// HOIST:      affine.for %k
// HOIST-NEXT:   %left = affine.load %A[%i, %k]
// HOIST-NEXT:   %weight = arith.mulf %alpha, %left
// HOIST-NEXT:   affine.for

// RUN: %{opt} --affine-super-vectorize="virtual-vector-size=8 vectorize-reductions" | filecheck %s --check-prefix VECTOR
// VECTOR-LABEL: @atax
// VECTOR:      %dot = vector.reduction <add>, %{{.*}}, %zero : vector<8xf64> into f64
// VECTOR:      vector.transfer_write %{{.*}}, %y
// VECTOR-LABEL: @covariance
// VECTOR:      vector.transfer_write %{{.*}}, %mean
// VECTOR:      vector.transfer_write %{{.*}}, %data
// VECTOR:      vector.transfer_write %{{.*}}, %cov
// VECTOR-LABEL: @doitgen
// VECTOR:      affine.for %p = 0 to 60 step 8 {
// VECTOR:        vector.transfer_read %C[%s, %p]
// VECTOR-LABEL: @fdtd_2d
// VECTOR-COUNT-4: vector.transfer_write
// VECTOR-LABEL: @gemm
// VECTOR:      %a = affine.load %A[%i, %k]
// VECTOR:      vector.transfer_read %B[%k,
// VECTOR-LABEL: @jacobi_2d
// VECTOR-COUNT-10: vector.transfer_read
// VECTOR-LABEL: @lu
// VECTOR:      affine.store %factor
// VECTOR:      vector.transfer_write
// VECTOR-LABEL: @mvt
// VECTOR-COUNT-2: = 0 to 400 step 8 {
// VECTOR-LABEL: @seidel_2d
// VECTOR-NOT:  vector
// VECTOR-LABEL: @syrk
// VECTOR-COUNT-2: vector.transfer_write %{{.*}}, %C
// VECTOR-LABEL: @trmm
// VECTOR:      affine.for %j = 0 to %n step 8 {
// VECTOR-LABEL: @two_mm
// VECTOR:      vector.transfer_write %{{.*}}, %AB
// VECTOR:      vector.transfer_write %{{.*}}, %D

// RUN: %{opt} --affine-loop-normalize --lower-affine > %t
// RUN: filecheck %s --check-prefix LOWER --input-file %t
// RUN: not grep affine %t
// LOWER-LABEL: @jacobi_2d
// LOWER:      scf.for %i = %[[ZERO:c0.*]] to %{{.*}} step %c1 {
// LOWER-NEXT:   %[[I:.*]] = arith.addi %i, %c1
// LOWER:        memref.load %A[%[[I]],
// LOWER-LABEL: @lu
// LOWER:      scf.for %j = %{{c0.*}} to %i step
// LOWER-LABEL: @two_mm
// LOWER:      %dot = scf.for %k = {{.*}} iter_args(%sum = %zero)
