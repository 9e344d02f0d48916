"""Stopping advice in words."""

from collections.abc import Iterator

from histoloop.evaluation import Advice
from histoloop.reports.evaluation import figure
from histoloop.reports.rendering import Section, counted

_VERDICTS = {"continue": "Go on labelling", "validate": "Read more of the validation queue", "stop": "You may stop"}


def sections(advice: Advice) -> Iterator[Section]:
    paragraphs = list(advice.reasons)
    if advice.gain is not None and advice.gain_low is not None and advice.gain_high is not None:
        paragraphs.append(
            f"Another 100 labels should add {100 * advice.gain:.1f} points of balanced accuracy "
            f"({100 * advice.gain_low:.1f} to {100 * advice.gain_high:.1f})."
        )
    if advice.minutes is not None:
        paragraphs.append(f"At the pace so far, 100 labels take {counted(max(1, round(advice.minutes)), 'minute')}.")
    yield Section(_VERDICTS[advice.verdict], 1, paragraphs)
    if rows := [[f"{point.labels:,}", figure(point)] for point in advice.curve]:
        yield Section("Validation curve", 2, [], [["labels", "balanced accuracy"], *rows])
