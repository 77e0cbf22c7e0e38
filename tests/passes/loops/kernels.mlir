// Each pass at work on the example kernels.
// DEFINE: %{kernels} = %S/../../../examples/loops
// DEFINE: %{opt} = lamina-opt --mlir-print-local-scope

// RUN: cat %{kernels}/gemm.mlir %{kernels}/mvt.mlir %{kernels}/covariance.mlir %{kernels}/seidel_2d.mlir \
// RUN:   | %{opt} --affine-loop-tile=tile-size=32 2> %t | filecheck %s --check-prefix TILE
// RUN: filecheck %s --check-prefix UNTILED --input-file %t
// TILE-LABEL: @gemm
// TILE:      affine.for %i_tile = 0 to %ni step 32 {
// TILE-NEXT:   affine.for %i = affine_map<(d0) -> (d0)>(%i_tile) to min affine_map<(d0)[s0] -> (d0 + 32, s0)>(%i_tile)[%ni] {
// TILE-LABEL: @mvt
// TILE:      affine.for %i_tile = 0 to 400 step 32 {
// TILE-NEXT:   affine.for %j_tile = 0 to 400 step 32 {
// TILE-NEXT:     affine.for %i = {{.*}}(%i_tile) to min affine_map<(d0) -> (d0 + 32, 400)>(%i_tile) {
// TILE-NEXT:       affine.for %j = {{.*}}(%j_tile) to min affine_map<(d0) -> (d0 + 32, 400)>(%j_tile) {
// The tiles of a triangle start on its diagonal.
// TILE-LABEL: @covariance
// TILE:      affine.store %centred
// TILE:      affine.for %[[I:i_tile.*]] = 0 to %m step 32 {
// TILE-NEXT:   affine.for %{{j_tile.*}} = affine_map<(d0) -> (d0)>(%[[I]]) to %m step 32 {
// TILE-LABEL: @seidel_2d
// TILE-NOT:  _tile
// UNTILED: remark: not tiled: flow dependence on `%A` from `affine.store` at line {{[0-9]+}} to `affine.load` at line {{[0-9]+}}, at distance (>= 0, 1, -1)
// UNTILED-NEXT: affine.for %t = 0 to %steps

// RUN: cat %{kernels}/mvt.mlir %{kernels}/trmm.mlir %{kernels}/doitgen.mlir \
// RUN:   | %{opt} --affine-loop-distribute --affine-loop-interchange | filecheck %s --check-prefix ORDER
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
// ORDER-LABEL: @doitgen
// ORDER:      affine.store %zero
// ORDER-NEXT: }
// ORDER-NEXT: affine.for %s = 0 to 60 {
// ORDER-NEXT:   affine.for %{{p.*}} = 0 to 60 {

// RUN: cat %{kernels}/mvt.mlir %{kernels}/two_mm.mlir | %{opt} --affine-loop-unroll=unroll-factor=2 \
// RUN:   | filecheck %s --check-prefix UNROLL
// UNROLL-LABEL: @mvt
// UNROLL:      affine.for %j = 0 to 400 step 2 {
// UNROLL:        affine.load %A[%i, %j]
// UNROLL:        %[[NEXT:.*]] = affine.apply affine_map<(d0) -> (d0 + 1)>(%j)
// UNROLL-NEXT:   affine.load %A[%i, %[[NEXT]]]
// UNROLL-LABEL: @two_mm
// UNROLL:      %[[MOST:.*]] = affine.for %k = 0 to affine_map<()[s0] -> ((s0 floordiv 2) * 2)>()[%nk] step 2 iter_args
// UNROLL:        %next = arith.addf %sum, %term
// UNROLL:        %[[SECOND:.*]] = arith.addf %next,
// UNROLL-NEXT:   affine.yield %[[SECOND]]
// UNROLL:      %[[ALL:.*]] = affine.for %{{.*}} = affine_map<()[s0] -> ((s0 floordiv 2) * 2)>()[%nk] to %nk iter_args(%{{.*}} = %[[MOST]])
// UNROLL:      arith.mulf %alpha, %[[ALL]]

// RUN: cat %{kernels}/gemm.mlir %{kernels}/two_mm.mlir %{kernels}/doitgen.mlir \
// RUN:   | %{opt} --affine-loop-unroll-jam=unroll-jam-factor=2 2> %t | filecheck %s --check-prefix JAM
// RUN: filecheck %s --check-prefix UNJAMMED --input-file %t
// JAM-LABEL: @gemm
// JAM:      affine.for %i = 0 to {{.*}}[%ni] step 2 {
// JAM-NEXT:   %[[NEXT:.*]] = affine.apply affine_map<(d0) -> (d0 + 1)>(%i)
// JAM:        affine.for %k = 0 to %nk {
// JAM-NEXT:     affine.for
// JAM-NEXT:       affine.load %A[%i, %k]
// JAM-NOT:        affine.for
// JAM:            affine.load %A[%[[NEXT]], %k]
// JAM-LABEL: @two_mm
// JAM:      affine.for %k = 0 to %nk iter_args(%{{.*}} = %zero, %{{.*}} = %zero) -> (f64, f64) {
// JAM-LABEL: @doitgen
// JAM-NOT:  step 2
// UNJAMMED: remark: not unrolled and jammed: {{.*}} dependence on `%row`

// RUN: cat %{kernels}/gemm.mlir %{kernels}/jacobi_2d.mlir %{kernels}/atax.mlir \
// RUN:   | %{opt} --affine-parallelize=parallel-reductions | filecheck %s --check-prefix PARALLEL
// PARALLEL-LABEL: @gemm
// PARALLEL:      affine.parallel (%i) = (0) to (symbol(%ni)) {
// PARALLEL-NEXT:   affine.parallel (%j) = (0) to (symbol(%nj)) {
// PARALLEL:        affine.for %k
// PARALLEL-NEXT:     affine.parallel
// PARALLEL-LABEL: @jacobi_2d
// PARALLEL:      affine.for %t
// PARALLEL-NEXT:   affine.parallel (%i) = (1) to (symbol(%n) - 1) {
// PARALLEL-NEXT:     affine.parallel (%j) = (1) to (symbol(%n) - 1) {
// PARALLEL-LABEL: @atax
// PARALLEL:      affine.for %i
// PARALLEL-NEXT:   %[[DOT:.*]] = affine.parallel ({{.*}}) = (0) to (symbol(%n)) reduce ("addf") -> (f64) {
// PARALLEL:          affine.yield %term
// PARALLEL-NEXT:   }
// PARALLEL-NEXT:   arith.addf %zero, %[[DOT]]
