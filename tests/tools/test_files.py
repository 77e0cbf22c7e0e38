"""File formats, through `lamina run`. Pillow, and a PNG put together here, stand for other people's programs."""

import struct
import sys
import zlib
from pathlib import Path

import numpy as np
import pytest
import zarr
from PIL import Image, ImageCms

from lamina.scalars import Element
from lamina.tools import files

RGB = np.random.default_rng(0).integers(0, 256, (4, 6, 3), np.uint8)


@pytest.fixture
def copy(command):
    """Copies one file to another through a program that takes the declared array."""

    def run(declared, source, destination="out.npy", fails=None):
        axes = ", ".join("ijkl"[: declared.count(",") + 1])
        Path("copy.lam").write_text(
            f"pipeline copy(img: {declared}) -> (out: {declared}) {{ out[{axes}] = img[{axes}] }}"
        )
        command(f"run copy.lam {source} -o {destination} --target reference", fails)
        assert Path(destination).exists() != bool(fails)
        return np.load(destination) if destination == "out.npy" and not fails else None

    return run


def test_a_16_bit_colour_png_keeps_every_bit(copy):
    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    img = np.random.default_rng(0).integers(0, 65536, (4, 6, 3), np.uint16)
    rows = b"".join(b"\0" + row.astype(">u2").tobytes() for row in img)
    header = chunk(b"IHDR", struct.pack(">IIBBBBB", 6, 4, 16, 2, 0, 0, 0))
    Path("in.png").write_bytes(
        b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", zlib.compress(rows)) + chunk(b"IEND", b"")
    )
    assert np.array_equal(copy("u16[H, W, 3]", "in.png"), img)
    copy("u8[H, W, 3]", "in.png", "shallow.png", fails=r"must be u8\[H, W, 3\], found u16")


@pytest.mark.parametrize("name", ["in.png", "IN.TIF"])
def test_a_palette_gives_colours(copy, name):
    indexed = Image.fromarray(RGB).quantize(8)
    indexed.save(name)
    assert np.array_equal(copy("u8[H, W, 3]", name), indexed.convert("RGB"))


def test_an_exif_rotation_is_applied(copy):
    exif = Image.Exif()
    exif[0x0112] = 6  # to be shown turned clockwise
    Image.fromarray(RGB).save("plain.jpg")
    Image.fromarray(RGB).save("turned.JPEG", exif=exif)
    assert np.array_equal(copy("u8[H, W, 3]", "turned.JPEG"), np.rot90(copy("u8[H, W, 3]", "plain.jpg"), -1))


@pytest.mark.parametrize(
    ("mode", "name", "declared", "message"),
    [
        ("RGBA", "in.png", "u8[H, W, 3]", r"in.png has an alpha channel.*without its alpha channel.*u8\[H, W, 4\]"),
        ("LA", "in.png", "u8[H, W]", "gray with an alpha channel"),
        ("L", "in.png", "u8[H, W, 3]", "is gray"),
        ("RGB", "in.png", "u8[H, W]", "is in colour"),
        ("CMYK", "in.jpg", "u8[H, W, 4]", "CMYK.*save it as RGB"),
    ],
)
def test_the_wrong_channels_are_named(copy, mode, name, declared, message):
    Image.fromarray(RGB).convert(mode).save(name)
    copy(declared, name, fails=message)


@pytest.mark.parametrize(
    ("pixel", "declared", "wanted"),
    [
        (np.uint8(7), "u8[H, W, 3]", [7, 7, 7]),
        (np.uint8([9, 9, 9]), "u8[H, W]", 9),
        (np.uint8([1, 2, 3]), "u8[H, W, 4]", [1, 2, 3, 255]),
        (np.uint8([1, 2, 3, 255]), "u8[H, W, 3]", [1, 2, 3]),
        (np.uint8([1, 2, 3, 0]), "u8[H, W, 3]", [255, 255, 255]),
        (np.uint8([40, 255]), "u16[H, W, 3]", [40 * 257] * 3),
        (np.uint16(100 * 257 + 129), "u8[H, W]", 101),
        (np.uint16(1000), "T[H, W, 4]", [1000, 1000, 1000, 65535]),
    ],
)
def test_channels_and_depth_are_converted_on_request(copy, pixel, declared, wanted):
    Image.fromarray(np.tile(pixel, (2, 5, *[1] * pixel.ndim))).save("in.png")
    assert copy(declared, "in.png --convert").tolist() == [[wanted] * 5] * 2


@pytest.mark.parametrize("suffix", ["png", "jpg", "tif"])
def test_a_colour_profile_goes_with_the_colours(copy, suffix):
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    Image.fromarray(RGB).save("in.jpg", icc_profile=profile)
    copy("u8[H, W, 3]", "in.jpg", f"colour.{suffix}")
    copy("u8[H, W]", "in.jpg --convert", f"gray.{suffix}")
    assert [Image.open(f"{name}.{suffix}").info.get("icc_profile") for name in ("colour", "gray")] == [profile, None]


def test_pictures_that_a_folder_leaves_out_get_a_warning():
    with pytest.warns(UserWarning, match="b.HEIC is passed over, like 1 more"):
        assert files.inputs_among(["a.png", "b.HEIC", "c.webp", "notes.txt"]) == ["a.png"]


def test_a_gray_image_may_have_a_channel_axis(copy):
    Image.fromarray(RGB[..., 0]).save("in.png")
    assert np.array_equal(copy("T[H, W, C]", "in.png"), RGB[..., :1])


@pytest.mark.parametrize("name", ["out.png", "out.tiff"])
def test_written_images_are_read_by_others(copy, name):
    np.save("in.npy", RGB)
    copy("u8[H, W, 3]", "in.npy", name)
    assert np.array_equal(Image.open(name), RGB)


def test_a_jpeg_is_close(copy):
    smooth = np.broadcast_to(np.linspace([0, 100, 255], [255, 100, 0], 64), (16, 64, 3)).astype(np.uint8)
    np.save("in.npy", smooth)
    copy("u8[H, W, 3]", "in.npy", "out.jpg")
    assert np.abs(np.asarray(Image.open("out.jpg"), int) - smooth).max() <= 4


@pytest.mark.parametrize(
    ("suffix", "element", "shape"),
    [
        *(("png", element, shape) for element in ("u8", "u16") for shape in [(1, 1), (3, 5, 2), (3, 5, 3), (3, 5, 4)]),
        *(("tif", element, (3, 5)) for element in ("bool", "u8", "i8", "u16", "i16", "u32", "i32", "f32")),
        *(
            ("tif", element, shape)
            for element in ("u16", "f32")
            for shape in [(3, 5, 3), (3, 5, 4), (2, 3, 5), (2, 3, 5, 3)]
        ),
        ("png", "bool", (3, 11)),
        ("zarr", "f16", (3, 5, 7)),
        ("NPY", "i64", (5,)),
    ],
    ids=str,
)
def test_what_is_written_reads_back(copy, suffix, element, shape):
    values = np.random.default_rng(0).uniform(-70_000, 70_000, shape)
    values = {"b": values > 0, "f": values / 7}.get(element[0], values.astype(int)).astype(Element[element].dtype)
    declared = f"{element}[{', '.join('ABCD'[: len(shape)])}]"
    np.save("in.npy", values)
    copy(declared, "in.npy", f"between.{suffix}")
    assert np.array_equal(copy(declared, f"between.{suffix}"), values)


@pytest.mark.parametrize(
    ("dtype", "shape", "name", "message"),
    [
        ("f4", (2, 2), "out.png", "PNG holds only bool, u8, u16"),
        ("u2", (2, 2), "out.jpg", "JPEG holds only u8"),
        ("i8", (2, 2), "out.tif", "TIFF holds only"),
        ("u1", (2, 2, 4), "out.jpg", "no alpha channel"),
        ("u1", (2, 2, 5), "out.png", "at most 4 channels"),
        ("u1", (4,), "out.tif", "TIFF holds pages of"),
        ("u1", (0, 5), "out.png", "empty image"),
        ("?", (2, 2, 3), "out.png", "only with one channel"),
        ("u1", (1, 70_000), "out.jpg", "cannot write out.jpg"),
        ("u1", (2, 2), "out.gif", "cannot tell which format"),
    ],
)
def test_an_output_that_its_format_cannot_hold_is_an_error(copy, dtype, shape, name, message):
    np.save("in.npy", np.zeros(shape, dtype))
    copy(f"T[{', '.join('ABC'[: len(shape)])}]", "in.npy", name, fails=message)


@pytest.mark.parametrize("name", ["in.png", "in.jpg", "in.tif", "in.npy"])
@pytest.mark.parametrize("kept", [0, 0.01, 0.7])
def test_a_truncated_file_is_an_error(copy, name, kept):
    img = np.random.default_rng(0).integers(0, 256, (64, 64, 3), np.uint8)
    np.save(name, img) if name == "in.npy" else Image.fromarray(img).save(name)
    data = Path(name).read_bytes()
    Path(name).write_bytes(data[: int(kept * len(data))])
    copy("u8[H, W, 3]", name, fails=f"cannot read {name}")


def test_a_pickle_is_never_loaded(copy):
    np.save("in.npy", np.array([{}]), allow_pickle=True)
    copy("u8[N]", "in.npy", fails="cannot read in.npy as a .npy file of numbers")


def test_zarr_replaces_only_an_array(copy, command):
    zarr.create_array("in.zarr", data=RGB, chunks=(2, 2, 3))
    zarr.create_array("out.zarr", data=np.ones((50, 50)), chunks=(5, 5))
    copy("u8[H, W, 3]", "in.zarr/", "out.zarr")
    assert np.array_equal(zarr.open_array("out.zarr"), RGB)
    zarr.open_group("group.zarr").create_array("precious", data=RGB)
    command("run copy.lam in.zarr -o group.zarr --target reference", fails="not a Zarr array")
    copy("u8[H, W, 3]", "group.zarr", fails="such as group.zarr/precious")
    copy("u8[H, W, 3]", "group.zarr/precious", "out.npy")
    assert np.array_equal(np.load("out.npy"), RGB)
    assert np.array_equal(zarr.open_array("group.zarr/precious"), RGB)


def test_zarr_without_its_extra_says_what_to_install(copy, monkeypatch):
    monkeypatch.setitem(sys.modules, "zarr", None)
    copy("u8[N]", "in.zarr", fails="`zarr` extra")
