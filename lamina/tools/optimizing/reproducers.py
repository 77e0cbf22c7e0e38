"""A reproducer is an input followed by the pipeline that fails on it, in upstream's format."""

import re
import shlex
import tempfile
from collections.abc import Sequence

from lamina.errors import Error, diagnostic
from lamina.passes import pipeline_text
from lamina.passes.pipeline_text import Named, Nested
from lamina.tools.optimizing.flags import Command
from lamina.tools.optimizing.streams import write

_RECORD = re.compile(r"^\{-#\s*external_resources:\s*\{\s*mlir_reproducer:.*?#-\}", re.MULTILINE | re.DOTALL)
_PIPELINE = re.compile(r'\bmlir_reproducer:[^"]*\bpipeline:\s*"((?:[^"\\]|\\.)*+)"')
_TEMPLATE = """
{{-#
  external_resources: {{
    mlir_reproducer: {{
      pipeline: "{pipeline}",
      disable_threading: true,
      verify_each: true
    }}
  }}
#-}}
"""


def recorded_pipeline(text: str, path: str) -> list[Named | Nested]:
    if not (found := _PIPELINE.search(text)):
        raise Error(diagnostic(f"{path} records no pipeline", help="leave out `--run-reproducer`"))
    spelled = re.sub(r"\\([0-7][0-9A-Fa-f]|.)", lambda m: chr(int(m[1], 16)) if m[1][1:] else m[1], found[1])
    return pipeline_text.parse_for_module(spelled)


def save(text: str, pipeline: Sequence[Named | Nested], command: Command, weights_files: Sequence[str]) -> str:
    """Writes one, and says where and how to run it. It names no plugin, since a data file should not run code."""
    escaped = re.sub(r'["\\\n]', lambda m: f"\\{ord(m[0]):02X}", str(Nested("builtin.module", list(pipeline))))
    content = _RECORD.sub("", text).rstrip() + "\n" + _TEMPLATE.format(pipeline=escaped)
    try:
        if path := command.flags.mlir_pass_pipeline_crash_reproducer:
            write(path, content)
        else:
            with tempfile.NamedTemporaryFile(prefix="lamina-reproducer-", suffix=".mlir", delete=False) as file:
                path = file.name
                file.write(content.encode())
    except (Error, OSError) as problem:
        return f"there is no reproducer: {problem}"
    words = [
        "lamina-opt",
        *(f"--load={plugin}" for plugin in command.plugins),
        *(f"--weights={file}" for file in weights_files),
    ]
    words += ["--allow-unregistered-dialect"] * command.flags.allow_unregistered_dialect
    return f"wrote a reproducer; to replay it: {shlex.join([*words, '--run-reproducer', path])}"
