"""A model card in words and tables."""

from collections.abc import Iterator, Mapping

from histoloop.model_card import DISCLAIMER, ModelCard
from histoloop.reports import evaluation
from histoloop.reports.rendering import Section, counted


def sections(card: ModelCard) -> Iterator[Section]:
    data = card.data
    origin = (
        f"Frozen on {card.frozen_at[:10]} from project {card.origin}, by histoloop {card.version}. Its id is {card.id}."
    )
    flag = "It learnt from a patient who has been erased, and should be replaced." if card.is_flagged else ""
    yield Section(f"Model card: {card.name}", 1, [DISCLAIMER, *filter(None, [flag, card.description]), origin])
    yield Section("What it does", 2, list(_workings(card)))
    amounts = (
        f"{counted(data.cases, 'case')}, with {counted(data.images, 'image')} and "
        f"{counted(data.patches, 'patch', 'patches')}. The strategy {card.strategy} proposed which to label, so the "
        "labels' shares are not the tissue's."
    )
    answers = [*card.classes, *(name for name in data.labels if name not in card.classes)]
    yield Section("Training data", 2, [amounts], _counts("answer", "patches", {n: data.labels[n] for n in answers}))
    for name, cases in {"site": data.sites, "scanner": data.scanners}.items():
        if cases:
            yield Section(f"By {name}", 3, [], _counts(name, "cases", cases))
    shown = f"{counted(data.suggested, 'answer')} had the model's suggestion in view."
    yield Section("Readers", 2, [shown], _counts("reader", "answers", data.readers))
    if rows := [
        [
            f"{each.reader}, on repeats" if each.reader == each.other else f"{each.reader} and {each.other}",
            f"{each.patches:,}",
            f"{each.agreement:.0%}",
            "none" if each.kappa is None else f"{each.kappa:.2f}",
        ]
        for each in data.agreement
    ]:
        yield Section("Agreement", 3, [], [["readers", "patches", "agree", "kappa"], *rows])
    yield Section("Limits", 2, list(_limits(card)))
    for each in sorted(card.evaluations, key=lambda each: ["test", "validation", "cross-validation"].index(each.split)):
        yield from evaluation.sections(each, 2)


def _workings(card: ModelCard) -> Iterator[str]:
    encoder = card.encoder
    yield (
        f"It reads brightfield patches of {card.patch_size} pixels at {card.mpp:g} µm per pixel, or whole tiles, and "
        f"gives the probability of each class, with its uncertainty. The classes are: {', '.join(card.classes)}."
        + (f" Their order is: {' < '.join(card.order)}." if card.order else "")
    )
    licence = f"The encoder's licence is {encoder.licence}, as its publisher states it."
    yield (
        (
            f"The network {card.network} was trained on the pixels. Unusual tissue is found"
            if card.network
            else "A Bayesian head was fitted"
        )
        + f" with the frozen encoder {encoder.name} ({encoder.precision}, {encoder.input_px} pixels, id {encoder.id}). "
        + (licence if encoder.licence else "The encoder states no licence.")
        + (" The network's own starting weights may have another." if card.network else "")
        + (f" The labelled patches were augmented by: {', '.join(card.augment)}." if card.augment else "")
    )
    yield (
        f"Tissue is left uncalled where no class reaches {card.least_confidence:.0%}, or where it is unlike the "
        "training cases."
    )
    if card.slide_labels:
        yield f"From a slide's areas it predicts one of the labels: {', '.join(card.slide_labels)}."


def _limits(card: ModelCard) -> Iterator[str]:
    data = card.data
    if not any(each.split == "test" for each in card.evaluations):
        yield "It has not been evaluated on a test set, so its accuracy on new patients is not established."
    yield (
        "Any figures hold for tissue, stains, scanners and sites like those that were evaluated, and measure agreement "
        "with the readers. Validate it on your own cases before relying on it."
    )
    yield "It knows only its classes, and may give any other tissue one of them with confidence."
    if unseen := [name for name in card.classes if not data.labels[name]]:
        yield f"It never predicts these classes, which had no label: {', '.join(unseen)}."
    if len(data.sites) < 2:
        yield "Its training cases are from one site." if data.sites else "Its training cases' sites are not recorded."
    if not any(each.reader != each.other for each in data.agreement):
        yield "No training patch was read by two readers, so how far readers agree is not known."
    yield from card.notes


def _counts(name: str, unit: str, counts: Mapping[str, int]) -> list[list[str]]:
    return [[name, unit], *([key, f"{count:,}"] for key, count in counts.items())]
