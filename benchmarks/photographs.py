"""Real photographs from Python packages, as ImageNet models take them, in two sets that share no photograph.

They are the samples of scikit-image, scikit-learn and Matplotlib, whose own documents credit them.
"""

from importlib.util import find_spec
from pathlib import Path

import numpy as np
from PIL import Image

SIDE = 224
MEAN, DEVIATION = np.float32([0.485, 0.456, 0.406]), np.float32([0.229, 0.224, 0.225])

FOR_CALIBRATION = {
    "skimage": ["data/" + name for name in ("astronaut.png", "coffee.png", "rocket.jpg", "ihc.png", "camera.png")]
    + ["data/" + name for name in ("hubble_deep_field.jpg", "grass.png", "page.png")],
    "sklearn": ["datasets/images/flower.jpg"],
}
FOR_MEASURING = {
    "skimage": ["data/" + name for name in ("chelsea.png", "motorcycle_left.png", "retina.jpg", "coins.png")]
    + ["data/" + name for name in ("brick.png", "clock_motion.png")],
    "sklearn": ["datasets/images/china.jpg"],
    "matplotlib": ["mpl-data/sample_data/grace_hopper.jpg"],
}


def files(names):
    return [Path(find_spec(package).origin).parent / name for package, own in names.items() for name in own]


def crops(paths, count):
    """`[count, 3, 224, 224]`: squares of a half to all of the shorter side, some mirrored, from each file in turn."""
    random, pictures, found = np.random.default_rng(0), [Image.open(path).convert("RGB") for path in paths], []
    for number in range(count):
        picture = pictures[number % len(pictures)]
        side = min(picture.size) * random.uniform(0.5, 1)
        left, top = (random.uniform(0, extent - side) for extent in picture.size)
        pixels = np.asarray(picture.resize((SIDE, SIDE), Image.BICUBIC, (left, top, left + side, top + side)))
        found.append((pixels[:, :: random.choice([1, -1])] / np.float32(255) - MEAN) / DEVIATION)
    return np.ascontiguousarray(np.transpose(found, (0, 3, 1, 2)))
