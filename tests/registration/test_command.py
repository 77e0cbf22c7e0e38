import sys
from pathlib import Path

import nibabel
import numpy as np
import pytest
import tifffile
import zarr
from PIL import Image

from lamina.tools.cli import main
from lamina.tools.registering import formats
from tests.registration.pairs import IN_ONE_PROCESS, ROOT, bent, blobs, error, motion, pair, photo
from tests.test_manual import blocks, check_commands

pytestmark = IN_ONE_PROCESS
VOLUME = blobs((48, 40, 44)).astype(np.float32)
TRUTH = motion(photo().shape, 8, (6, -11))


def printed_matrix(text):
    return np.array([line.split() for line in text.splitlines() if line.startswith(" ")], float)


def save_pair():
    for name, image in zip(["fixed.npy", "moving.npy"], pair(photo(), TRUTH), strict=True):
        np.save(name, image)


def save_nifti(path, array, affine, unit="mm"):
    image = nibabel.Nifti1Image(array.T, affine)
    image.header.set_xyzt_units(unit)
    image.to_filename(path)


def save_ome_zarr(path, array, version):
    axes = [{"name": "t", "type": "time"}, *({"name": n, "type": "space", "unit": "micrometer"} for n in "zyx")]
    steps = [{"type": "scale", "scale": [1, 8, 2, 2]}]
    image = {"axes": axes, "datasets": [{"path": "s0", "coordinateTransformations": steps}]}
    attributes = {"multiscales": [image]} if version == 2 else {"ome": {"version": "0.5", "multiscales": [image]}}
    zarr.create_group(path, zarr_format=version, attributes=attributes).create_array("s0", data=array[None])


OME = {"axes": "ZYX", "PhysicalSizeZ": 8000, "PhysicalSizeZUnit": "nm", "PhysicalSizeY": 2, "PhysicalSizeX": 2}
IMAGEJ = {"imagej": True, "resolution": (0.5, 0.5), "metadata": {"axes": "ZYX", "spacing": 8, "unit": "um"}}
THICK = {
    "a.nii.gz": lambda path, array: save_nifti(path, array, np.diag([-2, -2, 8, 1]), "micron"),
    "a.ome.tif": lambda path, array: tifffile.imwrite(path, array, metadata=OME),
    "A.TIF": lambda path, array: tifffile.imwrite(path, array, **IMAGEJ),
    "a.zarr": lambda path, array: save_ome_zarr(path, array, 2),
    "b.ome.zarr": lambda path, array: save_ome_zarr(path, array, 3),
}
"""Each saves slices 8 micrometres apart, with pixels of 2."""


@pytest.mark.parametrize("name", THICK)
def test_each_format_gives_its_spacing_and_keeps_it(command, name):
    THICK[name](name, VOLUME[::4])
    np.save("fine.npy", 1 - VOLUME)
    for _ in range(2):  # the second replaces the first
        text = command(f"register {name} fine.npy --moving-spacing 0.002 -o out_{name}")
    assert error(printed_matrix(text), np.diag([4, 1, 1, 1]), VOLUME[::4].shape) < 0.1
    written = formats.read(f"out_{name}")
    np.testing.assert_allclose(written.to_world, np.diag([0.008, 0.002, 0.002, 1]), atol=1e-9)
    np.testing.assert_allclose(written.array, 1 - VOLUME[::4], atol=0.02)


@pytest.mark.parametrize("suffix", ["png", "tif", "nii", "zarr", "npy"])
def test_colours_are_matched_as_gray_and_kept(command, suffix):
    picture = Image.open(ROOT / "examples/quickstart/coffee.jpg").reduce(3)
    picture.crop((0, 0, 180, 120)).convert("L").save("fixed.png")
    picture.crop((9, 5, 200, 130)).save("moving.tif", compression="tiff_lzw", dpi=(72, 72))
    command(f"register fixed.png moving.tif --transform translation --interpolation nearest -o out.{suffix}")
    assert np.array_equal(formats.read(f"out.{suffix}").array[5:, 9:], np.asarray(picture)[5:120, 9:180])


@pytest.mark.peers
@pytest.mark.parametrize(("rank", "transform"), [(2, "affine"), (2, "bspline"), (3, "rigid"), (3, "bspline")])
def test_itk_resamples_alike_with_the_transform(command, rank, transform):
    import SimpleITK

    image = photo() if rank == 2 else VOLUME
    fixed, moving = bent(image, 1.5)[:2] if transform == "bspline" else pair(image, motion(image.shape, 5, 2))
    oblique = np.eye(4)
    oblique[np.ix_([*range(rank), 3], [*range(rank), 3])] = motion((9,) * rank, 20, 30, 0.8)
    # The moving file has two axes swapped and one reversed, so only its orientation makes the match rigid.
    reordered = np.eye(4)[[1, 0, 2, 3]]
    reordered[0] = [0, -1, 0, moving.shape[-1] - 1]
    save_nifti("fixed.nii", fixed, oblique)
    save_nifti("moving.nii", moving[..., ::-1].swapaxes(-1, -2), oblique @ reordered)
    command(f"register fixed.nii moving.nii --transform {transform} -o out.nii --transform-out out.tfm")
    reference, source, ours = (SimpleITK.ReadImage(f"{name}.nii") for name in ("fixed", "moving", "out"))
    theirs = SimpleITK.Resample(source, reference, SimpleITK.ReadTransform("out.tfm"))
    differences = SimpleITK.GetArrayFromImage(ours - theirs)  # which ITK refuses unless they have one geometry
    assert np.mean(np.abs(differences) > 1e-3) < 1e-3


def test_a_transform_file_serves_as_a_start(command):
    tiles = np.tile(blobs((24, 24), 2), (6, 6))
    np.save("a.npy", tiles)
    np.save("start.npy", truth := motion(tiles.shape, shift=(24, -48)))
    command("register a.npy a.npy --fixed-spacing 3,2 --initial start.npy --transform-out a.tfm")
    Path("b.tfm").write_bytes(b"\xef\xbb\xbf" + Path("a.tfm").read_bytes().replace(b"\n", b"\r\n"))
    assert (
        error(printed_matrix(command("register a.npy a.npy --fixed-spacing 3,2 --initial b.tfm")), truth, (9, 9)) < 0.1
    )


def test_a_failure_writes_nothing_unless_forced(command, capfd):
    save_pair()
    line = "register fixed.npy moving.npy --transform translation -o out.npy"
    command(line, fails="the registration failed: .*--force")
    assert not Path("out.npy").exists()
    assert main([*line.split(), "--force"]) == 0 and Path("out.npy").exists()
    out, err = capfd.readouterr()
    assert "did not converge" in out and err.startswith("warning: the registration failed")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("none.nii", "cannot read none.nii: No such file"),
        ("cut.nii.gz", "cannot read cut.nii.gz"),
        ("cut.tif", "cannot read cut.tif"),
        ("group.zarr", "a Zarr group with no OME `multiscales`"),
        ("film.nii", r"its axes are \(time 5, space 6, space 7, space 8\)"),
        ("whole.nii.gz", "fixed.npy has 2 axes of space, and whole.nii.gz has 3"),
        ("moving.npy -o fixed.npy", "would replace"),
        ("moving.npy -o out.dcm", "cannot tell which format"),
        ("moving.npy -o group.zarr", "would replace a folder"),
        ("moving.npy -o old.zarr --transform-out old.zarr/a.tfm", "would remove old.zarr/a.tfm"),
        ("moving.npy -o old.zarr --mask old.zarr/mask.npy", "would remove old.zarr/mask.npy"),
        ("moving.npy -o a.png --overlay a.png", "two outputs would be written to one file"),
        ("moving.npy -o a.png --transform-out a.tfm", "PNG holds only"),
        ("moving.npy --transform-out a.mat", "end its name with .tfm or .txt"),
        ("moving.npy --overlay no/a.png", "there is no folder no"),
        ("moving.npy --initial cut.tif", "as one 2-D affine transform"),
        ("moving.npy --moving-spacing 1,2,3", "one for each of the 2 axes"),
        ("moving.npy --moving-spacing wide", "expected a number"),
        ("moving.npy --mask whole.nii.gz", "but its mask has"),
    ],
)
def test_mistakes_get_one_error_and_change_no_file(command, words, message):
    save_pair()
    save_nifti("whole.nii.gz", VOLUME[:9], np.eye(4))
    save_nifti("film.nii", np.ones((5, 6, 7, 8), np.uint8), np.eye(4))
    tifffile.imwrite("whole.tif", VOLUME)
    for suffix in ("nii.gz", "tif"):
        Path(f"cut.{suffix}").write_bytes(Path(f"whole.{suffix}").read_bytes()[:3000])
    zarr.create_group("group.zarr")
    zarr.create_array("old.zarr", shape=(4, 4), dtype="u1")
    before = sorted(Path().rglob("*"))
    command(f"register fixed.npy {words}", fails=message)
    assert sorted(Path().rglob("*")) == before


@pytest.mark.parametrize("version", [2, 3])
def test_an_array_inside_a_group_can_be_named(tmp_path, version):
    zarr.create_group(tmp_path / "group.zarr", zarr_format=version).create_array("0", data=VOLUME)
    np.testing.assert_array_equal(formats.read(str(tmp_path / "group.zarr/0")).array, VOLUME)


def test_a_missing_library_names_the_extra(command, monkeypatch):
    save_pair()
    monkeypatch.setitem(sys.modules, "nibabel", None)
    command("register fixed.npy moving.npy -o out.nii", fails="needs the `nibabel` package.*`registration` extra")


def test_the_manual_holds(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("examples").symlink_to(ROOT / "examples")
    exec("\n".join(blocks("docs/registration.md", "python")), {})
    check_commands("".join(blocks("docs/registration.md", "console")), capsys)


def test_the_overlay_is_gray_where_the_images_agree(command):
    np.save("a.npy", photo()[:, 20:])
    np.save("b.npy", photo()[:, :-20])
    command("register a.npy b.npy --overlay check.png")
    colours = np.asarray(Image.open("check.png").convert("RGB"), int)[200:400]
    before, after, _ = (np.median(np.abs(part[..., 0] - part[..., 1])) for part in np.split(colours, 3, axis=1))
    assert before > 10 and after < 3
