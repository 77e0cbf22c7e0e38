"""Runs the examples in docs/schedules.md."""

import re
from pathlib import Path

import numpy as np
import pytest

import lamina
from lamina.dialects.directives import FORMS
from tests.schedules.programs import image

MANUAL = (Path(__file__).parents[2] / "docs" / "schedules.md").read_text(encoding="utf-8")
PIPELINES = {name: text for text, name in re.findall(r"^(pipeline (\w+).*?^}\n)", MANUAL, re.DOTALL | re.MULTILINE)}
SCHEDULES = re.findall(r"^(schedule (\w+).*?)```\n(?:\n```error\n(.*?)\n```)?", MANUAL, re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize(("schedule", "name", "error"), SCHEDULES, ids=[name for _, name, _ in SCHEDULES])
def test_example(schedule, name, error):
    text = PIPELINES[name] + schedule
    if error:
        with pytest.raises(lamina.Error) as caught:
            lamina.compile(text)
        assert str(caught.value) == error
    else:
        data = image(37, 21).astype(np.float32 if "f32" in text else np.uint8)
        np.testing.assert_array_equal(lamina.compile(text)(data), lamina.compile(text, target="reference")(data))


def test_every_directive_is_described():
    assert [name for name in FORMS if not re.search(rf"[`.]{name}\(", MANUAL)] == []
