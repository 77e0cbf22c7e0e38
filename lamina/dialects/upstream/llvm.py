from xdsl.dialects.llvm import LLVM
