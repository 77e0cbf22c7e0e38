func.func @branches(%c: i1, %a: i32, %x: f32) -> i32 {
  cf.assert %c, "needs \22c\22"
  cf.cond_br %c, ^later(%a, %x : i32, f32), ^cases
^use:
  return %defined_below : i32
^cases:
  cf.switch %a : i32, [
    default: ^later(%a, %x : i32, f32),
    -1: ^cases,
    42: ^later(%a, %x : i32, f32)
  ]
^later(%b: i32, %y: f32):
  %defined_below = arith.addi %b, %b : i32
  cf.cond_br %c weights([3, 1]), ^use, ^only_default
^only_default:
  cf.switch %a : i32, [
    default: ^last
  ]
^last:
  cf.br ^later(%a, %x : i32, f32) {note}
}
