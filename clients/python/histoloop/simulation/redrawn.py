"""What a run's generative networks make: some picks beside their reconstructions, and a sample of each class."""

from dataclasses import dataclass

from histoloop.project import Project

_SHOWN = 12


@dataclass(frozen=True)
class Redrawn:
    """Rows of PNG files, each with a caption, by the row's heading."""

    name: str
    rows: dict[str, list[tuple[bytes, str]]]


def redrawn(name: str, project: Project) -> Redrawn | None:
    """None if the run trained no such network."""
    has_gan = bool({"reconstruct", "sample"} & set(project.augment))
    has_autoencoder = project.strategy_options.get("autoencoder", False)
    classes = project.classes
    picks = [row for row in project.labels().to_pylist() if row["label"] in classes]
    if not (picks and (has_gan or has_autoencoder)):
        return None
    ids, answers = ([row[column] for row in picks[-_SHOWN:]] for column in ("id", "label"))
    rows = {"The last picks": list(zip(project.pictures.patches(ids), answers, strict=True))}
    if has_gan:
        rows["Generated: the CVAE-GAN's reconstructions"] = [(each.png, "") for each in project.reconstruct(ids)]
        seen = sorted({row["label"] for row in picks})[:_SHOWN]
        rows["Generated: its samples"] = [
            (project.generate(label, 1, seed=i)[0].png, label) for i, label in enumerate(seen)
        ]
    if has_autoencoder:
        made = project.reconstruct(ids, network="autoencoder")
        rows["Generated: the autoencoder's reconstructions"] = [(each.png, "") for each in made]
    return Redrawn(name, rows)
