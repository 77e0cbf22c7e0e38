import lit.formats

config = globals()["config"]
config.name = "curves"
config.test_format = lit.formats.ShTest()
config.suffixes = [".mlir"]
