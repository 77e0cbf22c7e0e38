// RUN: lamina-opt %s --split-input-file --verify-diagnostics

func.func @f(%n: i64) {
  // expected-error @below {{operand #0 does not dominate this use}}
  %r = image.neg %later : i64
  %later = image.neg %n : i64
  func.return
}

// -----

func.func @f() {
  %f = image.stage "f" () : i64 {
    // expected-error @below {{operand #0 does not dominate this use}}
    %r = image.read %f[] : !image.array<i64, 0>
    image.yield %r : i64
  }
  func.return
}

// -----

func.func @f() {
  // expected-error @below {{use of undeclared SSA value name}}
  %r = image.neg %missing : i64
  func.return
}

// -----

func.func @one_arm(%c: i1) -> i64 {
  cf.cond_br %c, ^arm, ^join
^arm:
  %k = arith.constant 1 : i64
  cf.br ^join
^join:
  // expected-error @below {{operand #0 does not dominate this use}}
  func.return %k : i64
}

// -----

func.func @defined_further_down_but_earlier(%c: i1) -> i64 {
  cf.br ^loop
^exit:
  func.return %k : i64
^loop:
  %k = arith.constant 1 : i64
  cf.cond_br %c, ^loop, ^exit
}
