"""Names the regions of a brain scan, by registering an atlas to it: label_scan.py SCAN.nii LABELS.nii"""

import sys

import nibabel

import lamina

TEMPLATES = "/usr/share/mricron/templates"

scan, head, atlas = map(nibabel.load, (sys.argv[1], f"{TEMPLATES}/ch2.nii.gz", f"{TEMPLATES}/aal.nii.gz"))
found = lamina.register(
    scan.get_fdata(), head.get_fdata(), "bspline", fixed_spacing=scan.affine, moving_spacing=head.affine
)
if not found.converged:
    sys.exit(found.doubt)
labels = found.resample(atlas.dataobj[...], interpolation="nearest")
nibabel.save(nibabel.Nifti1Image(labels, scan.affine), sys.argv[2])
