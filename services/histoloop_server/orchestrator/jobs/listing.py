"""From the paths that a user gave to the files that a job reads."""

import json
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, replace

from histoloop.errors import InvalidInput
from histoloop.listing import Found, Tree
from histoloop.v1 import resources_pb2 as pb
from histoloop_server.orchestrator import messages, roots, uploads
from histoloop_server.orchestrator.access.caller import current
from histoloop_server.orchestrator.cut import checked_mpp
from histoloop_server.orchestrator.images import Image
from histoloop_server.orchestrator.jobs.records import Input, Source
from histoloop_server.orchestrator.manifest import Manifest
from histoloop_server.orchestrator.projects import Project
from histoloop_server.storage.members import BUCKET_SCHEME, checked_member, packed, unpacked
from histoloop_server.storage.store import ObjectStore, digest


def sources_of(store: ObjectStore, project: Project | None, given: Sequence[pb.Source]) -> list[Source]:
    """As a job keeps them. All that was uploaded is one, whose files an object lists."""
    project_id, sources, uploaded = project.id if project else "", [], list[Input]()
    allowed = None if current.get().owns_machine else roots.roots_of(project.name if project else "")
    for each in given:
        region_key = messages.stored_region(store, project_id or "none", each.region)
        source = Source(each.given, roots.path_of(each.path), each.mpp and checked_mpp(each.mpp), region_key, allowed)
        if each.files:
            uploaded += _inputs(source, [_uploaded(project_id, file) for file in each.files])
            continue
        if allowed is not None:
            roots.check_under(each.path, allowed)
        sources.append(source)
    if uploaded:
        listing = [*map(asdict, uploaded)]
        store.write(
            key := f"projects/{project_id or 'none'}/listings/{digest(listing)}.json", json.dumps(listing).encode()
        )
        sources.insert(0, Source("", "", 0, "", listing_key=key))
    return sources


def listed(store: ObjectStore, source: Source) -> list[Input]:
    return [Input(**item) for item in json.loads(store.read(source.listing_key))] if source.listing_key else []


def list_inputs(
    store: ObjectStore, sources: Sequence[Source], manifest: Manifest, pooled: Sequence[Image]
) -> list[Input]:
    found = list(_expanded(store, sources))
    # A pooled file that has gone, or whose content has been uploaded again, may be one of these, moved.
    again = {kept for item in found for kept in unpacked(item.members).values()}
    kept = [
        file.path
        for file in (image.file for image in pooled)
        if (again.isdisjoint(unpacked(file.members).values()) if file.members else os.path.exists(file.path))  # noqa: PTH110
    ]
    ambiguous = manifest.ambiguities([*(item.path for item in found if item.path), *kept])
    return [replace(_with_row(item, manifest, ambiguous), position=position) for position, item in enumerate(found)]


def _with_row(item: Input, manifest: Manifest, ambiguous: Mapping[str, str]) -> Input:
    row = manifest.row_of(item.path)
    if row is None:
        return item
    if row.key in ambiguous:
        return item.failed(ambiguous[row.key])
    if row.mpp and not (item.given_mpp and item.overrides_mpp):
        item = replace(item, given_mpp=row.mpp, overrides_mpp=True, mpp_origin="manifest")
    return replace(item, row_key=row.key, region_key=item.region_key or row.region_key)


def _expanded(store: ObjectStore, sources: Sequence[Source]) -> Iterator[Input]:
    bucket = roots.BucketTree(store) if any(source.path.startswith(BUCKET_SCHEME) for source in sources) else None
    for source in sources:
        if source.listing_key:
            yield from listed(store, source)
        elif bucket and source.path.startswith(BUCKET_SCHEME):
            found = bucket.images(source.given, source.path)
            yield from _inputs(
                source, [(f, packed(bucket.kept(f.path)) if f.outcome == "pending" else "") for f in found]
            )
        else:
            for item in _inputs(source, [(each, "") for each in Tree().images(source.given, source.path)]):
                is_outside = item.path and source.roots is not None and not roots.is_under(item.path, source.roots)
                yield (
                    Input(0, item.source).failed("It is a link to outside the server's roots. Copy it there.")
                    if is_outside
                    else item
                )


def _uploaded(project_id: str, file: pb.FoundFile) -> tuple[Found, str]:
    if file.outcome not in ("duplicate", "failed") and not (file.outcome == "pending" and file.members):
        raise InvalidInput(f"{file.given} has not been uploaded. Use the client that came with the server.")
    found = Found(**{name: getattr(file, name) for name in Found.__dataclass_fields__})
    members = {checked_member(name): uploads.key_of(project_id, sha256) for name, sha256 in file.members.items()}
    return found, packed(members) if members else ""


def _inputs(source: Source, found: Sequence[tuple[Found, str]]) -> list[Input]:
    """Each comes with its members."""
    if source.region_key and (len(found) > 1 or found[0][0].given != source.given):
        return [Input(0, source.given).failed("A region belongs to one slide. For a folder, list them in a manifest.")]
    return [
        Input(
            0,
            f.given,
            f.outcome,
            f.message,
            f.path,
            f.size_bytes,
            source.mpp,
            f.is_named,
            region_key=source.region_key,
            members=members,
        )
        for f, members in found
    ]
