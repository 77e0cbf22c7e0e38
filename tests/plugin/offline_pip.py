"""Stands in for `pip install`, which needs an index to build anything. CI follows the tutorial with the real one."""

import shutil
import sys
import tomllib
from pathlib import Path


def declare(site, name, entry_points):
    metadata = Path(site, f"{name.replace('-', '_')}-1.0.dist-info")
    metadata.mkdir(parents=True, exist_ok=True)
    (metadata / "METADATA").write_text(f"Name: {name}\nVersion: 1.0\n")
    lines = "".join(f"{key} = {value}\n" for key, value in entry_points.items())
    (metadata / "entry_points.txt").write_text(f"[lamina.plugins]\n{lines}")


def install(site, folder):
    settings = tomllib.loads((folder / "pyproject.toml").read_text())
    declare(site, settings["project"]["name"], settings["project"]["entry-points"]["lamina.plugins"])
    for module in settings["tool"]["setuptools"]["py-modules"]:
        shutil.copy(folder / f"{module}.py", site)


if __name__ == "__main__":
    site, *words = sys.argv[1:]
    for folder in filter(Path.is_dir, map(Path, words)):
        install(site, folder)
