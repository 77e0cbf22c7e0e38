// RUN: lamina-opt %s -p hpvm-flatten | filecheck %s

// CHECK-LABEL: @children_take_the_place_and_the_device
func.func @children_take_the_place_and_the_device(%n: index) -> index {
  // CHECK-NEXT: hpvm.node "outer.first" () {
  hpvm.node "outer.first" () {}
  %result = hpvm.node "outer" on "opencl" (%n) {
    // CHECK: hpvm.node "outer.first_2" on "opencl" grid [%n] () {
    hpvm.node "first" grid [%n] () {
      hpvm.node "leaf" () {
        // CHECK: hpvm.id x of "outer.first_2"
        %x = hpvm.id x of "first"
      }
    }
    // CHECK: %[[LAST:.*]] = hpvm.node "outer.inner.last" on "cpu" (%{{.*}} = %n : index) {
    %passed = hpvm.node "inner" (%n) {
      %same = hpvm.node "last" on "cpu" (%n) {
        hpvm.output (%n)
      }
      hpvm.output (%same)
    }
    hpvm.output (%passed)
  }
  // CHECK: return %[[LAST]]
  return %result : index
}

// CHECK-LABEL: @a_parent_with_a_loop_stays
func.func @a_parent_with_a_loop_stays() {
  // CHECK-NEXT: hpvm.node "steps" () {
  hpvm.node "steps" () {
    affine.for %i = 0 to 4 {
      // CHECK: hpvm.node "step" () {
      hpvm.node "step" () {}
    }
  }
  return
}
