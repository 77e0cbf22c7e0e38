// RUN: lamina-opt %s | lamina-opt | filecheck %s

// CHECK-LABEL: @every_op
func.func @every_op(%arg: !image.array<ui8, 2>, %H: i64, %W: i64) -> !image.array<i64, 1> {
  %zero = arith.constant 0 : i64
  %one = arith.constant 1 : i64
  // CHECK: %img = image.shaped "gr\C3\B6\C3\9Fe \22\0A" %arg in [%H, %W] {note} : !image.array<ui8, 2>
  %img = image.shaped "größe \"\n" %arg in [%H, %W] {note} : !image.array<ui8, 2>
  // CHECK-NEXT: image.table "T" {note} dense<[0.000000e+00, -0.000000e+00, 0xFF800000]> : tensor<3xf32>
  %t = image.table "T" {note} dense<[0.0, -0.0, 0xFF800000]> : tensor<3xf32>
  // CHECK-NEXT: %some = image.lt %zero, %H {note} : i64
  // CHECK-NEXT: image.assert %some error 0 {note}
  %some = image.lt %zero, %H {note} : i64
  image.assert %some error 0 {note}
  // CHECK-NEXT: %f = image.stage "f" (%y, %x) : f32 {
  // CHECK-NEXT:   %a = image.read %img[%y, %x] border clamp error 1 {note} : !image.array<ui8, 2>
  // CHECK-NEXT:   %b = image.read %img[%x, %y] border constant(%one) : !image.array<ui8, 2>
  // CHECK-NEXT:   %c = image.select %some, %a, %b : i64
  // CHECK-NEXT:   %d = image.to_f32 %c : i64
  // CHECK-NEXT:   image.yield %d {note} : f32
  %f = image.stage "f" (%y, %x) : f32 {
    %a = image.read %img[%y, %x] border clamp error 1 {note} : !image.array<ui8, 2>
    %b = image.read %img[%x, %y] border constant(%one) : !image.array<ui8, 2>
    %c = image.select %some, %a, %b : i64
    %d = image.to_f32 %c : i64
    image.yield %d {note} : f32
  }
  // CHECK:      %best = image.stage "best" (%row) in [%H] : i64 attributes {lamina.schedule = {root = true}} {
  // CHECK-NEXT:   %at = image.reduce argmax error 2 : i64 attributes {note} {
  // CHECK-NEXT:     %i = image.range %zero to %W step %one error 3 {note}
  // CHECK-NEXT:     image.filter %some {note}
  %best = image.stage "best" (%row) in [%H] : i64 attributes {lamina.schedule = {root = true}} {
    %at = image.reduce argmax error 2 : i64 attributes {note} {
      %i = image.range %zero to %W step %one error 3 {note}
      image.filter %some {note}
      %v = image.read %f[%row, %i] : !image.array<f32, 2>
      image.yield %v : f32
    }
    image.yield %at : i64
  }
  // CHECK:      %final = image.update %best as %now : !image.array<i64, 1> attributes {note} {
  // CHECK-NEXT:   image.store %W at [%zero] error 4 {note} : i64
  %final = image.update %best as %now : !image.array<i64, 1> attributes {note} {
    image.store %W at [%zero] error 4 {note} : i64
  }
  func.return %final : !image.array<i64, 1>
}

// CHECK-LABEL: @graph
func.func @graph(%arg: !image.array<f32, 0>, %n: i64, %go: i1) -> !image.array<f32, 0> {
  // CHECK-NEXT: %last = hpvm.repeat %round to %n while %go (%state = %arg : !image.array<f32, 0>) attributes {note} {
  // CHECK-NEXT:   %r = hpvm.node "a" calls "copy" on "cpu" (%port = %state : !image.array<f32, 0>) attributes {note} {
  // CHECK-NEXT:     hpvm.output (%port : !image.array<f32, 0>) {note}
  // CHECK-NEXT:   }
  // CHECK-NEXT:   hpvm.next if %go (%r : !image.array<f32, 0>) {note}
  %last = hpvm.repeat %round to %n while %go (%state = %arg : !image.array<f32, 0>) attributes {note} {
    %r = hpvm.node "a" calls "copy" on "cpu" (%port = %state : !image.array<f32, 0>) attributes {note} {
      hpvm.output (%port : !image.array<f32, 0>) {note}
    }
    hpvm.next if %go (%r : !image.array<f32, 0>) {note}
  }
  func.return %last : !image.array<f32, 0>
}
