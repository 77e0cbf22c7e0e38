"""Aligns a moving image with a fixed one, by their mutual information.

The images have 2 or 3 axes, and may differ in modality. Spacing and orientation come from NIfTI, TIFF and OME-Zarr
files; a file that states none is taken to be like the other. Colours are averaged for the match, and resampled apart.

It prints the matrix from a fixed index to the moving one. If the match is in doubt it fails, and writes nothing.

examples:
  lamina register t1.nii.gz t2.nii.gz -o t2_on_t1.nii.gz --transform-out t2_on_t1.tfm
  lamina register slide.tif stain.tif --transform bspline -o aligned.tif --overlay check.png
  lamina register a.ome.zarr b.ome.zarr -o b_on_a.ome.zarr --scheduler tcp://head:8786
"""

from argparse import ArgumentParser, ArgumentTypeError, Namespace


def configure(parser: ArgumentParser) -> None:
    parser.set_defaults(load=[])
    add = parser.add_argument
    add("fixed", help="a NIfTI, TIFF, OME-Zarr, Zarr, .npy, PNG or JPEG file")
    add("moving", help="the same, to be aligned with it")
    add("-o", "--output", metavar="PATH", help="writes the moving image on the fixed one's grid")
    add("--transform-out", metavar="FILE.tfm", help="writes the transform as ITK reads it")
    add("--overlay", metavar="FILE.png", help="draws both images before and after, and the score's course")
    add("--transform", default="rigid", help="translation, rigid (the default), similarity, affine or bspline")
    add("--metric", default="mi", help="mi (the default), or nmi for the normalized form")
    add("--regions", type=int, default=16, metavar="N", help="how many parts have a histogram each (default: 16)")
    add("--fixed-spacing", type=_lengths, metavar="Z,Y,X", help="a pixel's size, in place of the file's")
    add("--moving-spacing", type=_lengths, metavar="Z,Y,X", help="the same for the moving image")
    add("--grid-spacing", type=_lengths, metavar="LENGTH", help="between a B-spline's control points")
    add("--mask", metavar="FILE", help="only the fixed pixels where this is not 0 count")
    add("--moving-mask", metavar="FILE", help="the same for the moving image")
    add("--initial", metavar="FILE", help="starts from an affine .tfm file, or from a matrix in a .npy file")
    add("--interpolation", default="linear", help="of the output: linear (the default), or nearest for labels")
    add(
        "--devices", type=lambda text: text.split(","), metavar="A,B", help="refines with every pixel, on these targets"
    )
    add("--scheme", default="host", help="for a sample beyond a device's slab: host (the default) or lists")
    add("--halo", type=int, default=0, metavar="N", help="widens each device's moving slab (default: 0)")
    add("--seed", type=int, default=0, metavar="N", help="chooses the samples (default: 0)")
    add("--threads", type=int, metavar="N", help="(default: one for each usable processor)")
    add("--scheduler", metavar="ADDRESS", help="reads Zarr arrays in chunks: on this Dask cluster, `local`, or `none`")
    add("--force", action="store_true", help="writes the best guess, with a warning, where the match is in doubt")


def _lengths(text: str) -> float | list[float]:
    try:
        lengths = [float(part) for part in text.split(",")]
    except ValueError:
        raise ArgumentTypeError(f"expected a number, or one for each axis as in 2,0.5,0.5, found {text!r}") from None
    return lengths if len(lengths) > 1 else lengths[0]


def main(given: Namespace) -> None:
    from lamina.tools.registering import command

    command.run(given)
