// The covariance of the columns of `data`, which is left centred
#from = affine_map<(i) -> (i)>
func.func @covariance(%data: memref<?x?xf64>, %cov: memref<?x?xf64>, %mean: memref<?xf64>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %zero = arith.constant 0.0 : f64
  %one = arith.constant 1.0 : f64
  %n = memref.dim %data, %c0 : memref<?x?xf64>
  %m = memref.dim %data, %c1 : memref<?x?xf64>
  %rows = arith.index_cast %n : index to i64
  %count = arith.sitofp %rows : i64 to f64
  %freedom = arith.subf %count, %one : f64
  affine.for %j = 0 to %m {
    %total = affine.for %i = 0 to %n iter_args(%sum = %zero) -> (f64) {
      %d = affine.load %data[%i, %j] : memref<?x?xf64>
      %next = arith.addf %sum, %d : f64
      affine.yield %next : f64
    }
    %average = arith.divf %total, %count : f64
    affine.store %average, %mean[%j] : memref<?xf64>
  }
  affine.for %i = 0 to %n {
    affine.for %j = 0 to %m {
      %d = affine.load %data[%i, %j] : memref<?x?xf64>
      %average = affine.load %mean[%j] : memref<?xf64>
      %centred = arith.subf %d, %average : f64
      affine.store %centred, %data[%i, %j] : memref<?x?xf64>
    }
  }
  affine.for %i = 0 to %m {
    affine.for %j = #from(%i) to %m {
      affine.store %zero, %cov[%i, %j] : memref<?x?xf64>
      affine.for %k = 0 to %n {
        %left = affine.load %data[%k, %i] : memref<?x?xf64>
        %right = affine.load %data[%k, %j] : memref<?x?xf64>
        %old = affine.load %cov[%i, %j] : memref<?x?xf64>
        %term = arith.mulf %left, %right : f64
        %sum = arith.addf %old, %term : f64
        affine.store %sum, %cov[%i, %j] : memref<?x?xf64>
      }
      %total = affine.load %cov[%i, %j] : memref<?x?xf64>
      %value = arith.divf %total, %freedom : f64
      affine.store %value, %cov[%i, %j] : memref<?x?xf64>
      affine.store %value, %cov[%j, %i] : memref<?x?xf64>
    }
  }
  return
}
