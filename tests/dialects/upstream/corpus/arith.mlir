func.func @constants() {
  %0 = arith.constant -3 : index
  %1 = arith.constant 255 : i8
  %2 = arith.constant true
  %3 = arith.constant 1.5 : bf16
  %4 = arith.constant 0x7FC00000 : f32
  %5 = arith.constant 0xFFF0000000000000 : f64
  %6 = arith.constant -0.0 : f16
  %7 = arith.constant 0.333333343 : f32
  %8 = arith.constant 1.0e+300 : f64
  %9 = arith.constant 16777217.0 : f64
  %10 = arith.constant dense<[[1, 2, 3], [4, 5, 6]]> : vector<2x3xi32>
  %11 = arith.constant dense<[true, false]> : vector<2xi1>
  %12 = arith.constant dense<0.5> : vector<[4]xf32>
  %13 = arith.constant dense<[0, 1]> : vector<2xindex>
  %14 = arith.constant dense<7> : vector<i64>
  %15 = arith.constant {note} 3.141592653589793 : f64
  %16 = arith.constant 170141183460469231731687303715884105727 : i128
  %17 = arith.constant 0.1 : f16
  %18 = arith.constant 1.0e-45 : f32
  %19 = arith.constant dense<[1, -2]> : vector<2xi4>
  return
}
func.func @integers(%a: i32, %i: index, %v: vector<2x4xi8>, %t: tensor<?xi64>) {
  %0 = arith.addi %a, %a overflow<nsw> : i32
  %1 = arith.subi %i, %i overflow<nsw, nuw> {z = 1, a} : index
  %2 = arith.muli %v, %v : vector<2x4xi8>
  %3 = arith.divsi %a, %a exact : i32
  %4 = arith.divui %t, %t : tensor<?xi64>
  %5 = arith.ceildivsi %a, %a : i32
  %6 = arith.ceildivui %a, %a : i32
  %7 = arith.floordivsi %a, %a : i32
  %8 = arith.remsi %a, %a : i32
  %9 = arith.remui %a, %a : i32
  %10 = arith.andi %a, %a : i32
  %11 = arith.ori %a, %a : i32
  %12 = arith.xori %a, %a : i32
  %13 = arith.shli %a, %a overflow<nuw> : i32
  %14 = arith.shrsi %a, %a exact : i32
  %15 = arith.shrui %a, %a : i32
  %16 = arith.minsi %a, %a : i32
  %17 = arith.maxsi %a, %a : i32
  %18 = arith.minui %a, %a : i32
  %19 = arith.maxui %a, %a : i32
  %20:2 = arith.addui_extended %v, %v : vector<2x4xi8>, vector<2x4xi1>
  %21:2 = arith.mulsi_extended %a, %a : i32
  %22:2 = arith.mului_extended %a, %a : i32
  %23 = arith.cmpi ult, %v, %v : vector<2x4xi8>
  %24 = arith.cmpi "eq", %i, %i {note} : index
  %25 = arith.select %23, %v, %v : vector<2x4xi1>, vector<2x4xi8>
  %26 = arith.select %24, %v, %v : vector<2x4xi8>
  %27 = arith.cmpi ne, %t, %t : tensor<?xi64>
  return
}
func.func @floats(%x: f32, %v: vector<[4]xf64>) {
  %0 = arith.addf %x, %x fastmath<fast> : f32
  %1 = arith.subf %x, %x fastmath<nnan,ninf> : f32
  %2 = arith.mulf %v, %v fastmath<reassoc,contract> : vector<[4]xf64>
  %3 = arith.divf %x, %x : f32
  %4 = arith.remf %x, %x : f32
  %5 = arith.negf %x fastmath<nsz> : f32
  %6 = arith.minimumf %x, %x : f32
  %7 = arith.maximumf %x, %x : f32
  %8 = arith.minnumf %x, %x : f32
  %9 = arith.maxnumf %x, %x : f32
  %10 = arith.cmpf uno, %v, %v fastmath<nsz> : vector<[4]xf64>
  %11 = arith.cmpf true, %x, %x : f32
  return
}
func.func @casts(%a: i32, %x: f32, %v: vector<2x4xi8>, %m: memref<4xi32>) {
  %0 = arith.extsi %v : vector<2x4xi8> to vector<2x4xi16>
  %1 = arith.extui %a : i32 to i64
  %2 = arith.trunci %a overflow<nsw> : i32 to i1
  %3 = arith.extf %x fastmath<contract> : f32 to f64
  %4 = arith.truncf %x to_nearest_even fastmath<contract> : f32 to f16
  %5 = arith.truncf %x : f32 to bf16
  %6 = arith.sitofp %a : i32 to f32
  %7 = arith.uitofp %a : i32 to f64
  %8 = arith.fptosi %x : f32 to i8
  %9 = arith.fptoui %x : f32 to i64
  %10 = arith.bitcast %x : f32 to i32
  %11 = arith.index_cast %a : i32 to index
  %12 = arith.index_castui %11 : index to i8
  %13 = arith.index_cast %m : memref<4xi32> to memref<4xindex>
  %14 = arith.extf %x : f32 to f64
  return
}
