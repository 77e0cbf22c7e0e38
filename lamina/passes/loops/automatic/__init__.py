"""The automatic optimizer of hand-written affine loops: it reads them as statements, and writes new loops for those."""
