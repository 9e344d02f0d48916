"""A project's held-out cases, and what their blind samples say of the draft model."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from histoloop.errors import InputWarning, InvalidInput
from histoloop.evaluation import Advice, Evaluation
from histoloop.insight import read_report
from histoloop.job import once_trained
from histoloop.transport import messages
from histoloop.transport.connection import Connection, new_id
from histoloop.transport.mirroring import mirrored
from histoloop.v1 import reading_pb2 as reading
from histoloop.v1 import study_pb2 as pb

if TYPE_CHECKING:
    import pyarrow as pa

CaseChoice = float | Mapping[str, str | Iterable[str]]


@dataclass(frozen=True)
class Study:
    """`Project.study`."""

    _connection: Connection
    _project: str

    def hold_out(
        self,
        test: CaseChoice = 0.2,
        validation: CaseChoice = 0.1,
        *,
        stratify: Sequence[str] | None = None,
        slides_are_cases: bool = False,
    ) -> "pa.Table":
        """Set patients aside, so that no fit sees them, and return `cases()`. It is best done before labelling.

        Calling it again holds out only as many more as the choices need, from new patients if there are any.

        Args:
            test: A share of the cases, or those with some values in the manifest, such as {"site": "north"}.
            stratify: Columns of the manifest that each set should have in their usual shares. The default is `label`
                and `site`.
            slides_are_cases: Take an image that has no patient for a case of its own.
        """
        with messages.arguments_of("hold_out"):
            request = pb.HoldOutRequest(
                request_id=new_id(),
                project=self._project,
                test=_choice(test),
                validation=_choice(validation),
                stratify=_columns(stratify),
                slides_are_cases=slides_are_cases,
            )
        if count := self._connection.call(lambda api: api.HoldOut, request).labels_set_aside:
            warnings.warn(
                f"{count:,} answered patches belong to the cases that are now held out. Their answers are kept, and "
                "no longer train.",
                InputWarning,
                stacklevel=2,
            )
        return self.cases()

    def release(self) -> None:
        """Give every held-out case, with its answers, back to training."""
        request = pb.ReleaseCasesRequest(request_id=new_id(), project=self._project)
        self._connection.call(lambda api: api.ReleaseCases, request)

    def cases(self) -> "pa.Table":
        """The pool's cases: `case`, `split`, `images`, `patches`, `site`, `scanner` and `label`."""
        return read_report(self._connection, self._project, reading.REPORT_CASES)

    def sample(self, split: str) -> "pa.Table":
        """The patches of the "validation" or "test" set that have been drawn, in that order.

        It has `source`, `x`, `y`, `size`, `case`, each one's `probability` of being drawn, its `label` and `id`.
        """
        return read_report(self._connection, self._project, reading.REPORT_SAMPLE, split=split)

    def evaluate(self, *, by: Sequence[str] | None = None) -> Evaluation:
        """The draft, on the validation sample. Only a frozen model may be tested: see `Model.evaluate`.

        Args:
            by: Also for each value of these columns of the manifest. The default is `site` and `scanner`.
        """
        return evaluate(self._connection, self._project, "", "validation", by)

    def advice(self, *, worth: float = 0.01) -> Advice:
        """Whether to go on labelling, if 100 labels are worth a gain of `worth` in balanced accuracy."""
        with messages.arguments_of("advice"):
            request = pb.AdviseRequest(project=self._project, worth=worth)
        return mirrored(Advice, once_trained(self._connection, lambda api: api.Advise, request).advice)


def evaluate(connection: Connection, project: str, model: str, split: str, by: Sequence[str] | None) -> Evaluation:
    with messages.arguments_of("evaluate"):
        request = pb.EvaluateModelRequest(project=project, model=model, split=split, by=_columns(by))
    return mirrored(Evaluation, once_trained(connection, lambda api: api.EvaluateModel, request).evaluation)


def _choice(choice: CaseChoice) -> pb.CaseChoice:
    if not isinstance(choice, Mapping):
        return pb.CaseChoice(share=choice)
    if len(choice) != 1:
        raise InvalidInput(
            f"{dict(choice)} chooses no cases. Give one column and its values, such as {{'site': 'north'}}."
        )
    ((column, values),) = choice.items()
    return pb.CaseChoice(column=column, values=map(str, [values] if isinstance(values, str | int) else values))


def _columns(names: Sequence[str] | None) -> pb.Columns | None:
    return None if names is None else pb.Columns(names=[names] if isinstance(names, str) else names)
