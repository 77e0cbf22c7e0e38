"""Follows docs/extending.md in an empty folder, with the commands that are on the path. It installs a package."""

import doctest
import os
import re
import subprocess
import tempfile
from pathlib import Path

PAGE = (Path(__file__).parents[2] / "docs/extending.md").read_text(encoding="utf-8")
BLOCKS = re.findall(r"(?:`([\w/.]+)`:\n\n)?^```(\w+)\n(.*?)^```$", PAGE, re.MULTILINE | re.DOTALL)
FILES = {name: text for name, language, text in BLOCKS if language != "console"}


def follow(folder):
    for name, language, text in BLOCKS:
        if language == "console":
            for example in re.split(r"^\$ ", text, flags=re.MULTILINE)[1:]:
                check(*example.split("\n", 1), folder)
        else:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text, encoding="utf-8")


def check(command, shown, folder):
    environment = {**os.environ, "PIP_DISABLE_PIP_VERSION_CHECK": "1", "LAMINA_TRACEBACK": ""}
    done = subprocess.run(
        command, shell=True, cwd=folder, env=environment, text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    )
    is_as_shown = command.startswith("pip") or doctest.OutputChecker().check_output(
        shown, done.stdout, doctest.ELLIPSIS
    )
    assert done.returncode == shown.startswith("error:") and is_as_shown, f"$ {command}\n{done.stdout}"


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as empty:
        follow(Path(empty))
    print("The extension tutorial works.")
