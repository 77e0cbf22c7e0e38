// The correlation of the columns of `data`, which is left standardized
func.func @correlation(%data: memref<?x?xf64>, %corr: memref<?x?xf64>, %mean: memref<?xf64>, %spread: memref<?xf64>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %zero = arith.constant 0.0 : f64
  %constant1 = arith.constant 0.1 : f64
  %one = arith.constant 1.0 : f64
  %n = memref.dim %data, %c0 : memref<?x?xf64>
  %m = memref.dim %data, %c1 : memref<?x?xf64>
  %1 = arith.index_cast %n : index to i64
  %2 = arith.sitofp %1 : i64 to f64
  affine.for %j = 0 to %m {
    affine.store %zero, %mean[%j] : memref<?xf64>
    affine.for %i = 0 to %n {
      %mean_5 = affine.load %mean[%j] : memref<?xf64>
      %data_6 = affine.load %data[%i, %j] : memref<?x?xf64>
      %7 = arith.addf %mean_5, %data_6 : f64
      affine.store %7, %mean[%j] : memref<?xf64>
    }
    %mean_8 = affine.load %mean[%j] : memref<?xf64>
    %9 = arith.divf %mean_8, %2 : f64
    affine.store %9, %mean[%j] : memref<?xf64>
  }
  affine.for %j = 0 to %m {
    affine.store %zero, %spread[%j] : memref<?xf64>
    affine.for %i = 0 to %n {
      %data_12 = affine.load %data[%i, %j] : memref<?x?xf64>
      %mean_13 = affine.load %mean[%j] : memref<?xf64>
      %14 = arith.subf %data_12, %mean_13 : f64
      %spread_15 = affine.load %spread[%j] : memref<?xf64>
      %16 = arith.mulf %14, %14 : f64
      %17 = arith.addf %spread_15, %16 : f64
      affine.store %17, %spread[%j] : memref<?xf64>
    }
    %spread_18 = affine.load %spread[%j] : memref<?xf64>
    %19 = arith.divf %spread_18, %2 : f64
    %20 = math.sqrt %19 : f64
    %21 = arith.cmpf ole, %20, %constant1 : f64
    %22 = arith.select %21, %one, %20 : f64
    affine.store %22, %spread[%j] : memref<?xf64>
  }
  affine.for %i = 0 to %n {
    affine.for %j = 0 to %m {
      %data_25 = affine.load %data[%i, %j] : memref<?x?xf64>
      %mean_26 = affine.load %mean[%j] : memref<?xf64>
      %27 = arith.subf %data_25, %mean_26 : f64
      affine.store %27, %data[%i, %j] : memref<?x?xf64>
      %data_28 = affine.load %data[%i, %j] : memref<?x?xf64>
      %29 = math.sqrt %2 : f64
      %spread_30 = affine.load %spread[%j] : memref<?xf64>
      %31 = arith.mulf %29, %spread_30 : f64
      %32 = arith.divf %data_28, %31 : f64
      affine.store %32, %data[%i, %j] : memref<?x?xf64>
    }
  }
  affine.for %i = 0 to %m {
    affine.store %one, %corr[%i, %i] : memref<?x?xf64>
    affine.for %j = affine_map<(i) -> (i + 1)>(%i) to %m {
      affine.store %zero, %corr[%i, %j] : memref<?x?xf64>
      affine.for %k = 0 to %n {
        %corr_36 = affine.load %corr[%i, %j] : memref<?x?xf64>
        %data_37 = affine.load %data[%k, %i] : memref<?x?xf64>
        %data_38 = affine.load %data[%k, %j] : memref<?x?xf64>
        %39 = arith.mulf %data_37, %data_38 : f64
        %40 = arith.addf %corr_36, %39 : f64
        affine.store %40, %corr[%i, %j] : memref<?x?xf64>
      }
      %corr_41 = affine.load %corr[%i, %j] : memref<?x?xf64>
      affine.store %corr_41, %corr[%j, %i] : memref<?x?xf64>
    }
  }
  return
}
