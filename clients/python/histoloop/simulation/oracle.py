"""The stand-in for a pathologist, and the flaws that a simulated pool can be given."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from PIL import Image, ImageFilter

from histoloop.answers import ARTIFACT
from histoloop.errors import InvalidInput

_BLACKED_SHARE = 0.75
_BLUR_SIGMA_PX = 4


@dataclass(frozen=True)
class Flaws:
    """Attributes:
    corrupt: The share of the pool that gets FocAL's corruptions: blacked out, blurred, or blended with another class.
    keep_class: Corrupted tiles are answered with their class, as in that paper, and not with ARTIFACT.
    rare: The share of the pool that each of some classes is thinned to.
    noise: The share of the answers that name another class.
    """

    corrupt: float = 0
    keep_class: bool = False
    rare: Mapping[str, float] = field(default_factory=dict)
    noise: float = 0


@dataclass(frozen=True)
class Oracle:
    """The answer about each file of the pool, and for each corrupted one the files that it was made from."""

    answers: Mapping[str, str]
    corrupted: Mapping[str, tuple[str, ...]] = field(default_factory=dict)


def make_oracle(pool: Sequence[str], classes: Mapping[str, str], flaws: Flaws, seed: int, scratch: Path) -> Oracle:
    """Corrupted copies are written to `scratch`, and take their originals' places."""
    names, rng = sorted(set(classes.values())), np.random.default_rng([seed, 1])
    if not (0 <= flaws.corrupt < 1 and 0 <= flaws.noise < 1):
        raise InvalidInput("The shares of corrupted tiles and of wrong answers must be from 0 to below 1.")
    files = _thinned([pool[position] for position in rng.permutation(len(pool))], classes, flaws.rare)
    # Again, as thinning keeps a class's first files, and the first files are the ones that are corrupted.
    files = [files[position] for position in rng.permutation(len(files))]
    answers = {file: classes[file] for file in files}
    for file in (files[position] for position in rng.permutation(len(files))[: round(flaws.noise * len(files))]):
        answers[file] = str(rng.choice([name for name in names if name != classes[file]]))
    corrupted = {}
    for number, file in enumerate(files[: round(flaws.corrupt * len(files))]):
        other = next((other for other in files[-1 - number :: -1] if classes[other] != classes[file]), file)
        originals = (file, other) if number % 3 == 2 else (file,)
        try:
            picture = _corrupted(originals, blur=number % 3 == 1, rng=rng)
        except (OSError, Image.DecompressionBombError):
            # It stays as it is, and is named with its cause when it is added.
            continue
        scratch.mkdir(parents=True, exist_ok=True)
        picture.save(copy := scratch / f"{number}.png", compress_level=1)
        answer = answers.pop(file)
        answers[str(copy)] = answer if flaws.keep_class else ARTIFACT
        corrupted[str(copy)] = originals
    return Oracle(dict(sorted(answers.items())), corrupted)


def _thinned(shuffled: Sequence[str], classes: Mapping[str, str], rare: Mapping[str, float]) -> list[str]:
    by_class = defaultdict(list)
    for file in shuffled:
        by_class[classes[file]].append(file)
    common = sum(len(files) for name, files in by_class.items() if name not in rare)
    if not (
        set(rare) <= set(classes.values()) and common and sum(rare.values()) < 1 and min(rare.values(), default=1) > 0
    ):
        raise InvalidInput(
            f"A rare class is one of {', '.join(sorted(by_class))}, with a share between 0 and 1. Not all can be."
        )
    size = common / (1 - sum(rare.values()))
    dropped = {file for name, share in rare.items() for file in by_class[name][max(1, round(share * size)) :]}
    return [file for file in shuffled if file not in dropped]


def _corrupted(files: Sequence[str], blur: bool, rng: np.random.Generator) -> Image.Image:
    picture, *others = (Image.open(file).convert("RGB") for file in files)
    if others:
        return Image.blend(picture, others[0].resize(picture.size), 0.5)
    if blur:
        return picture.filter(ImageFilter.GaussianBlur(_BLUR_SIGMA_PX))
    return Image.fromarray(np.asarray(picture) * (rng.random((picture.height, picture.width, 1)) >= _BLACKED_SHARE))
