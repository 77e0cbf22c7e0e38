"""Configures lit: `lit tests` runs the RUN lines of every .mlir and .lam file, as test_lit.py does."""

import os
import sysconfig
import tempfile

import lit.formats

config = globals()["config"]
config.name = "lamina"
config.test_format = lit.formats.ShTest()
config.suffixes = [".mlir", ".lam"]
config.excludes = ["corpus", "saved"]  # inputs of other tests
config.substitutions.append(("%avx2", """'set-target{triple="x86_64-linux-gnu" cpu="haswell" features="avx2"}'"""))
config.substitutions.append(("%modest_gpu", """'set-target{triple="x86_64-linux-gnu" cpu="generic" device=gpu}'"""))
config.test_source_root = os.path.dirname(__file__)
config.test_exec_root = os.environ.get("LAMINA_LIT_OUTPUT") or tempfile.mkdtemp(prefix="lamina-lit-")
scripts = sysconfig.get_path("scripts")
config.environment["PATH"] = os.pathsep.join([os.environ.get("LAMINA_LIT_TOOLS", scripts), scripts, os.environ["PATH"]])
config.environment["PYTHONPATH"] = os.path.dirname(config.test_source_root)  # this checkout, whichever is installed
config.environment["TMPDIR"] = config.test_exec_root  # for reproducers
config.environment["LAMINA_CACHE_DIR"] = os.path.join(config.test_exec_root, "cache")
