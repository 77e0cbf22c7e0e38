"""Runs the commands in examples/jobs/README.md."""

import shutil
import subprocess

import nibabel
import nibabel.testing
import numpy as np
import pytest
from PIL import Image

from tests.registration.pairs import IN_ONE_PROCESS
from tests.test_manual import ROOT, blocks

PHOTOGRAPHS, CAMERA, SCANS = blocks("examples/jobs/README.md", "sh")
COFFEE = ROOT / "examples/quickstart/coffee.jpg"


@pytest.fixture(autouse=True)
def _beside_the_examples(tmp_path, monkeypatch):
    made = shutil.ignore_patterns("*.safetensors", "*-int8.mlir", "watch", "watch.[oh]")
    shutil.copytree(ROOT / "examples", tmp_path / "examples", ignore=made)
    monkeypatch.chdir(tmp_path)


def run(commands):
    subprocess.run(["sh", "-ec", commands], check=True)


def test_a_folder_of_photographs():
    photo = np.asarray(Image.open(COFFEE))
    Image.fromarray(photo // 2 + 64).convert("L").save("examples/quickstart/dull.png")
    run(PHOTOGRAPHS)
    assert Image.open("web/coffee.jpg").size == (300, 200)
    assert Image.open("web/dull.png").getextrema() == ((0, 255),) * 3


@pytest.mark.c
@pytest.mark.peers
def test_a_camera_sees_an_espresso():
    import cv2

    run(CAMERA)
    planes = cv2.cvtColor(cv2.imread(COFFEE), cv2.COLOR_BGR2YUV_I420)
    frame = planes[:400].tobytes() + planes[400:].reshape(2, -1).T.tobytes()
    done = subprocess.run(["examples/jobs/camera/watch", "600", "400"], input=frame + bytes(len(frame)), stdout=-1)
    (first, certain), (second, faded) = (line.split(b",")[0].split() for line in done.stdout.splitlines())
    assert (done.returncode, first, second) == (0, b"967", b"967") and float(certain) > 0.95 > 0.81 > float(faded)


@IN_ONE_PROCESS
@pytest.mark.scans
def test_two_scans():
    run(SCANS)
    scan = nibabel.load(nibabel.testing.data_path / "anatomical.nii")
    colin, labels = (nibabel.load(name).get_fdata() for name in ("colin.nii.gz", "labels.nii.gz"))
    shifted = [colin, *(np.roll(colin, step, axis) for step in (-2, 2) for axis in range(3))]
    assert np.argmax([np.corrcoef(each.ravel(), scan.get_fdata().ravel())[0, 1] for each in shifted]) == 0
    assert Image.open("check.png").width > 1000
    left, right = (nibabel.affines.apply_affine(scan.affine, np.argwhere(labels == n)).mean(axis=0) for n in (77, 78))
    assert np.allclose([left, right], [[-11, -18, 8], [13, -18, 8]], atol=5)  # the thalami, in MNI's millimetres
