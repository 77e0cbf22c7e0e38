// RUN: lamina-opt %s --split-input-file --verify-diagnostics

// expected-error @below {{expected a level (tensor, image, hpvm, affine, vector, gpu or llvm), found middle}}
builtin.module attributes {lamina.level = "middle"} {
}

// -----

// expected-error @below {{expected a string as `lamina.errors[0]`, found 1 : i64}}
builtin.module attributes {lamina.errors = [1]} {
}

// -----

// expected-error @below {{expected a number, string, list or dictionary}}
builtin.module attributes {lamina.strict_fp} {
}

// -----

// expected-error @below {{expected `cpu` in `lamina.target`}}
builtin.module attributes {lamina.target = {triple = "x"}} {
}

// -----

// expected-error @below {{expected an element type (bool, u8,}}
builtin.module attributes {lamina.level = "image", lamina.signature = {name = "f", parameters = [{name = "a", element = "u64", extents = []}], outputs = [], sizes = []}} {
}

// -----

// expected-error @below {{expected distinct names for the parameters and sizes}}
builtin.module attributes {lamina.level = "image", lamina.signature = {name = "f", parameters = [{name = "a", element = "i64", extents = []}], outputs = [], sizes = ["a"]}} {
}

// -----

// expected-error @below {{expected a number as a default, found x}}
builtin.module attributes {lamina.level = "image", lamina.signature = {name = "f", parameters = [{name = "a", element = "i64", extents = [], default = "x"}], outputs = [], sizes = []}} {
}

// -----

// expected-error @below {{expected a size or a scalar parameter in an extent, found `H`}}
builtin.module attributes {lamina.level = "image", lamina.signature = {name = "f", parameters = [{name = "a", element = "i64", extents = ["H"]}], outputs = [], sizes = []}} {
}

// -----

// expected-error @below {{expected a number, a name or [operation, operands...] as an extent}}
builtin.module attributes {lamina.level = "image", lamina.signature = {name = "f", parameters = [{name = "a", element = "i64", extents = [["add", 1]]}], outputs = [], sizes = []}} {
}

// -----

// expected-error @below {{expected an input with the size `H` as an extent}}
builtin.module attributes {lamina.level = "image", lamina.signature = {name = "f", parameters = [], outputs = [], sizes = ["H"]}} {
}

// -----

// expected-error @below {{expected the signature's function, @g}}
builtin.module attributes {lamina.level = "image", lamina.signature = {name = "g", parameters = [], outputs = [], sizes = []}} {
  func.func @f() {
    func.return
  }
}

// -----

// expected-error @below {{expected the signature's parameters and sizes of type (i64), found ()}}
builtin.module attributes {lamina.level = "image", lamina.signature = {name = "f", parameters = [{name = "a", element = "u8", extents = []}], outputs = [], sizes = []}} {
  func.func @f() {
    func.return
  }
}

// -----

// expected-error @below {{expected the signature's outputs of type (!image.array<i64, 1>), found ()}}
builtin.module attributes {lamina.level = "image", lamina.signature = {name = "f", parameters = [], outputs = [{name = "a", element = "i64", extents = [4]}], sizes = []}} {
  func.func @f() {
    func.return
  }
}
