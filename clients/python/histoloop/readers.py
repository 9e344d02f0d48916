"""A project's readers: their invitations, their share of checks, and how far they agree."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

from histoloop.access import Access
from histoloop.insight import read_report
from histoloop.patch import Patch, answers_of
from histoloop.transport import messages
from histoloop.transport.connection import Connection, new_id
from histoloop.v1 import orchestrator_pb2 as pb
from histoloop.v1 import reading_pb2 as reading

if TYPE_CHECKING:
    import pyarrow as pa


@dataclass(frozen=True)
class ReadShares:
    """Of each reader's blind reads: patches that one other reader has answered, and the reader's own again."""

    second: float
    repeat: float


@dataclass(frozen=True)
class Readers:
    """`Project.readers`."""

    _connection: Connection
    _project: str
    _annotator: str

    def invite(self, name: str, *, owner: bool = False) -> str:
        """A token that opens the labelling page as this reader for 90 days: add "#token=" and it to the address.

        An owner may also add classes, see all readers' answers, adjudicate, export and invite.
        """
        return Access(self._connection, self._project).create_token(name, "admin" if owner else "annotator")

    def revoke(self, name: str) -> None:
        """End all of a reader's tokens. The answers stay."""
        Access(self._connection, self._project).revoke(name)

    def table(self) -> "pa.Table":
        """All who are invited or have answered: `name`, `invited`, `answers`, `second_reads` and `repeats`."""
        return read_report(self._connection, self._project, reading.REPORT_READERS)

    def shares(self, *, second: float | None = None, repeat: float | None = None) -> ReadShares:
        """The shares of second reads and of repeats in `Project.next_reads`, after setting any that are given."""
        with messages.arguments_of("shares"):
            request = reading.SetReadSharesRequest(
                request_id=new_id(), project=self._project, second=second, repeat=repeat
            )
        reply = self._connection.call(lambda api: api.SetReadShares, request)
        return ReadShares(reply.second, reply.repeat)

    def agreement(self) -> "pa.Table":
        """`reader`, `other`, `patches`, `agreement` and Cohen's `kappa`. For repeats, the two names are the same."""
        return read_report(self._connection, self._project, reading.REPORT_AGREEMENT)

    def disputes(self) -> "pa.Table":
        """Every answer about each patch on which readers disagree: `id`, `annotator` and `label`."""
        return read_report(self._connection, self._project, reading.REPORT_DISPUTES)

    def adjudicate(self, answers: Mapping[str, str] | Mapping[Patch, str], *, receipt: str = "") -> None:
        """As `Project.label`, but these answers overrule all earlier ones about their patches."""
        submit(self._connection, self._project, self._annotator, answers, receipt, adjudicates=True)


def submit(
    connection: Connection,
    project: str,
    annotator: str,
    answers: Mapping[str, str] | Mapping[Patch, str],
    receipt: str,
    *,
    suggestion_shown: bool = False,
    adjudicates: bool = False,
) -> None:
    with messages.arguments_of("adjudicate" if adjudicates else "label"):
        request = pb.SubmitLabelsRequest(
            request_id=new_id(),
            project=project,
            answers=answers_of(answers),
            annotator=annotator,
            suggestion_shown=suggestion_shown,
            receipt=receipt,
            adjudicates=adjudicates,
        )
    connection.call(lambda api: api.SubmitLabels, request)
