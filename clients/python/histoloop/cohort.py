"""A project's data: its images, what the laboratory knows about them, and labels going in and out."""

import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from histoloop.errors import InputWarning
from histoloop.exchange.extra import needing_files_extra
from histoloop.job import AddJob
from histoloop.pictures import Pictures
from histoloop.records import ImageInfo, ImportRecord, ManifestReport
from histoloop.transport import messages
from histoloop.transport.connection import Connection, new_id
from histoloop.transport.messages import PathLike, Paths
from histoloop.transport.mirroring import mirrored
from histoloop.transport.uploading import send_sources
from histoloop.v1 import orchestrator_pb2 as pb

if TYPE_CHECKING:
    import pyarrow as pa

    from histoloop.exchange.class_mapping import ClassMap
    from histoloop.exchange.import_report import ImportReport


class Cohort:
    def __init__(self, connection: Connection, name: str, annotator: str) -> None:
        self._connection = connection
        self._annotator = annotator
        self.name = name
        self.pictures = Pictures(connection, name)

    @property
    def classes(self) -> list[str]:
        reply = self._connection.call(lambda api: api.GetProject, pb.GetProjectRequest(project=self.name))
        return [item.name for item in reply.project.classes]

    def add(
        self,
        paths: Paths,
        *,
        mpp: float | None = None,
        manifest: PathLike | None = None,
        region: PathLike | None = None,
    ) -> AddJob:
        """Start adding slides, images or folders of them to the pool. Labelling need not wait for the end.

        For a server's URL, the files are uploaded first; s3:// and file:// URIs are read where they are. A series
        from `DicomWeb` is fetched, and the workspace keeps a copy.

        Args:
            mpp: Micrometres per level-0 pixel. It overrides the scale of a file that is named in `paths`;
                within a folder it applies only to the files that state none.
            manifest: As for `set_manifest`. Rows and slides that are left unmatched are warned of by `wait`.
            region: For one slide, a mask or a file of outlines. Every patch in it is used, and no other,
                whatever tissue detection and quality control would say.
        """
        with messages.arguments_of("add"), needing_files_extra():
            from histoloop.exchange.region import read_region

            sources = messages.sources(paths, mpp, None if region is None else read_region(Path(region)))
        if manifest is not None:
            self._store_manifest(manifest)
        request = pb.AddImagesRequest(
            request_id=new_id(), project=self.name, sources=send_sources(self._connection, self.name, sources)
        )
        job = self._connection.call(lambda api: api.AddImages, request).job
        return AddJob(self._connection, job, None if manifest is None else self._checked_manifest)

    def retire(self, paths: Paths) -> None:
        """Take files or folders out of the pool, apart from their labelled patches. `add` brings them back."""
        with messages.arguments_of("retire"):
            given = [each.source.path for each in messages.sources(paths, None)]
        request = pb.RetireImagesRequest(request_id=new_id(), project=self.name, paths=given)
        self._connection.call(lambda api: api.RetireImages, request)

    def set_manifest(self, path: PathLike) -> ManifestReport:
        """Read a CSV or Excel table with a row per slide: `slide`, `patient`, `site`, `mpp`, `label`, `region`, others.

        Its rows replace earlier ones for the same slides, and also apply to slides that are added later.
        """
        self._store_manifest(path)
        return self._checked_manifest()

    def images(self) -> list[ImageInfo]:
        """The pool's images, by source, each with its row of the manifest."""
        pages = self._connection.pages(lambda api: api.ListImages, pb.ListImagesRequest(project=self.name))
        return [messages.image_info(image) for page in pages for image in page.images]

    def patches(self, image: ImageInfo | None = None) -> "pa.Table":
        """The whole pool, or one image's part of it, labelled or not.

        It has `source`, `x`, `y`, `size`; the scores `pen`, `blur`, `fold` and `glass`, flagged above 0.5; `held`,
        for those that quality control holds back; and `id`.
        """
        request = pb.ListPatchesRequest(project=self.name, image_id=image.id if image else "")
        pages = self._connection.pages(lambda api: api.ListPatches, request)
        return messages.joined(messages.table(page.parquet) for page in pages)

    def quality(self) -> "pa.Table":
        """A row per image: `source`, `patches`, how many are flagged `pen`, `blur`, `fold` and `glass`, and `held`."""
        from histoloop.exchange.quality_report import summary

        return summary(self.patches())

    def save_quality_maps(self, folder: PathLike) -> list[Path]:
        """Draw each slide's patches, coloured by what they were flagged as, and return the pictures' paths."""
        with needing_files_extra():
            from histoloop.exchange.quality_report import save_overlays

            return save_overlays(self, Path(folder))

    def labels(self, *, consensus: bool = False, own: bool = False) -> "pa.Table":
        """Each annotator's current answers, oldest first: `source`, `x`, `y`, `size`, `label`, `annotator`, `id`.

        With `consensus`, one row for each patch on which no annotators disagree. With `own`, only your answers,
        which is all that anyone but an admin may see.
        """
        request = pb.ListLabelsRequest(project=self.name, consensus=consensus, annotator=self._annotator if own else "")
        pages = self._connection.pages(lambda api: api.ListLabels, request)
        return messages.label_table([label for page in pages for label in page.labels])

    def import_labels(
        self,
        path: PathLike,
        *,
        slide: PathLike | None = None,
        mapping: "ClassMap | None" = None,
        site_mapping: "Mapping[str, ClassMap] | None" = None,
        normal_class: str | None = None,
        dry_run: bool = False,
    ) -> "ImportReport":
        """Label the pool's patches from annotations, a mask, a table, class folders, or a folder of such files.

        Args:
            slide: The slide that one file belongs to, if their names do not match.
            mapping: From the files' class names, or a mask's values, to ours; None leaves one out. "" stands for
                outlines with no class, and "*" for every name that nothing else matches.
            site_mapping: A mapping for each site of the manifest, which goes before `mapping`.
            normal_class: For masks, use FocAL's rule: a patch takes its commonest other class if those cover 5% of
                it, and otherwise this one.
            dry_run: Record nothing. The report still has the counts, and can draw overlays.
        """
        with messages.arguments_of("import_labels"):
            file, name = Path(path), None if slide is None else str(slide)
        with needing_files_extra():
            from histoloop.exchange.label_import import LabelImport

            found = LabelImport(self, self._annotator, mapping or {}, site_mapping or {}, dry_run, normal_class)
            found.read(file, name)
        return found.conclude(file, self._record_import)

    def imports(self) -> list[ImportRecord]:
        reply = self._connection.call(lambda api: api.ListImports, pb.ListImportsRequest(project=self.name))
        return [mirrored(ImportRecord, each) for each in reply.imports]

    def undo_import(self, import_id: str) -> None:
        """Take back every label of an import. Answers given before it or since stand."""
        with messages.arguments_of("undo_import"):
            request = pb.UndoImportRequest(request_id=new_id(), project=self.name, import_id=import_id)
        self._connection.call(lambda api: api.UndoImport, request)

    def export_labels(self, path: PathLike, format: str | None = None, *, consensus: bool = False) -> list[Path]:
        """Write `labels()`, and return what was written. `format` is as in `TableJob.export`."""
        with needing_files_extra():
            from histoloop.exchange.exports import export
            from histoloop.exchange.results import Results

            table, images = self.labels(consensus=consensus), self.images()
            return export(
                Results(lambda: [table], images, self.pictures, by_annotator=not consensus), Path(path), format
            )

    def _record_import(self, name: str, answers: Mapping[tuple[str, str], str]) -> str:
        given = [pb.Answer(patch_id=patch, annotator=who, answer=answer) for (patch, who), answer in answers.items()]
        request = pb.SubmitLabelsRequest(request_id=new_id()[:16], project=self.name, answers=given, import_name=name)
        self._connection.call(lambda api: api.SubmitLabels, request)
        return request.request_id

    def _store_manifest(self, path: PathLike) -> None:
        with needing_files_extra():
            from histoloop.exchange.manifest import read_manifest

            request = pb.SetManifestRequest(request_id=new_id(), project=self.name, rows=read_manifest(Path(path)))
        self._connection.call(lambda api: api.SetManifest, request)

    def _checked_manifest(self) -> ManifestReport:
        from histoloop.exchange.manifest import differences

        reply = self._connection.call(lambda api: api.CheckManifest, pb.CheckManifestRequest(project=self.name))
        report = mirrored(ManifestReport, reply)
        if text := differences(report):
            warnings.warn(text, InputWarning, stacklevel=3)
        return report
