import pytest

from lamina import api
from lamina.tools.explaining.compilation import Compilation
from lamina.tools.workload import Workload


@pytest.fixture
def compiled(tmp_path):
    """Compiles a program's text for one call, as `lamina explain` does."""

    def make(source, threads=2, **arguments):
        (path := tmp_path / "p.lam").write_text(source)
        return Compilation(Workload(api.request_for_file(path, None, "cpu", False, None), arguments, threads))

    return make
