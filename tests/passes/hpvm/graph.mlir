// RUN: lamina-opt %s --split-input-file -p image-to-hpvm | filecheck %s --check-prefix=GRAPH
// RUN: lamina-opt %s --split-input-file -p image-to-hpvm,hpvm-merge-nodes | filecheck %s --check-prefix=FLAT

// GRAPH:      lamina.level = "hpvm"
// GRAPH-NEXT: func.func @only_stages
// GRAPH-NEXT:   hpvm.node "out" (%[[N:.*]] = %n : i64) {
// GRAPH-NEXT:     arith.constant 1
// GRAPH-NEXT:     image.stage "out" (%x) in [%[[N]]]
// GRAPH:          hpvm.output
// FLAT:       func.func @only_stages
// FLAT-NEXT:    arith.constant 1
// FLAT-NEXT:    image.stage "out" (%x) in [%n]
func.func @only_stages(%n: i64) -> !image.array<i64, 1> {
  %one = arith.constant 1 : i64
  %out = image.stage "out" (%x) in [%n] : i64 {
    image.yield %one : i64
  }
  func.return %out : !image.array<i64, 1>
}

// -----

!row = !image.array<i64, 1>

func.func private @ramp(%n: i64) -> !row {
  %r = image.stage "r" (%x) in [%n] : i64 {
    image.yield %x : i64
  }
  func.return %r : !row
}

func.func private @twice(%n: i64) -> !row {
  %a = func.call @ramp(%n) {lamina.node = "a"} : (i64) -> !row
  %b = func.call @ramp(%n) {lamina.node = "a"} : (i64) -> !row
  func.return %b : !row
}

// GRAPH-NOT:   private
// GRAPH-LABEL: func.func @calls
// GRAPH-NEXT:    %[[COUNTS:.*]] = hpvm.node "counts"
// GRAPH:         hpvm.node "both" calls "twice"
// GRAPH-NEXT:      hpvm.node "a" calls "ramp"
// GRAPH-NEXT:        image.stage "r"
// GRAPH:           hpvm.node "a_2" calls "ramp"
// GRAPH:         hpvm.node "calls" (%{{.*}} = %[[COUNTS]] :
// GRAPH-NEXT:      image.update
// GRAPH:         hpvm.repeat
// GRAPH-NEXT:      hpvm.node "step" calls "ramp"
// GRAPH:           hpvm.node "loose"
// GRAPH:           hpvm.next
// FLAT-LABEL:  func.func @calls
// FLAT-NOT:      hpvm.node
// FLAT:          %counts = image.stage "counts"
// FLAT:          image.stage "both.a.r" (%{{.*}}) in [%n]
// FLAT:          image.stage "both.a_2.r"
// FLAT:          %[[UPDATED:.*]] = image.update %counts
// FLAT:          hpvm.repeat %round to %n while %go (%state = %[[UPDATED]] :
// FLAT-NEXT:       image.stage "step.r"
// FLAT:            %loose = image.stage "loose"
// FLAT:            hpvm.next if %go (%loose :
func.func @calls(%n: i64, %go: i1) -> !row {
  %counts = image.stage "counts" (%x) in [%n] : i64 {
    image.yield %x : i64
  }
  %both = func.call @twice(%n) {lamina.node = "both"} : (i64) -> !row
  %updated = image.update %counts as %now : !row {
    image.store %n at [%n] : i64
  }
  %last = hpvm.repeat %round to %n while %go (%state = %updated : !row) {
    %step = func.call @ramp(%round) {lamina.node = "step"} : (i64) -> !row
    %loose = image.stage "loose" (%x) in [%n] : i64 {
      image.yield %round : i64
    }
    hpvm.next if %go (%loose : !row)
  }
  func.return %last : !row
}
