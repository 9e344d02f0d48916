"""Gathers labels for a project's patches from files, and records them as one import."""

import warnings
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from histoloop.errors import InputWarning, InvalidInput
from histoloop.exchange import masks, placement
from histoloop.exchange.annotations import read_drawing
from histoloop.exchange.annotations.drawing import Shape
from histoloop.exchange.class_folders import read_class_folders
from histoloop.exchange.class_mapping import ClassMap, ClassMapping
from histoloop.exchange.exports.folders import PATCH_IN_NAME
from histoloop.exchange.import_report import ImportReport
from histoloop.exchange.label_folder import annotation_files
from histoloop.exchange.label_table import place_of, read_labels
from histoloop.exchange.results import image_id_of, rectangles_of
from histoloop.exchange.slide_index import SlideIndex
from histoloop.exchange.table_reader import SUFFIXES, Row
from histoloop.maps import save_import_overlays
from histoloop.records import ImageInfo

if TYPE_CHECKING:
    from histoloop.cohort import Cohort

# By patch id and annotator.
Answers = Mapping[tuple[str, str], str]

_UNNAMED = 'shapes have no class (map "" to give them one)'


class LabelImport:
    def __init__(
        self,
        project: "Cohort",
        annotator: str,
        mapping: ClassMap,
        site_mapping: Mapping[str, ClassMap],
        dry_run: bool,
        normal_class: str | None,
    ) -> None:
        if normal_class not in (None, *project.classes):
            raise InvalidInput(f"The normal class is {normal_class!r}. Give one of: {', '.join(project.classes)}.")
        self._normal_class = normal_class
        self._project = project
        self._annotator = annotator
        self._dry_run = dry_run
        self._mapping = ClassMapping(project.classes, mapping, site_mapping)
        self._slides = SlideIndex(project.images())
        self._patches = lru_cache(maxsize=8)(self._read_patches)
        self._claims: dict[tuple[str, str], set[str]] = defaultdict(set)
        self._outlines: dict[str, list[Shape]] = defaultdict(list)
        self._skipped: Counter[str] = Counter()
        self._small = 0
        self._problems: list[str] = []

    def read(self, path: Path, slide: str | None) -> None:
        if not path.exists():
            raise InvalidInput(f"{path} does not exist. Check the path.")
        if slide is not None and (path.is_dir() or path.suffix.lower() in SUFFIXES):
            raise InvalidInput(f"{path} names its own slides. Leave the slide out.")
        if path.is_dir():
            self._read_folder(path)
        elif path.suffix.lower() in SUFFIXES:
            self._read_table(path)
        else:
            self._read_file(path, slide, alone=True)

    def conclude(self, path: Path, record: Callable[[str, Answers], str]) -> ImportReport:
        answers = {key: next(iter(claimed)) for key, claimed in self._claims.items() if len(claimed) == 1}
        self._skipped[placement.CONFLICT] += len(self._claims) - len(answers)
        skipped, unknown = dict(+self._skipped), dict(self._mapping.unknown)
        left_out = "".join(
            f"\n  {line}" for line in [*(f"{n:,} {why}" for why, n in skipped.items()), *self._problems[:20]]
        )
        if not self._dry_run:
            self._mapping.refuse_unknown(path)
            if not answers:
                raise InvalidInput(f"{path} labels no patch.{left_out or ' It holds no annotations.'}")
        earlier = {(row["id"], row["annotator"]): row["label"] for row in self._project.labels().to_pylist()}
        tally = Counter(answers.values())
        report = ImportReport(
            id=None if self._dry_run else record(str(path), answers),
            counts={answer: tally[answer] for answer in self._mapping.answers if tally[answer]},
            replaced=sum(earlier.get(key, answer) != answer for key, answer in answers.items()),
            small=self._small,
            unmapped=unknown,
            skipped=skipped,
            problems=self._problems,
            _draw=lambda folder: save_import_overlays(
                self._project.pictures, self._slides.images, answers, self._outlines, folder
            ),
        )
        if report.replaced:
            left_out += f"\n  {report.replaced:,} labels replace an earlier answer, which an undo brings back"
        if left_out and not self._dry_run:
            warnings.warn(f"In importing {path}:{left_out}", InputWarning, stacklevel=3)
        return report

    def _read_folder(self, folder: Path) -> None:
        chosen, has_others = annotation_files(folder, (image.source for image in self._slides.images))
        for file in chosen:
            try:
                self._read_file(file, None, alone=False)
            except InvalidInput as error:
                self._problems.append(str(error))
        # A stray file does not keep a folder from being one of class folders.
        if len(self._problems) == len(chosen) and (not chosen or has_others):
            self._read_class_folders(folder)

    def _read_file(self, path: Path, slide: str | None, alone: bool) -> None:
        drawing = None if path.suffix.lower() in masks.SUFFIXES else read_drawing(path)
        try:
            image = self._slides.of_file(path, slide, drawing.slide_hints if drawing else (), alone)
            shapes = drawing.on(image) if drawing else []
        except InvalidInput as error:
            raise InvalidInput(f"{path}: {error}") from None
        if drawing is None:
            self._place_mask(path, image)
            return
        self._skipped.update(drawing.skipped)
        if not shapes and not alone:
            self._problems.append(f"{path} holds no annotations.")
        self._place(image, shapes)

    def _place(self, image: ImageInfo, shapes: Sequence[Shape]) -> None:
        if self._normal_class:
            raise InvalidInput("A normal class sets the rule for masks, and not for outlines or tables. Leave it out.")
        ids = self._patches(image.id)
        by_annotator = defaultdict(list)
        for shape in shapes:
            answer = self._mapping(shape.names, image.site)
            if shape.names or answer:
                by_annotator[shape.annotator].append((answer, shape.geometry))
            else:
                self._skipped[_UNNAMED] += 1
            self._outlines[image.id].append(Shape((answer,) if answer else (), shape.geometry))
        for annotator, own in by_annotator.items():
            self._take(ids, placement.place_shapes(own, rectangles_of(ids), (image.width, image.height)), annotator)

    def _place_mask(self, path: Path, image: ImageInfo) -> None:
        across = max(image.width // image.patch_width, image.height // image.patch_height)
        mask = masks.read_mask(path, 2 * placement.MASK_SAMPLES_PER_SIDE * max(across, 16))
        frame = masks.frame_of(mask.width, mask.height, (image.width, image.height), image.bounds)
        if frame is None:
            raise InvalidInput(
                f"{path} is {mask.width} × {mask.height} pixels, which is not {image.source} ({image.width} × "
                f"{image.height}) at any scale. Give a mask of the whole slide."
            )
        ids = self._patches(image.id)

        def answer_of(value: int) -> str | None:
            # Zero is what nobody annotated, unless it is mapped.
            return self._mapping(mask.names(value), image.site, optional=not value)

        if self._normal_class:
            placed = placement.place_grades(mask, frame, answer_of, rectangles_of(ids), self._normal_class)
        else:
            placed = placement.place_mask(mask, frame, answer_of, rectangles_of(ids))
        self._take(ids, placed, "")

    def _read_table(self, path: Path) -> None:
        rows: dict[str, list[Row]] = defaultdict(list)
        for row in read_labels(path):
            try:
                image = self._slides.find(
                    [image_id_of(row["id"]) if PATCH_IN_NAME.fullmatch(row["id"]) else "", row["slide"]]
                )
            except InvalidInput as error:
                raise row.error(str(error)) from None
            if image is None:
                self._problems.append(str(row.error(f"the project has no image {row['slide']!r}.")))
            elif row["label"]:
                rows[image.id].append(row)
            else:
                self._skipped["rows have no label"] += 1
        for image in self._slides.images:
            if image.id in rows:
                self._place(
                    image, [Shape((row["label"],), place_of(row, image), row["annotator"]) for row in rows[image.id]]
                )

    def _read_class_folders(self, folder: Path) -> None:
        classes = {file: self._mapping([name]) for file, name in read_class_folders(folder).items()}
        tiles = {}
        for file, answer in classes.items():
            # An exported patch has its id in its name, and goes back to its slide.
            exported = PATCH_IN_NAME.search(Path(file).name)
            image = exported and self._slides.find([image_id_of(exported[0])])
            if answer and exported and image and exported[0] in self._patches(image.id):
                self._claims[exported[0], self._annotator].add(answer)
            elif answer:
                tiles[file] = answer
        if self._dry_run:
            self._claims |= {(file, self._annotator): {answer} for file, answer in tiles.items()}
        elif tiles:
            self._mapping.refuse_unknown(folder)
            (job := self._project.add(list(tiles))).wait()
            for source, image in ((item.source, item.image) for item in job.inputs() if item.image):
                if image.mpp:
                    self._problems.append(
                        f"{source} is a slide. It was added, but its folder does not label its patches."
                    )
                else:
                    self._claims[image.tile_id, self._annotator].add(tiles[source])

    def _take(self, ids: Sequence[str], placed: placement.Placed, annotator: str) -> None:
        for position, answer in placed.labels.items():
            self._claims[ids[position], annotator or self._annotator].add(answer)
        self._skipped += placed.skipped
        self._small += placed.small

    def _read_patches(self, image_id: str) -> list[str]:
        image = self._slides.find([image_id])
        assert image is not None
        return list(self._project.patches(image)["id"].to_pylist()) if image.mpp else [image.tile_id]
