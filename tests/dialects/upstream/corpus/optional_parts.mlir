// The optional and less common parts of the syntax.

#map = affine_map<(d0, d1) -> (d0 * 8 + d1)>
!buf = memref<4x8xf32, #map>
#attr = {a = 1 : i32, b = [1.0, "s", unit], c = @a::@b}

module {
func.func private @ext(!buf, memref<*xf32>, complex<f32>, tuple<i32, f32>, none, (i32) -> (), si8, ui16, tensor<?x4xf32, "enc">, tensor<*xi1>, vector<[4]xf32>, vector<f32>, f80, f128, tf32, f8E4M3FN, i0, i128) attributes {x = #attr}
}

module {
module @outer attributes {"foo.bar" = 1, llvm.data_layout = "e-m:e", llvm.target_triple = "x86_64"} { module { } module @in { func.func nested @f() { return } } }
}

module {
module attributes {dlti.dl_spec = #dlti.dl_spec<#dlti.dl_entry<i64, dense<64> : vector<2xi64>>, #dlti.dl_entry<"dlti.endianness", "little">>} {}
}

module {
func.func @f() attributes {a = array<i32: 1, 2>, b = array<f32>, c = array<i1: true, false>, d = dense<[[1.5, 2.0]]> : tensor<1x2xf16>, e = "a\0A\"\\\t", f = 0x10 : i8, g = -1.0e+10 : f64, h = f32, i = affine_set<(d0) : (d0 == 0)>, j = strided<[1], offset: ?>, k = loc("a":1:2), "x y" = @"a b", l = dense<> : tensor<0xi32>, m = 1.0} { return }
}

module {
func.func @f() attributes {a = #foo.bar<1, "x" , [2]>, b = #foo<"x">, c = !foo.t<i32 -> f32>, d = #foo.baz} { return }
}

module {
func.func @f(%a: memref<4xf32, 1>, %b: memref<4xf32, #gpu.address_space<workgroup>>, %c: memref<4xf32, "x">, %d: memref<f32, strided<[], offset: 3>>, %e: memref<0x4xvector<2xf32>>, %f: memref<2xmemref<?xf32>>, %g: memref<2xindex, affine_map<(i)[s] -> (i + s)>, 3>, %h: memref<*xf32, 2>) { return }
}

module {
func.func @f(%a: i32 loc("x"), %b: i32 {my.attr} loc(unknown)) -> (i32 {my.r = 1}) {
  %0 = arith.addi %a, %b : i32 loc(callsite("f" at "g"("a.c":1:2)))
  %1 = arith.addi %0, %b : i32 loc(fused<"m">["a":1:1, "b":2:2 to 3:4])
  %2 = arith.addi %0, %b : i32 loc("a":1)
  cf.br ^b(%1 : i32)
^b(%x: i32 loc("y")):
  return %x : i32 loc(#l)
} loc(#l)
}

module {
func.func @f(%n: index) {
  "test.region"() ({ ^bb0(%x: i32): "test.br"(%x)[^bb1] : (i32) -> () ^bb1(%y: i32): "test.done"() : () -> () }, {}) {a} : () -> ()
  %r:2, %s = "test.three"() <{p = 1}> : () -> (i32, i32, f32)
  "test.use"(%r#1, %s, %r#0) : (i32, f32, i32) -> ()
  affine.for %i = 0 to %n { %v = "test.idx"(%i) : (index) -> index }
  "test.ret"() : () -> () }
}

module {
func.func @f(%n: index, %m: memref<?xf32>) {
  "test.scope"() ({ ^bb0(%x: index): "test.done"() : () -> () }) : () -> ()
  affine.for %i = -5 to %n step 3 { affine.yield } {a = 1}
  affine.for %i = max affine_map<()[s] -> (0, s)>()[%n] to affine_map<() -> (10)>() {}
  affine.for %i = affine_map<(d) -> (d)>(%n) to 4 {
    affine.if affine_set<(d)[s] : (d <= s, d * 2 == 4, d mod 2 >= 1)>(%i)[%n] { } else { }
    affine.if affine_set<() : ()>() { }
    %v = affine.load %m[-%i + 2 * (%i - 1) + symbol(%n) * 3 - 4 floordiv 2] : memref<?xf32>
    affine.parallel (%a, %b) = (0, max(%i, 1)) to (min(symbol(%n), 4), 10) step (2, 1) { }
    %r = affine.parallel (%a) = (0) to (%n) reduce ("maximumf") -> f32 { affine.yield %v : f32 }
    affine.parallel () = () to () { }
  }
  return }
}

module {
func.func @f(%a: tensor<4xf32>, %b: tensor<?xi32>, %c: i1) -> tensor<4xf32> {
 %0 = arith.addf %a, %a fastmath<nnan,ninf> : tensor<4xf32>
 %1 = arith.cmpi eq, %b, %b : tensor<?xi32>
 %2 = math.exp %0 fastmath<fast> : tensor<4xf32>
 %k = arith.constant dense<1.0> : tensor<4xf32>
 %3 = arith.select %c, %2, %k : tensor<4xf32>
 return %3 : tensor<4xf32> }
}

module {
func.func @f(%a: i32, %x: index, %v: vector<4xi32>) {
 %0 = arith.addi %a, %a overflow<nsw, nuw> {x} : i32
 %1 = arith.shli %a, %a overflow<none> : i32
 %2, %3 = arith.addui_extended %v, %v : vector<4xi32>, vector<4xi1>
 %4 = builtin.unrealized_conversion_cast %a : i32 to f32
 %5:2 = builtin.unrealized_conversion_cast %a, %x : i32, index to f32, i8 {a}
 %6 = builtin.unrealized_conversion_cast to i1
 %7 = ub.poison <#ub.poison> : i32
 %8 = ub.poison : vector<4xf32>
 %t = arith.constant 1 : i1
 %f = arith.constant {a} false
 %9 = arith.constant 42
 %10 = arith.constant 4.0
 cf.assert %t, "é \"x\""
 func.return }
}

module {
func.func @f(%a: i32, %n: index, %c: i1) -> i32 {
 %r = scf.for %i = %a to %a step %a iter_args(%x = %a) -> (i32) : i32 { scf.yield %x : i32 } {foo}
 scf.if %c { scf.yield } else { scf.yield {a} }
 %w:2 = scf.while (%x = %a) : (i32) -> (i32, i1) { scf.condition(%c) {a} %x, %c : i32, i1 } do { ^bb0(%y: i32, %z: i1): scf.yield %y : i32 } attributes {b}
 scf.while : () -> () { scf.condition(%c) } do { scf.yield }
 scf.parallel (%i) = (%n) to (%n) step (%n) { scf.reduce }
 %p:2 = scf.parallel (%i, %j) = (%n, %n) to (%n, %n) step (%n, %n) init (%a, %n) -> (i32, index) {
   scf.reduce(%a, %n : i32, index) { ^bb0(%l: i32, %q: i32): scf.reduce.return %l : i32 }, { ^bb0(%l: index, %q: index): scf.reduce.return %l : index } }
 scf.forall (%i, %j) in (4, %n) { scf.forall.in_parallel {} } {mapping = [#gpu.thread<x>, #gpu.thread<y>]}
 scf.index_switch %n default { scf.yield }
 scf.index_switch %n case -1 { scf.yield } default { }
 memref.alloca_scope { %m = memref.alloca() {alignment = 16 : i64} : memref<4xf32> }
 %s = memref.alloca_scope -> i32 { memref.alloca_scope.return %a : i32 }
 return %r : i32 }
}

module {
memref.global @a : memref<2xi1> = dense<[true, false]>
memref.global "public" @b : memref<f32> = dense<1.0> {alignment = 64 : i64}
memref.global "private" @c : memref<2xindex> = uninitialized
memref.global "private" constant @d : memref<2x2xi8, 3> = dense<"0x01020304">
memref.global @e : memref<4xf16>
func.func @f(%m: memref<8x?xf32>, %i: index, %b: memref<?xi8>) {
 %0 = memref.subview %m[%i, 0] [1, %i] [1, 1] : memref<8x?xf32> to memref<?xf32, strided<[1], offset: ?>>
 %1 = memref.expand_shape %m [[0, 1], [2, 3]] output_shape [2, 4, %i, 2] : memref<8x?xf32> into memref<2x4x?x2xf32>
 %2 = memref.collapse_shape %1 [[0, 1, 2, 3]] : memref<2x4x?x2xf32> into memref<?xf32>
 %3 = memref.view %b[%i][%i] : memref<?xi8> to memref<?x4xf32>
 %4 = memref.reinterpret_cast %m to offset: [%i], sizes: [], strides: [] : memref<8x?xf32> to memref<f32, strided<[], offset: ?>>
 %base, %o, %s:2, %st:2 = memref.extract_strided_metadata %m : memref<8x?xf32> -> memref<f32>, index, index, index, index, index
 %5 = memref.load %4[] {nontemporal = true} : memref<f32, strided<[], offset: ?>>
 %6 = memref.cast %m : memref<8x?xf32> to memref<*xf32>
 %7 = memref.dim %6, %i : memref<*xf32>
 %8 = memref.dim {a} %m, %i : memref<8x?xf32>
 %9 = memref.assume_alignment %m, 64 : memref<8x?xf32>
 %10 = memref.get_global @b : memref<f32> {a}
 %11 = affine.load %10[] : memref<f32>
 memref.dealloc %6 : memref<*xf32>
 return }
}

module {
func.func @f(%v: vector<4x8xf32>, %s: f32, %i: index, %m: memref<?x?xf32>, %z: vector<f32>, %k: vector<8xi1>, %u: vector<8xf32>, %t: tensor<8xf32>, %w: vector<[4]xf32>) {
 %0 = vector.extract %v[%i, 2] : f32 from vector<4x8xf32>
 %1 = vector.extract %z[] : f32 from vector<f32>
 %2 = vector.insert %s, %z [] : f32 into vector<f32>
 %3 = vector.reduction <add>, %u, %s fastmath<reassoc> : vector<8xf32> into f32
 %4 = vector.multi_reduction <maximumf>, %v, %u [0] : vector<4x8xf32> to vector<8xf32>
 %5 = vector.mask %k { vector.reduction <mul>, %u : vector<8xf32> into f32 } : vector<8xi1> -> f32
 vector.mask %k { vector.transfer_write %u, %m[%i, %i] : vector<8xf32>, memref<?x?xf32> } : vector<8xi1>
 %6 = vector.transfer_read %t[%i], %s {in_bounds = [true]} : tensor<8xf32>, vector<8xf32>
 %7 = vector.transfer_write %6, %t[%i] : vector<8xf32>, tensor<8xf32>
 %8 = vector.outerproduct %u, %s, %u {kind = #vector.kind<mul>} : vector<8xf32>, f32
 %9 = vector.load %m[%i, %i] {nontemporal = true, alignment = 16} : memref<?x?xf32>, vector<4x8xf32>
 %10 = vector.create_mask %i, %i : vector<4x[8]xi1>
 %11 = vector.broadcast %s : f32 to vector<[4]xf32>
 %12 = vector.contract {indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> (i)>, affine_map<(i) -> ()>], iterator_types = ["reduction"]} %u, %u, %s : vector<8xf32>, vector<8xf32> into f32
 %13 = vector.shuffle %z, %z [0, 1] : vector<f32>, vector<f32>
 vector.print %u : vector<8xf32>
 vector.print str "hi\n"
 vector.print punctuation <comma>
 return }
}

module {
llvm.mlir.global internal constant @str("hello\0A\00") {addr_space = 0 : i32}
llvm.mlir.global external @x(1 : i32) : i32
llvm.mlir.global private @s() : !llvm.struct<(i32, ptr)> { %0 = llvm.mlir.undef : !llvm.struct<(i32, ptr)>
 llvm.return %0 : !llvm.struct<(i32, ptr)> }
llvm.func @printf(!llvm.ptr, ...) -> i32
llvm.func internal fastcc @g(%p: !llvm.ptr {llvm.noalias, llvm.align = 8 : i64}, %q: !llvm.ptr<1>) attributes {no_inline, passthrough = ["a"]} { llvm.return }
llvm.func @main() -> i32 {
 %0 = llvm.mlir.addressof @str : !llvm.ptr
 %c = llvm.mlir.constant(1 : i64) : i64
 %1 = llvm.getelementptr inbounds %0[0, %c] : (!llvm.ptr, i64) -> !llvm.ptr, !llvm.array<7 x i8>
 %2 = llvm.call @printf(%1, %c) vararg(!llvm.func<i32 (ptr, ...)>) : (!llvm.ptr, i64) -> i32
 %3 = llvm.alloca %c x f32 {alignment = 4 : i64} : (i64) -> !llvm.ptr
 %4 = llvm.load volatile %3 {alignment = 4 : i64} : !llvm.ptr -> f32
 %5 = llvm.load %3 atomic acquire {alignment = 4 : i64} : !llvm.ptr -> f32
 llvm.store %4, %3 {nontemporal} : f32, !llvm.ptr
 %6 = llvm.add %c, %c overflow<nsw> : i64
 %7 = llvm.fadd %4, %5 {fastmathFlags = #llvm.fastmath<fast>} : f32
 %8 = llvm.udiv exact %c, %c : i64
 %9 = llvm.or disjoint %c, %c : i64
 %10 = llvm.zext nneg %2 : i32 to i64
 %11 = llvm.trunc %c overflow<nuw> : i64 to i32
 %12 = llvm.call %0(%c) : !llvm.ptr, (i64) -> i32
 %14 = llvm.getelementptr inbounds|nuw %0[%c] : (!llvm.ptr, i64) -> !llvm.ptr, f32
 llvm.return %2 : i32 }
}

module {
llvm.func @f(%p: !llvm.ptr, %a: i32) { 
 llvm.intr.lifetime.start %p : !llvm.ptr
 llvm.intr.lifetime.end %p : !llvm.ptr
 llvm.return }
}

module {
func.func private @a(i32) -> (i32, f32)
func.func public @"b c"(%x: i32) attributes {llvm.emit_c_interface, no_inline} {
  %0:2 = call @a(%x) {no_inline} : (i32) -> (i32, f32)
  %f = constant @a : (i32) -> (i32, f32)
  %1, %2 = call_indirect %f(%0#0) : (i32) -> (i32, f32)
  cf.switch %x : i32, [ default: ^a ]
^a:
  cf.switch %x : i32, [ default: ^b(%x : i32), -1: ^a, 4294967294: ^b(%1 : i32) ]
^b(%y: i32):
  return }
}
#l = loc("z":3:4)
