"""Generated images, slides and encoders."""

import itertools
import json
from pathlib import Path

import numpy as np
import onnx
import tifffile
from onnx import TensorProto, helper, numpy_helper
from PIL import Image

COLOURS = {"tumour": (110, 50, 150), "stroma": (230, 130, 170), "mucosa": (170, 140, 220)}
CLASSES = list(COLOURS)
GLASS = (242, 241, 243)


def texture(colour, height, width, rng):
    tint = np.array(colour) + rng.normal(0, 5, 3)
    return (tint + rng.normal(0, 18, (height, width, 1))).clip(0, 255).astype(np.uint8)


def write_tiles(folder, count, colours=COLOURS, seed=0):
    """Class folders of `count` tiles each. Gives each file's class."""
    rng, classes = np.random.default_rng(seed), {}
    for name, colour in colours.items():
        (folder / name).mkdir(parents=True, exist_ok=True)
        for number in range(count):
            path = folder / name / f"slide{number % 5}_{seed}_{number}.png"
            Image.fromarray(texture(colour, 32, 32, rng)).save(path)
            classes[str(path)] = name
    return classes


def striped_slide(side=640, margin=128, seed=0):
    """Glass round a square of tissue, whose upright thirds are the three classes."""
    rng = np.random.default_rng(seed)
    pixels = np.full((side, side, 3), GLASS, np.uint8)
    third = (side - 2 * margin) // 3
    for number, colour in enumerate(COLOURS.values()):
        left = margin + number * third
        pixels[margin:-margin, left : left + third] = texture(colour, side - 2 * margin, third, rng)
    return pixels


def stripe_of(x, side=640, margin=128):
    return CLASSES[(x - margin) // ((side - 2 * margin) // 3)]


def write_slide(path, pixels, mpp=0.5, reductions=(1, 4), compression="zlib"):
    """A tiled pyramid that OpenSlide takes for Aperio's."""
    description = "Aperio Image Library\nmade" + (f"|MPP = {mpp}" if mpp else "")
    with tifffile.TiffWriter(path) as writer:
        for reduction in reductions:
            level = np.asarray(Image.fromarray(pixels).reduce(reduction))
            writer.write(level, tile=(128, 128), compression=compression, description=description, metadata=None)
    return path


def write_encoder(folder, side=32, batch="n", layout="nchw", seed=0, processor=True):
    """A random convolution, pooled: enough to tell colours apart, with no download."""
    rng = np.random.default_rng(seed)
    nodes = [
        helper.make_node("Transpose", ["x"], ["nchw"], perm=[0, 3, 1, 2] if layout == "nhwc" else [0, 1, 2, 3]),
        helper.make_node("Conv", ["nchw", "w", "b"], ["conv"]),
        helper.make_node("Relu", ["conv"], ["y"]),
    ]
    graph = helper.make_graph(
        nodes,
        "tiny",
        [
            helper.make_tensor_value_info(
                "x", TensorProto.FLOAT, [batch, side, side, 3] if layout == "nhwc" else [batch, 3, side, side]
            )
        ],
        [helper.make_tensor_value_info("y", TensorProto.FLOAT, None)],
        [
            numpy_helper.from_array(rng.normal(size=(24, 3, 3, 3)).astype(np.float32), "w"),
            numpy_helper.from_array(rng.normal(size=24).astype(np.float32), "b"),
        ],
    )
    Path(folder).mkdir(parents=True, exist_ok=True)
    path = Path(folder, "tiny.onnx")
    onnx.save(helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)]), path)
    if processor:
        settings = {"size": side, "image_mean": [0.5] * 3, "image_std": [0.25] * 3}
        Path(folder, "preprocessor_config.json").write_text(json.dumps(settings))
    return path


def write_cohort(folder, patients=10, seed=0, replaced=()):
    """Two slides of 36 patches for each patient, and a manifest. Only the first has tumour, in its left third.

    The patients in `replaced` get other pixels. Gives the manifest.
    """
    (folder / "slides").mkdir(parents=True, exist_ok=True)
    lines = ["slide,patient,site,Scanner Model,label,age"]
    for patient, number in itertools.product(range(patients), range(2)):
        name, shift = f"P{seed}{patient:02}", 1000 * (f"P{seed}{patient:02}" in replaced)
        rng = np.random.default_rng([seed, patient, number, shift])
        pixels = np.full((320, 320, 3), GLASS, np.uint8)
        for x, y in itertools.product(range(64, 256, 32), repeat=2):
            colour = np.array(COLOURS[cohort_class(number, x)]) - 25 * bool(shift)
            pixels[y : y + 32, x : x + 32] = texture(colour, 32, 32, rng)
        write_slide(folder / "slides" / f"{name}-{number}.svs", pixels)
        site, label = "north" if patient % 2 else "south", "benign" if number else "cancer"
        lines.append(f"{name}-{number},{name},{site},{'AB'[number]},{label},{40 + patient}")
    (manifest := folder / f"manifest{seed}.csv").write_text("\n".join(lines))
    return manifest


def cohort_class(number, x):
    return CLASSES[max(number, (x - 64) // 64)]


def cohort_answers(project, patches):
    """The right ones, even for blind reads."""
    numbers = {image.id: int(Path(image.source).stem[-1]) for image in project.images()}
    return {patch.id: cohort_class(numbers[patch.id.partition("-")[0]], patch.x) for patch in patches}
