// RUN: lamina-opt %s --split-input-file --verify-diagnostics

func.func @f(%n: i64) {
  hpvm.node "a" on "cpu" () {
    // expected-error @below {{using value defined outside the region}}
    hpvm.output (%n : i64)
  }
  func.return
}

// -----

func.func @f(%n: i64) {
  // expected-error @below {{expected ports of type (i64), found ()}}
  "hpvm.node"(%n) <{label = "a", device = "cpu"}> ({
    hpvm.output ()
  }) : (i64) -> ()
  func.return
}

// -----

func.func @f() {
  // expected-error @below {{expected outputs of type (i64), found ()}}
  %r = "hpvm.node"() <{label = "a", device = "cpu"}> ({
    hpvm.output ()
  }) : () -> i64
  func.return
}

// -----

func.func @f() {
  // expected-error @below {{expected a block that ends with hpvm.output, found func.return}}
  hpvm.node "a" on "cpu" () {
    func.return
  }
  func.return
}

// -----

func.func @f() {
  // expected-error @below {{expected either a leaf or a graph, found nodes beside image.stage}}
  hpvm.node "a" on "cpu" () {
    %f = image.stage "f" (%x) : i64 {
      image.yield %x : i64
    }
    hpvm.node "b" on "cpu" () {
      hpvm.output ()
    }
    hpvm.output ()
  }
  func.return
}

// -----

func.func @f(%n: i64, %c: i1, %a: !image.array<i64, 1>) {
  // expected-error @below {{expected carried arrays of type (!image.array<i64, 1>), found ()}}
  %r = hpvm.repeat %i to %n while %c (%now = %a : !image.array<i64, 1>) {
    hpvm.next if %c ()
  }
  func.return
}

// -----

func.func @f(%n: i64, %c: i1) {
  // expected-error @below {{expected block arguments of type (i64), found ()}}
  "hpvm.repeat"(%n, %c) ({
    hpvm.next if %c ()
  }) : (i64, i1) -> ()
  func.return
}

// -----

func.func @f(%n: i64, %c: i1) {
  // expected-error @below {{expected results of type (), found (!image.array<i64, 1>)}}
  %r = "hpvm.repeat"(%n, %c) ({
  ^entry(%i: i64):
    hpvm.next if %c ()
  }) : (i64, i1) -> !image.array<i64, 1>
  func.return
}

// -----

func.func @f(%n: i64, %c: i1) {
  hpvm.repeat %i to %n while %c () {
    // expected-error @below {{expected to be directly in hpvm.node, found hpvm.repeat}}
    hpvm.output ()
  }
  func.return
}

// -----

func.func @f(%c: i1) {
  // expected-error @below {{expected to be directly in hpvm.repeat, found func.func}}
  hpvm.next if %c ()
}

// -----

func.func @f(%n: i64, %c: i1) {
  %r = image.reduce sum : i64 {
    // expected-error @below {{found image.reduce}}
    hpvm.repeat %i to %n while %c () {
      hpvm.next if %c ()
    }
    image.yield %n : i64
  }
  func.return
}
