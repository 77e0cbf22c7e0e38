module attributes {lamina.errors = ["`img` is read outside its extents\0A  --> version1.lam:15:31\0A15 |   x[n, y, column, c] = gain * img[y, column]\0A   |                               ^^^^^^^^^^^^^^\0A   = help: keep the index inside, or declare a border such as `border clamp`", "`a` is read, but it is empty, so its border has nothing to repeat\0A --> version1.lam:1:72\0A1 | pipeline bump(a: f32[N, K] border clamp) -> (b: f32[N, K]) { b[n, k] = a[n, k] - a[n, k - 1] }\0A  |                                                                        ^^^^^^^", "`a` is read, but it is empty, so its border has nothing to repeat\0A --> version1.lam:1:82\0A1 | pipeline bump(a: f32[N, K] border clamp) -> (b: f32[N, K]) { b[n, k] = a[n, k] - a[n, k - 1] }\0A  |                                                                                  ^^^^^^^^^^^", "`found` is read outside its extents\0A  --> version1.lam:17:15\0A17 |   scores[k] = found[0, k]\0A   |               ^^^^^^^^^^^\0A   = help: keep the index inside, or declare a border such as `border clamp`"], lamina.format = 1 : i64, lamina.level = "tensor", lamina.signature = {name = "classify", parameters = [{name = "img", element = "u8", extents = ["H", 4]}, {name = "gain", element = "f32", extents = [], default = 2.500000e-01 : f64}], outputs = [{name = "scores", element = "f32", extents = [3]}], sizes = ["H"]}, lamina.strict_fp = false, lamina.weights = "version1.safetensors"} {
  func.func private @bump(%a: !image.array<f32, 2>, %N: i64, %K: i64) -> !image.array<f32, 2> {
    %a_1 = image.shaped "a" %a in [%N, %K] : !image.array<f32, 2>
    %c1_i64 = arith.constant 1 : i64
    %b = image.stage "b" (%n, %k) in [%N, %K] : f32 {
      %0 = image.read %a_1[%n, %k] border clamp error 1 : !image.array<f32, 2>
      %1 = image.sub %k, %c1_i64 : i64
      %2 = image.read %a_1[%n, %1] border clamp error 2 : !image.array<f32, 2>
      %3 = image.sub %0, %2 : f32
      image.yield %3 : f32
    }
    return %b : !image.array<f32, 2>
  }
  func.func private @net(%x: tensor<1x?x4x1xf32, ["H"]>) -> tensor<1x3xf32> {
    %0 = tensor.weights "conv" {lamina.blob = "b9d1bf3a6cb124cda2910c3391e79e29"} : tensor<3x3x1x2xf32>
    %1 = tensor.conv "conv" %x, %0 {dilations = [1, 1], padding = [[1, 1], [1, 1]], strides = [1, 1]} : tensor<1x?x4x2xf32, ["H"]>
    %2 = tensor.constant "conv" {values = [-0.082085102796554565 : f64, -0.10969291627407074 : f64]} : tensor<2xf32>
    %3 = tensor.map "conv" %1, %2 {function = "add"} : tensor<1x?x4x2xf32, ["H"]>
    %4 = tensor.map "conv" %3 {function = "relu"} : tensor<1x?x4x2xf32, ["H"]>
    %5 = tensor.constant "norm" {values = [1.2755520343780518 : f64, 0.98230439424514771 : f64]} : tensor<2xf32>
    %6 = tensor.constant "norm" {values = [0.058752566576004028 : f64, 0.11340336501598358 : f64]} : tensor<2xf32>
    %7 = tensor.constant "norm" {values = [-0.017297439277172089 : f64, 0.10406821966171265 : f64]} : tensor<2xf32>
    %8 = tensor.constant "norm" {values = [1.194359302520752 : f64, 1.1175148487091064 : f64]} : tensor<2xf32>
    %9 = tensor.batch_norm "norm" %4, %5, %6, %7, %8 {axis = 3 : i64, epsilon = 1.000000e-03 : f64} : tensor<1x?x4x2xf32, ["H"]>
    %10 = tensor.weights "up" {lamina.blob = "f2f10efe71fda33b3ce70618b8cdf95b"} : tensor<2x2x2x2xf32>
    %11 = tensor.conv_transpose "up" %9, %10 {dilations = [1, 1], padding = [[0, 0], [0, 0]], strides = [2, 2]} : tensor<1x?x8x2xf32, ["2 * H"]>
    %12 = tensor.constant "up" {values = [0.060155689716339111 : f64, -0.030534002929925919 : f64]} : tensor<2xf32>
    %13 = tensor.map "up" %11, %12 {function = "add"} : tensor<1x?x8x2xf32, ["2 * H"]>
    %14 = tensor.resize "resize" %9 {axis = 1 : i64, divisor = 4 : i64, extent = "2 * H", method = "linear", offset = -1 : i64, step = 2 : i64} : tensor<1x?x4x2xf32, ["2 * H"]>
    %15 = tensor.resize "resize" %14 {axis = 2 : i64, divisor = 4 : i64, extent = 8 : i64, method = "linear", offset = -1 : i64, step = 2 : i64} : tensor<1x?x8x2xf32, ["2 * H"]>
    %16 = tensor.concatenate "join" %13, %15 {axis = 3 : i64} : tensor<1x?x8x4xf32, ["2 * H"]>
    %17 = tensor.extend "pad" %16 {padding = [[0, 0], [1, 2], [0, 0], [0, 0]]} : tensor<1x?x8x4xf32, ["2 * H + 3"]>
    %18 = tensor.slice "crop" %17 {starts = [0, 1, 0, 0], steps = [1, 1, 1, 1]} : tensor<1x?x8x4xf32, ["2 * H + 1"]>
    %19 = tensor.slice "crop" %18 {starts = [0, 0, 1, 0], steps = [1, 1, 1, 1]} : tensor<1x?x6x4xf32, ["2 * H + 1"]>
    %20 = tensor.pool "pool" %19 {dilations = [1, 1], function = "max", padding = [[0, 0], [0, 0]], strides = [2, 2], window = [2, 2]} : tensor<1x?x3x4xf32, ["H"]>
    %21 = tensor.layer_norm "layer_norm" %20 {axes = [3], epsilon = 1.000000e-03 : f64} : tensor<1x?x3x4xf32, ["H"]>
    %22 = tensor.constant "layer_norm" {values = [1.1018911600112915 : f64, 1.4787318706512451 : f64, 1.3333184719085693 : f64, 0.83994770050048828 : f64]} : tensor<4xf32>
    %23 = tensor.map "layer_norm" %21, %22 {function = "mul"} : tensor<1x?x3x4xf32, ["H"]>
    %24 = tensor.constant "layer_norm" {values = [-0.12640970945358276 : f64, -0.086773797869682312 : f64, 0.34767335653305054 : f64, 0.15285472571849823 : f64]} : tensor<4xf32>
    %25 = tensor.map "layer_norm" %23, %24 {function = "add"} : tensor<1x?x3x4xf32, ["H"]>
    %26 = tensor.transpose "turn" %25 {order = [0, 1, 3, 2]} : tensor<1x?x4x3xf32, ["H"]>
    %27 = tensor.reduce "mean" %26 {axes = [1, 2], function = "mean"} : tensor<1x1x1x3xf32>
    %28 = tensor.view "mean" %27 : tensor<1x3xf32>
    %29 = tensor.pipeline "bump" %28 {callee = "bump", output = 0 : i64, sizes = [1, 3]} : tensor<1x3xf32>
    %30 = tensor.weights "dense" {lamina.blob = "9d78e0f6ec164c8451993b19d31b5594"} : tensor<3x3xf32>
    %31 = tensor.matmul "dense" %29, %30 : tensor<1x3xf32>
    %32 = tensor.constant "dense" {values = [0.046270329505205154 : f64, -0.023791182786226273 : f64, -0.0012678143102675676 : f64]} : tensor<3xf32>
    %33 = tensor.map "dense" %31, %32 {function = "add"} : tensor<1x3xf32>
    %34 = tensor.softmax "dense" %33 {axes = [1]} : tensor<1x3xf32>
    return %34 : tensor<1x3xf32>
  }
  func.func @classify(%img: !image.array<ui8, 2>, %gain: f32, %H: i64) -> !image.array<f32, 1> {
    %c4_i64 = arith.constant 4 : i64
    %img_1 = image.shaped "img" %img in [%H, %c4_i64] : !image.array<ui8, 2>
    %c1_i64 = arith.constant 1 : i64
    %x = image.stage "x" (%n, %y, %column, %c) in [%c1_i64, %H, %c4_i64, %c1_i64] : f32 {
      %0 = image.read %img_1[%y, %column] error 0 : !image.array<ui8, 2>
      %1 = image.to_f32 %0 : i64
      %2 = image.mul %gain, %1 : f32
      image.yield %2 : f32
    }
    %3 = tensor.run @net(%x, %H) {lamina.node = "found"} : (!image.array<f32, 4>, i64) -> !image.array<f32, 2>
    %c3_i64 = arith.constant 3 : i64
    %found = image.shaped "found" %3 in [%c1_i64, %c3_i64] : !image.array<f32, 2>
    %c0_i64 = arith.constant 0 : i64
    %scores = image.stage "scores" (%k) in [%c3_i64] : f32 {
      %4 = image.read %found[%c0_i64, %k] error 3 : !image.array<f32, 2>
      image.yield %4 : f32
    }
    return %scores : !image.array<f32, 1>
  }
}
