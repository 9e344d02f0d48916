"""The routes that say where a project stands."""

from dataclasses import asdict

from fastapi import APIRouter

from histoloop.answers import ARTIFACT, UNSURE
from histoloop.records import JobStatus
from histoloop_server.gateway.access import AnyReader
from histoloop_server.gateway.places import Json

router = APIRouter()
_JOBS_SHOWN = 8
_FAILURES_SHOWN = 20


@router.get("/session")
def session(reader: AnyReader) -> Json:
    project, jobs = reader.project, reader.client.jobs(reader.project.name)
    colours = {name: colour for name, colour in project.pictures.colours().items() if name not in (ARTIFACT, UNSURE)}
    return {
        "project": project.name,
        "reader": reader.name,
        "isOwner": reader.is_owner,
        "isViewer": reader.role == "viewer",
        "projects": reader.projects,
        "key": reader.key,
        "classes": [{"name": name, "colour": colour} for name, colour in colours.items()],
        "status": asdict(project.status()),
        "running": [job.kind for job in jobs if job.state == "running"],
        "cells": _teaching(jobs, reader.is_owner) if project.is_about_cells else None,
    }


def _teaching(jobs: list[JobStatus], is_owner: bool) -> Json:
    """`stamp` changes whenever the draft detector may have. A job that looks for nuclei may train it first."""
    trainings = [job for job in jobs if job.kind == "train"]
    last = next((job for job in trainings if job.state == "running"), trainings[0] if trainings else None)
    done = [job.id for job in jobs if job.kind in ("train", "detect") and job.state == "succeeded"]
    return {
        "stamp": f"{len(done)} {done[0]}" if done else "",
        "training": last and {"state": last.state, "progress": last.progress, "error": last.error if is_owner else ""},
    }


@router.get("/jobs")
def jobs(reader: AnyReader) -> list[Json]:
    found = []
    for job in reader.client.jobs(reader.project.name)[:_JOBS_SHOWN]:
        failures = (
            reader.client.job(job.id).failures()[:_FAILURES_SHOWN] if job.files_failed and reader.is_owner else []
        )
        # Causes name files.
        found.append(
            asdict(job)
            | {
                "error": job.error if reader.is_owner else "",
                "warning": job.warning if reader.is_owner else "",
                "failures": [f"{each.source}: {each.message}" for each in failures],
            }
        )
    return found


@router.get("/curve")
def curve(reader: AnyReader) -> list[Json]:
    return list(reader.project.insight.learning_curve().to_pylist())
