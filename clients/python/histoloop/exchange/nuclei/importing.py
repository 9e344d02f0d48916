"""Gathers nuclei for a project's fields from files, and saves them as one import."""

import re
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import pyarrow as pa

from histoloop.cells.field import Edit, save
from histoloop.cohort import Cohort
from histoloop.errors import InputWarning, InvalidInput
from histoloop.exchange.annotations.drawing import Drawing
from histoloop.exchange.class_mapping import ClassMap, ClassMapping
from histoloop.exchange.label_folder import visible_files
from histoloop.exchange.nuclei.filling import Marked, fill
from histoloop.exchange.nuclei.fitting import LINES, fit
from histoloop.exchange.nuclei.import_report import NucleiImport
from histoloop.exchange.nuclei.readers import READERS, read_nuclei
from histoloop.exchange.nuclei.size import check_size
from histoloop.exchange.slide_index import SlideIndex
from histoloop.exchange.table_reader import SUFFIXES

_PEOPLES = "fields were left alone, as people have saved them (replace=True overwrites them)"
_REPLACED = "fields replace earlier ones, which an undo brings back"
_GAPS = "fields are drafts, as a class or a line was left out of them (complete=True says that it is background)"
_UNSURE = "fields are drafts, which do not train (complete=True says that every nucleus in them is marked)"
_UNMARKED = "images have no nuclei, and may be yet to be annotated (complete=True says that they are background)"
_EMPTY = "complete fields have no nuclei, and will teach that all in them is background"
# ImageScope's reader calls a layer without a name so.
_NUMBERED_LAYER = re.compile(r"layer \w+")


class Import:
    def __init__(
        self, project: Cohort, saved: pa.Table, mapping: ClassMap, complete: bool | None, replace: bool
    ) -> None:
        """`saved` is `Cells.effort()`."""
        self._project, self._complete, self._replace, classes = project, complete, replace, project.classes
        self._saved = {row["id"]: row for row in saved.select(["id", "version", "imported"]).to_pylist()}
        self._mapping = ClassMapping(classes, {**({"": classes[0]} if len(classes) == 1 else {}), **mapping}, {}, ())
        self._slides = SlideIndex(project.images())
        self._marked: dict[str, Marked] = {}
        self._skipped, self._notes, self._problems = Counter[str](), Counter[str](), list[str]()

    def read(self, path: Path, slide: str | None) -> None:
        if not path.exists():
            raise InvalidInput(f"{path} does not exist. Check the path.")
        if not path.is_dir():
            check_size(path, [path])
            self._read_file(path, slide, alone=True)
            return
        if slide is not None:
            raise InvalidInput(f"{path} names its own slides. Leave the slide out.")
        # A DICOM slide's levels often lie beside its annotations.
        own = {Path(image.source).resolve() for image in self._slides.images}
        files = [file for file in visible_files(path) if file.suffix.lower() in READERS and file.resolve() not in own]
        check_size(path, files)
        for file in files:
            try:
                self._read_file(file, None, alone=False)
            except InvalidInput as error:
                self._problems.append(str(error))

    def conclude(self, path: Path, annotator: str, dry_run: bool) -> NucleiImport:
        edits = [edit for marked in self._marked.values() for edit in self._edits(marked)]
        skipped = dict(+self._skipped)
        reasons = [*(f"{count:,} {why}" for why, count in skipped.items()), *self._problems[:20]]
        left_out, import_id = "".join(f"\n  {line}" for line in reasons), None
        if not dry_run:
            self._mapping.refuse_unknown(path)
            if not edits:
                raise InvalidInput(f"{path} fills no field.{left_out or ' It holds no nuclei.'}")
            import_id = save(self._project.pictures, annotator, edits, str(path))[0]
            if left_out:
                warnings.warn(f"In importing {path}:{left_out}", InputWarning, stacklevel=3)
        states, tally = Counter(e.state for e in edits), Counter(each.label for e in edits for each in e.nuclei)
        return NucleiImport(
            id=import_id,
            complete=states["complete"],
            drafts=states["draft"],
            counts={label: tally[label] for label in self._mapping.answers if tally[label]},
            unmapped=dict(self._mapping.unknown),
            skipped=skipped,
            notes=dict(+self._notes),
            problems=self._problems,
        )

    def _read_file(self, path: Path, slide: str | None, alone: bool) -> None:
        drawings = read_nuclei(path)
        is_of_one = len({tuple(each.slide_hints[:1]) for each in drawings}) < 2
        if slide is not None and not is_of_one:
            raise InvalidInput(f"{path} names its own slides. Leave the slide out.")
        for drawing in drawings:
            try:
                self._take(drawing, path if is_of_one else None, slide, alone)
            except InvalidInput as error:
                if is_of_one:
                    raise InvalidInput(f"{path}: {error}") from None
                self._problems.append(f"{path}: {error}")

    def _take(self, drawing: Drawing, path: Path | None, slide: str | None, alone: bool) -> None:
        """Without a path, the name of the file says nothing of the image."""
        hints = drawing.slide_hints
        # A table's rows name their image more surely than the table's own name does.
        if hints and not slide and path and path.suffix.lower() in SUFFIXES:
            path = None
        if not (image := self._slides.of_file(path, slide, hints, alone) if path else self._slides.find(hints)):
            raise InvalidInput(f"The project has no image {hints[-1] if hints else None!r}. Add it first.")
        found = fit(drawing.on(image), image)
        self._skipped += found.skipped + Counter(drawing.skipped)
        # Shapes of which none is a nucleus do not say that the image has none.
        if found.nuclei or found.areas or not (drawing.shapes or any(drawing.skipped.values())):
            marked = self._marked.setdefault(image.id, Marked(image))
            marked.nuclei += [replace(each, label=self._label(names)) for names, each in found.nuclei]
            marked.areas += found.areas
            marked.has_lines |= bool(found.skipped[LINES])
            marked.regions += found.regions

    def _label(self, names: Sequence[str]) -> str:
        is_unclassed = all(map(_NUMBERED_LAYER.fullmatch, names))
        return self._mapping([*names, ""] if is_unclassed else names) or ""

    def _edits(self, marked: Marked) -> Iterator[Edit]:
        image = marked.image
        ids = self._project.patches(image)["id"].to_pylist() if image.mpp else [image.tile_id]
        for field_id, filled in fill(marked, ids, self._skipped).items():
            earlier = self._saved.get(field_id)
            if earlier and not (earlier["imported"] or self._replace):
                self._skipped[_PEOPLES] += 1
                continue
            is_complete = self._complete
            if is_complete is None and marked.is_whole and not marked.nuclei:
                self._skipped[_UNMARKED] += 1
                continue
            if is_complete is None:
                is_complete = filled.is_marked_throughout and not (filled.has_gaps or marked.has_lines)
                self._notes[_GAPS if filled.is_marked_throughout else _UNSURE] += not is_complete
            self._notes.update({_REPLACED: int(bool(earlier)), _EMPTY: int(is_complete and not filled.nuclei)})
            yield Edit(
                field_id, earlier["version"] if earlier else 0, "complete" if is_complete else "draft", filled.nuclei
            )
