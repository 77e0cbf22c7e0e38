// Both tools give each error on the same line, and in the same words.
// RUN: lamina-opt %s --split-input-file --verify-diagnostics
// RUN: mlir-opt-22 %s --split-input-file --verify-diagnostics=only-expected

func.func @f(%i: i32, %x: f32) {
  // expected-error @below {{use of value '%x' expects different type than prior uses: 'i32' vs 'f32'}}
  %0 = arith.addi %i, %x : i32
  return
}

// -----

func.func @f(%x: f32) {
  // expected-error @below {{operand #0 must be signless-integer-like, but got 'f32'}}
  %0 = arith.addi %x, %x : f32
  return
}

// -----

func.func @f(%i: i32) {
  // expected-error @below {{operand #0 must be floating-point-like, but got 'i32'}}
  %0 = arith.addf %i, %i : i32
  return
}

// -----

func.func @f(%i: i32, %n: index) {
  // expected-error @below {{requires the same type for all operands and results}}
  %0 = "arith.addi"(%i, %n) : (i32, index) -> i32
  return
}

// -----

func.func @f(%i: i32) {
  // expected-error @below {{requires the same type for all operands and results}}
  %0 = "arith.addi"(%i, %i) : (i32, i32) -> i64
  return
}

// -----

func.func @f(%i: i32) {
  // expected-error @below {{expected 2 operand types but had 1}}
  %0 = "arith.addi"(%i, %i) : (i32) -> i32
  return
}

// -----

func.func @f(%i: i32) {
  // expected-error @below {{use of undeclared SSA value name}}
  %0 = arith.addi %i, %nowhere : i32
  return
}

// -----

func.func @f(%i: i32) {
  // expected-error @below {{operand #0 does not dominate this use}}
  %0 = arith.addi %0, %i : i32
  return
}

// -----

func.func @f(%i: i32) {
  // expected-error @below {{operand #0 does not dominate this use}}
  %0 = arith.addi %1, %i : i32
  %1 = arith.addi %i, %i : i32
  return
}

// -----

func.func @f(%i: i32) {
  %0 = arith.addi %i, %i : i32
  // expected-error @below {{redefinition of SSA value '%0'}}
  %0 = arith.addi %i, %i : i32
  return
}

// -----

func.func @f(%i: i32) {
  // expected-error @below {{expected ','}}
  %0 = arith.addi %i %i : i32
  return
}

// -----

func.func @f(%i: i32) {
  // expected-error @below {{expected ':'}}
  %0 = arith.addi %i, %i
  return
}

// -----

func.func @f(%i: i32) {
  // expected-error @below {{is unknown}}
  %0 = arith.frob %i : i32
  return
}

// -----

func.func @f(%i: i32) {
  // expected-error @below {{unregistered operation 'arith.frob' found in dialect ('arith') that does not allow unknown operations}}
  %0 = "arith.frob"(%i) : (i32) -> i32
  return
}

// -----

func.func @f() {
  // expected-error @below {{integer constant out of range for attribute}}
  %0 = arith.constant 256 : i8
  return
}

// -----

func.func @f() {
  // expected-error @below {{unexpected decimal integer literal for a floating point value}}
  %0 = arith.constant 1 : f32
  return
}

// -----

func.func @f() {
  // expected-error @below {{integer constant out of range for attribute}}
  %0 = arith.constant 18446744073709551616 : index
  return
}

// -----

func.func @f() {
  // expected-error @below {{inferred shape of elements literal ([2]) does not match type ([3])}}
  %0 = arith.constant dense<[1, 2]> : vector<3xi32>
  return
}

// -----

func.func @f() {
  // expected-error @below {{integer return type must be signless}}
  %0 = arith.constant 1 : si32
  return
}

// -----

func.func @f(%i: i32) {
  // expected-error @below {{operand type 'i32' and result type 'i16' are cast incompatible}}
  %0 = arith.extsi %i : i32 to i16
  return
}

// -----

func.func @f(%i: i32, %x: f32) {
  // expected-error @below {{operand #0 must be bool-like, but got 'i32'}}
  %0 = "arith.select"(%i, %x, %x) : (i32, f32, f32) -> f32
  return
}

// -----

func.func @f(%i: i32) {
  // expected-error @below {{operand #0 must be floating-point-like, but got 'i32'}}
  %0 = math.sqrt %i : i32
  return
}

// -----

func.func @f(%n: index, %m: memref<8xf32>) {
  // expected-error @below {{incorrect number of indices for load, expected 1 but got 2}}
  %0 = memref.load %m[%n, %n] : memref<8xf32>
  return
}

// -----

func.func @f(%i: i32, %m: memref<8xf32>) {
  // expected-error @below {{use of value '%i' expects different type than prior uses: 'index' vs 'i32'}}
  %0 = memref.load %m[%i] : memref<8xf32>
  return
}

// -----

func.func @f(%n: index, %m: memref<8xf32>) {
  // expected-error @below {{use of value '%m' expects different type than prior uses: 'memref<9xf32>' vs 'memref<8xf32>'}}
  %0 = memref.load %m[%n] : memref<9xf32>
  return
}

// -----

func.func @f(%i: i32, %n: index, %m: memref<8xf32>) {
  // expected-error @below {{use of value '%i' expects different type than prior uses: 'f32' vs 'i32'}}
  memref.store %i, %m[%n] : memref<8xf32>
  return
}

// -----

func.func @f(%x: f32, %m: memref<8xf32>) {
  // expected-error @below {{store index operand count not equal to memref rank}}
  memref.store %x, %m[] : memref<8xf32>
  return
}

// -----

func.func @f() {
  // expected-error @below {{incorrect number of dynamic sizes, has 0, expected 1}}
  %0 = memref.alloc() : memref<?xf32>
  return
}

// -----

func.func @f() {
  // expected-error @below {{expected non-function type}}
  %0 = memref.alloc() : memref<4xfoo>
  return
}

// -----

func.func @f(%m: memref<8xf32>) {
  // expected-error @below {{operand type 'memref<8xf32>' and result type 'memref<4xf32>' are cast incompatible}}
  %0 = memref.cast %m : memref<8xf32> to memref<4xf32>
  return
}

// -----

func.func @f() {
  // expected-error @below {{'g' does not reference a valid global memref}}
  %0 = memref.get_global @g : memref<4xf32>
  return
}

// -----

func.func @f(%m: memref<8xf32>) {
  // expected-error @below {{slice along dimension 0 runs out-of-bounds: 9 >= 8}}
  %0 = memref.subview %m[6] [4] [1] : memref<8xf32> to memref<4xf32, strided<[1], offset: 6>>
  return
}

// -----

func.func @f(%x: f32) {
  // expected-error @below {{invalid kind of type specified}}
  memref.dealloc %x : f32
  return
}

// -----

func.func @f(%n: index, %m: memref<8xf32>) {
  // expected-error @below {{affine map num results must equal memref rank}}
  %0 = affine.load %m[%n, %n] : memref<8xf32>
  return
}

// -----

func.func @f(%n: index, %m: memref<8xf32>) {
  // expected-error @below {{non-affine expression: at least one of the multiply operands has to be either a constant or symbolic}}
  %0 = affine.load %m[%n * %n] : memref<8xf32>
  return
}

// -----

func.func @f(%i: i32, %m: memref<8xf32>) {
  // expected-error @below {{use of value '%i' expects different type than prior uses: 'index' vs 'i32'}}
  %0 = affine.load %m[%i] : memref<8xf32>
  return
}

// -----

func.func @f(%i: i32, %m: memref<8xf32>) {
  // expected-error @below {{use of value '%i' expects different type than prior uses: 'f32' vs 'i32'}}
  affine.store %i, %m[0] : memref<8xf32>
  return
}

// -----

func.func @f(%n: index, %m: memref<8xf32>) {
  scf.for %k = %n to %n step %n {
    // expected-error @below {{operand cannot be used as a dimension id}}
    %0 = affine.load %m[%k] : memref<8xf32>
  }
  return
}

// -----

func.func @f(%x: f32, %n: index, %m: memref<8xf32>) {
  scf.for %k = %n to %n step %n {
    // expected-error @below {{operand cannot be used as a dimension id}}
    affine.store %x, %m[%k] : memref<8xf32>
  }
  return
}

// -----

func.func @f(%m: memref<8xf32>) {
  affine.for %k = 0 to 8 {
    %0 = arith.addi %k, %k : index
    // expected-error @below {{operand cannot be used as a dimension id}}
    %1 = affine.load %m[%0] : memref<8xf32>
  }
  return
}

// -----

func.func @f(%m: memref<8xf32>) {
  affine.for %k = 0 to 8 {
    // expected-error @below {{operand cannot be used as a symbol}}
    %0 = affine.load %m[symbol(%k)] : memref<8xf32>
  }
  return
}

// -----

func.func @f() {
  affine.for %k = 0 to 8 {
    // expected-error @below {{operand cannot be used as a symbol}}
    affine.for %j = 0 to %k {
    }
  }
  return
}

// -----

func.func @f() {
  affine.for %k = 0 to 8 {
    // expected-error @below {{dimensional operand cannot be used as a symbol}}
    %0 = affine.apply affine_map<()[s] -> (s)>()[%k]
  }
  return
}

// -----

func.func @f() {
  affine.for %k = 0 to 8 {
    // expected-error @below {{operand cannot be used as a symbol}}
    affine.if affine_set<()[s] : (s >= 0)>()[%k] {
    }
  }
  return
}

// -----

func.func @f() {
  // expected-error @below {{expected step to be representable as a positive signed integer}}
  affine.for %k = 0 to 8 step -1 {
  }
  return
}

// -----

func.func @f(%i: i32) {
  // expected-error @below {{use of value '%i' expects different type than prior uses: 'index' vs 'i32'}}
  affine.for %k = 0 to %i {
  }
  return
}

// -----

func.func @f(%n: index) {
  // expected-error @below {{upper loop bound affine map with multiple results requires 'min' prefix}}
  affine.for %k = 0 to affine_map<()[s] -> (s, 4)>()[%n] {
  }
  return
}

// -----

func.func @f(%n: index) {
  // expected-error @below {{dim operand count and affine map dim count must match}}
  affine.for %k = 0 to affine_map<(d) -> (d)>(%n, %n) {
  }
  return
}

// -----

func.func @f(%x: f32) {
  affine.for %k = 0 to 8 {
    // expected-error @below {{parent of yield must have same number of results as the yield operands}}
    affine.yield %x : f32
  }
  return
}

// -----

func.func @f(%x: f32) {
  // expected-error @below {{parent of yield must have same number of results as the yield operands}}
  %0 = affine.for %k = 0 to 8 iter_args(%a = %x) -> f32 {
  }
  return
}

// -----

func.func @f(%i: i32, %x: f32) {
  %0 = affine.for %k = 0 to 8 iter_args(%a = %x) -> f32 {
    // expected-error @below {{types mismatch between yield op and its parent}}
    affine.yield %i : i32
  }
  return
}

// -----

func.func @f(%n: index) {
  // expected-error @below {{use of undeclared identifier}}
  %0 = affine.apply affine_map<(d) -> (e)>(%n)
  return
}

// -----

func.func @f(%n: index) {
  // expected-error @below {{undefined symbol alias id 'nowhere'}}
  %0 = affine.apply #nowhere(%n)
  return
}

// -----

func.func @f(%x: f32) {
  // expected-error @below {{result type cannot match reduction attribute}}
  %0 = affine.parallel (%a) = (0) to (4) reduce ("addi") -> f32 {
    affine.yield %x : f32
  }
  return
}

// -----

func.func @f() {
  // expected-error @below {{only terminates affine.if/for/parallel regions}}
  affine.yield
^next:
  return
}

// -----

func.func @f() {
  affine.for %k = 0 to 8 {
  }
  // expected-error @below {{use of undeclared SSA value name}}
  %0 = arith.addi %k, %k : index
  return
}

// -----

func.func @f(%i: i32) {
  // expected-error @below {{use of value '%i' expects different type than prior uses: 'i1' vs 'i32'}}
  scf.if %i {
  }
  return
}

// -----

func.func @f(%x: f32, %p: i1) {
  // expected-error @below {{must have an else block if defining values}}
  %0 = scf.if %p -> f32 {
    scf.yield %x : f32
  }
  return
}

// -----

func.func @f(%n: index) {
  scf.for %k = %n to %n step %n {
    // expected-error @below {{only terminates affine.if/for/parallel regions}}
    affine.yield
  }
  return
}

// -----

func.func @f(%i: i32, %n: index) {
  // expected-error @below {{use of value '%i' expects different type than prior uses: 'index' vs 'i32'}}
  scf.for %k = %i to %n step %n {
  }
  return
}

// -----

func.func @f() {
  // expected-error @below {{expects the 'before' region to terminate with 'scf.condition'}}
  scf.while : () -> () {
    scf.yield
  } do {
    scf.yield
  }
  return
}

// -----

func.func @f() {
  // expected-error @below {{reference to an undefined block}}
  cf.br ^nowhere
^next:
  return
}

// -----

func.func @f(%i: i32) {
  // expected-error @below {{branch has 1 operands for successor #0, but target block has 0}}
  cf.br ^next(%i : i32)
^next:
  return
}

// -----

func.func @f(%i: i32) {
  // expected-error @below {{type mismatch for bb argument #0 of successor #0}}
  cf.br ^next(%i : i32)
^next(%a: f32):
  return
}

// -----

func.func @f(%i: i32) {
  // expected-error @below {{use of value '%i' expects different type than prior uses: 'i1' vs 'i32'}}
  cf.cond_br %i, ^next, ^next
^next:
  return
}

// -----

func.func @f(%i: i32, %p: i1) {
  cf.cond_br %p, ^a, ^b
^a:
  %0 = arith.addi %i, %i : i32
  cf.br ^b
^b:
  // expected-error @below {{operand #0 does not dominate this use}}
  %1 = arith.addi %0, %0 : i32
  return
}

// -----

// expected-error @below {{empty block: expect at least a terminator}}
func.func @f() {
  cf.br ^a
^a:
^b:
  return
}

// -----

func.func @f() {
  cf.br ^a
^a:
  cf.br ^a
  // expected-error @below {{redefinition of block '^a'}}
^a:
  return
}

// -----

func.func @f(%i: i32) {
  return
  // expected-error @below {{expected ':'}}
  %0 = arith.addi %i, %i : i32
  return
}

// -----

func.func @f(%i: i32) {
  // expected-error @below {{has 1 operands, but enclosing function (@f) returns 0}}
  return %i : i32
^next:
  return
}

// -----

func.func @f() {
  // expected-error @below {{'nowhere' does not reference a valid function}}
  call @nowhere() : () -> ()
  return
}

// -----

func.func @f(%i: i32, %x: f32, %n: index, %p: i1, %m: memref<8xf32>, %v: vector<4xf32>) {
  // expected-error @below {{incorrect number of operands for callee}}
  call @f() : () -> ()
  return
}

// -----

func.func @f(%i: i32, %x: f32, %n: index, %p: i1, %m: memref<8xf32>, %v: vector<4xf32>) {
  // expected-error @below {{operand type mismatch: expected operand type 'i32', but provided 'f32' for operand number 0}}
  call @f(%x, %x, %n, %p, %m, %v) : (f32, f32, index, i1, memref<8xf32>, vector<4xf32>) -> ()
  return
}

// -----

func.func @f(%v: vector<4xf32>) {
  // expected-error @below {{expected position attribute #1 to be a non-negative integer smaller than the corresponding vector dimension or poison (-1)}}
  %0 = vector.extract %v[4] : f32 from vector<4xf32>
  return
}

// -----

func.func @f(%v: vector<4xf32>) {
  // expected-error @below {{dimension mismatch (4 vs. 8)}}
  %0 = vector.broadcast %v : vector<4xf32> to vector<8xf32>
  return
}

// -----

func.func @f(%n: index, %m: memref<8xf32>) {
  // expected-error @below {{base and result element types should match}}
  %0 = vector.load %m[%n] : memref<8xf32>, vector<4xi32>
  return
}

// -----

func.func @f(%n: index, %m: memref<8xf32>) {
  // expected-error @below {{requires 1 indices}}
  %0 = vector.load %m[%n, %n] : memref<8xf32>, vector<4xf32>
  return
}

// -----

func.func @f(%x: f32, %n: index, %m: memref<8xf32>) {
  // expected-error @below {{requires 1 indices}}
  %0 = vector.transfer_read %m[%n, %n], %x : memref<8xf32>, vector<4xf32>
  return
}

// -----

func.func @f(%i: i32) {
  // expected-error @below {{operation defines 1 results but was provided 2 to bind}}
  %0:2 = arith.addi %i, %i : i32
  return
}

// -----

func.func @f(%i: i32) {
  // expected-error @below {{reference to invalid result number}}
  %0 = arith.addi %i#1, %i : i32
  return
}

// -----

func.func @f(%i: i32) {
  // expected-error @below {{duplicate key 'a' in dictionary attribute}}
  %0 = arith.addi %i, %i {a, a} : i32
  return
}

// -----

func.func @f() {
  // expected-error @below {{symbol's parent must have the SymbolTable trait}}
  func.func @g() {
    return
  }
  return
}

// -----

func.func @f() -> i32 {
  // expected-error @below {{has 0 operands, but enclosing function (@f) returns 1}}
  return
}

// -----

func.func @f(%x: f32) -> i32 {
  // expected-error @below {{type of return operand 0 ('f32') doesn't match function result type ('i32') in function @f}}
  return %x : f32
}

// -----

// expected-error @below {{expected non-empty function body}}
func.func @f() {
}

// -----

// expected-error @below {{symbol declaration cannot have public visibility}}
func.func @f()

// -----

func.func private @f()
// expected-error @below {{redefinition of symbol named 'f'}}
func.func private @f()

// -----

%0 = arith.constant 1 : i32
func.func @f() -> i32 {
  // expected-error @below {{using value defined outside the region}}
  return %0 : i32
}

// -----

// expected-error @below {{entry block of region may not have predecessors}}
func.func @f() {
^entry:
  cf.br ^entry
}

// -----

#a = 1
// expected-error @below {{redefinition of attribute alias id 'a'}}
#a = 2

// -----

// expected-error @below {{undefined symbol alias id 'nowhere'}}
func.func private @f(!nowhere)

// -----

// expected-error @below {{memref layout mismatch between rank and affine map: 1 != 2}}
func.func private @f(memref<4xf32, affine_map<(a, b) -> (a)>>)

// -----

// expected-error @below {{vector types must have positive constant sizes but got 0}}
func.func private @f(vector<0xf32>)

// -----

// expected-error @below {{expected non-function type}}
func.func private @f(vector<?xf32>)

// -----

// expected-error @below {{invalid memref element type}}
func.func private @f(memref<4x(i32) -> ()>)

// -----

module attributes {gpu.container_module} {
  gpu.module @kernels {
    gpu.func @k(%n: index) kernel { gpu.return }
  }
  func.func @f(%n: index, %x: f32) {
    // expected-error @below {{type of function argument 0 does not match}}
    gpu.launch_func @kernels::@k blocks in (%n, %n, %n) threads in (%n, %n, %n) args(%x : f32)
    return
  }
}

// -----

gpu.module @kernels {
  // expected-error @below {{expected memory space workgroup in attribution}}
  gpu.func @k() workgroup(%tile : memref<4xf32, #gpu.address_space<private>>) kernel { gpu.return }
}

// -----

func.func @f(%a: memref<2xf32>, %b: memref<3xf32>) {
  // expected-error @below {{arguments have incompatible shape}}
  gpu.memcpy %a, %b : memref<2xf32>, memref<3xf32>
  return
}
