"""Show a workspace's projects and its latest jobs."""

import argparse
from dataclasses import asdict

from histoloop.cli import options

_JOBS_SHOWN = 10


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--project", metavar="NAME", help="default: all")


def run(arguments: argparse.Namespace) -> options.Report:
    from histoloop.cli.opening import open_workspace

    with open_workspace(arguments) as client:
        projects = [client.project(arguments.project)] if arguments.project else client.projects()
        statuses = [(project, project.status()) for project in projects]
        efforts = {each.name: each.cells.effort()["state"].to_pylist() for each in projects if each.is_about_cells}
        jobs = client.jobs(arguments.project or "")
    lines, described = [], []
    for project, status in statuses:
        if project.is_about_cells:
            states = {state: efforts[project.name].count(state) for state in ("complete", "draft", "skipped")}
            lines += [f"Project {project.name}: {status.images:,} images, {status.patches:,} fields of nuclei"]
            lines += [f"  {count:>7,}  {state}" for state, count in states.items()]
            described.append({"name": project.name, "images": status.images, "fields": status.patches, **states})
            continue
        lines += [
            f"Project {project.name}: {status.images:,} images, {status.patches:,} patches, "
            f"{status.answered:,} answered",
            f"  {project.strategy}, {project.learner}; {project.encoder.name}; "
            f"{project.patch_size} px at {project.mpp:g} µm/px",
            *(f"  {count:>7,}  {answer}" for answer, count in status.counts.items()),
            *([f"  {status.disputed:>7,}  disputed"] if status.disputed else []),
            *(
                f"  held out for {split}: {own.cases:,} cases, {own.patches:,} patches, {own.answered:,} answered"
                for split, own in status.held_out.items()
            ),
        ]
        settings = {
            name: getattr(project, name) for name in ("name", "strategy", "learner", "patch_size", "mpp", "seed")
        }
        described.append(settings | {"encoder": asdict(project.encoder)} | asdict(status))
    lines += [
        f"Job {job.id}: {job.kind}, {job.state}, {job.progress:.0%}"
        + (f" of {job.files:,} files, {job.files_failed:,} failed" if job.files else "")
        for job in jobs[:_JOBS_SHOWN]
    ]
    return options.Report("\n".join(lines) or "No projects yet.", {"projects": described, "jobs": [*map(asdict, jobs)]})
