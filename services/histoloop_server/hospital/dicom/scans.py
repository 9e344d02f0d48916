"""The scans that the PACS and the receiver's spool hold, and whether each is whole yet."""

import shutil
import time
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import pydicom
from cachetools import LRUCache, TTLCache
from pydicom import Dataset

from histoloop.dicomweb.pacs import DicomWeb, Series
from histoloop.dicomweb.retrieval import levels_of
from histoloop.errors import AccessDenied, Error, Outage, Unavailable
from histoloop_server.hospital.records import Order
from histoloop_server.hospital.site import Site

SETTLING = "more of it may be on its way"
_USING_SUBSTANCE = "424361007", "G-C350"
_REMEMBERED = 100_000


@dataclass(frozen=True)
class Scan:
    """`lacks` says why it cannot be read yet, and `place` is what a model is given."""

    uid: str
    study_uid: str
    slide: str
    slide_issuer: str
    patient: str
    patient_issuer: str
    birth_date: str
    accession: str
    stains: tuple[str, ...]
    scanned_at: str
    lacks: str
    place: Series | Path

    def levels(self) -> list[Dataset]:
        return levels_of(self.place.headers() if isinstance(self.place, Series) else _headers(self.place.parent))


class Scans:
    """Nothing in DICOM says how many levels a pyramid has, so a scan must also have stopped growing."""

    def __init__(self, site: Site, memory_s: float) -> None:
        """Headers are trusted for `memory_s`, as a PACS may correct them under the same identifiers."""
        self._site, self._spool, self._pacs = site, site.spool, site.pacs.dicomweb() if site.pacs else None
        self._known: TTLCache[Hashable, Scan | None] = TTLCache(_REMEMBERED, memory_s)
        self._first_seen = LRUCache[Hashable, float](_REMEMBERED)
        self._searched: dict[tuple[str, str], list[Scan]] = {}
        self._outage = ""

    def has_changed(self, scan: Scan) -> bool:
        """Asks anew whose it is. If that has changed, so will the next search."""
        now = self._described(scan.place if isinstance(scan.place, Series) else scan.place.parent)
        if has_changed := now is None or replace(now, lacks=scan.lacks) != scan:
            self._known.clear()
            self.forget_searches()
        return has_changed

    def forget_searches(self) -> None:
        self._searched.clear()
        self._outage = ""

    def in_pacs(self, order: Order) -> list[Scan]:
        """Of its case and of its patient. Few servers can search by the slide's own identifier."""
        found = []
        for wanted in (("AccessionNumber", order.accession), ("PatientID", order.patient)):
            # Those would match other patients too.
            if self._pacs and wanted[1] and not set(wanted[1]) & set("*?\\"):
                if wanted not in self._searched:
                    self._searched[wanted] = self._search(self._pacs, *wanted)
                found += self._searched[wanted]
        return found

    def in_spool(self) -> list[Scan]:
        found = [self._settled((folder, folder.stat().st_mtime_ns), folder) for folder in self._folders()]
        return [scan for scan in found if scan]

    def clear_spool(self, older_than_s: float, but: set[str]) -> None:
        for folder in self._folders():
            if folder.name not in but and folder.stat().st_mtime < time.time() - older_than_s:
                shutil.rmtree(folder)

    def _search(self, pacs: DicomWeb, name: str, value: str) -> list[Scan]:
        """A PACS that is away is not waited for again, order after order."""
        if self._outage:
            raise Unavailable(self._outage)
        try:
            return [scan for series in pacs.search(**{name: value}) if (scan := self._settled(_state(series), series))]
        except Error as error:
            self._outage = str(error) if isinstance(error, Outage) else ""
            raise Unavailable(str(error)) from error

    def _folders(self) -> list[Path]:
        return [each for each in self._spool.glob("[0-9]*") if each.is_dir()] if self._spool else []

    def _settled(self, state: Hashable, place: Series | Path) -> Scan | None:
        try:
            scan = self._known[state]
        except KeyError:
            self._known[state] = scan = self._described(place)
        is_recent = time.monotonic() - self._first_seen.setdefault(state, time.monotonic()) < self._site.settle_s
        return replace(scan, lacks=SETTLING) if scan and is_recent and not scan.lacks else scan

    def _described(self, place: Series | Path) -> Scan | None:
        """None for one that is damaged, in whatever way: it must not hide the case's others."""
        try:
            levels = levels_of(place.headers() if isinstance(place, Series) else _headers(place))
            own = place if isinstance(place, Series) else Path(str(levels[0].filename))
            return _scan(levels, own, self._site.accept_resampled)
        except (Outage, AccessDenied):
            raise
        except Exception:
            return None


def _state(series: Series) -> Series:
    return series if series.instances else replace(series, instances=len(series.headers()))


def _headers(folder: Path) -> list[Dataset]:
    return [pydicom.dcmread(path, stop_before_pixels=True) for path in folder.glob("[0-9]*.dcm")]


def _scan(levels: Sequence[Dataset], place: Series | Path, accept_resampled: bool) -> Scan:
    def text(name: str, dataset: Dataset = levels[0]) -> str:
        return str(dataset.get(name) or "").strip()

    issuer = (levels[0].get("IssuerOfTheContainerIdentifierSequence") or [Dataset()])[0]
    return Scan(
        uid=text("SeriesInstanceUID"),
        study_uid=text("StudyInstanceUID"),
        slide=text("ContainerIdentifier"),
        slide_issuer=text("LocalNamespaceEntityID", issuer) or text("UniversalEntityID", issuer),
        patient=text("PatientID"),
        patient_issuer=text("IssuerOfPatientID"),
        birth_date=text("PatientBirthDate"),
        accession=text("AccessionNumber"),
        stains=tuple(dict.fromkeys(_stains(levels[0]))),
        scanned_at=(text("AcquisitionDateTime") or text("ContentDate") + text("ContentTime"))[:14],
        lacks=_lacks(levels, accept_resampled),
        place=place,
    )


def _stains(level: Dataset) -> Iterator[str]:
    for specimen in level.get("SpecimenDescriptionSequence") or ():
        for step in specimen.get("SpecimenPreparationSequence") or ():
            for item in step.get("SpecimenPreparationStepContentItemSequence") or ():
                if any(name.get("CodeValue") in _USING_SUBSTANCE for name in item.get("ConceptNameCodeSequence") or ()):
                    yield from (str(code.get("CodeMeaning")) for code in item.get("ConceptCodeSequence") or ())
                    yield from filter(None, [item.get("TextValue")])


def _lacks(levels: Sequence[Dataset], accept_resampled: bool) -> str:
    if "RESAMPLED" in (levels[0].get("ImageType") or ()) and not accept_resampled:
        return "its largest level has not come"
    frames, parts = Counter[str](), Counter[str]()
    for level in levels:
        frames[whole := level.get("ConcatenationUID") or level.SOPInstanceUID] += int(level.get("NumberOfFrames") or 1)
        parts[whole] += 1
    for level in levels:
        whole = level.get("ConcatenationUID") or level.SOPInstanceUID
        tiles = -(-level.TotalPixelMatrixColumns // level.Columns) * -(-level.TotalPixelMatrixRows // level.Rows)
        is_short = level.get("DimensionOrganizationType") == "TILED_FULL" and frames[whole] < tiles
        if is_short or parts[whole] < (level.get("InConcatenationTotalNumber") or 0):
            return "a part of one of its levels has not come"
    return ""
