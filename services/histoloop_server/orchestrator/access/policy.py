"""The role that each call needs, and how it is audited. A call that is not listed here is refused."""

from typing import Any, Literal, NamedTuple

from histoloop.records import Role
from histoloop.v1 import reading_pb2 as reading

Action = Literal["", "view", "label", "export", "change", "delete"]


class Rule(NamedTuple):
    """The role is needed in the project that the request names; if it names none, in all projects.

    With no role, any known caller may call, and is told only of that caller's own projects. With no action, only a
    refusal is audited.
    """

    role: Role | None
    action: Action


_CALLS: dict[Rule, str] = {
    Rule(None, ""): "Attach Detach ListStrategies ListProjects ListJobs IdentifyReader ServerReflectionInfo",
    Rule("viewer", ""): "GetProject GetProjectStatus GetJob MeasureImages ListModels ListCellModels",
    Rule("viewer", "view"): (
        "ListImages ListPatches ReadPatches ReadRegion ReadOverview FindSimilar FindOutliers ListFields"
    ),
    Rule("annotator", ""): "NextBatch NextReads NextFields",
    Rule("annotator", "label"): "SubmitLabels UndoLabels TakeBack SaveFields",
    Rule("viewer", "export"): "ListLabels",
    Rule("admin", ""): (
        "DescribeWorkers DescribeEncoder ListImports ListGrants Upload Advise ReadLedger WriteLedger "
        "ComparePatientModels"
    ),
    Rule("admin", "view"): (
        "CheckManifest ListJobInputs ReadReport EvaluateModel ReconstructPatches GeneratePatches ListAuditEvents "
        "DetectInFields"
    ),
    Rule("admin", "export"): "ReadJobResult ReadModelFile",
    Rule("admin", "change"): (
        "CreateProject AddClass RenameClass OrderClasses SetManifest AddImages Predict Embed Train CancelJob ResumeJob "
        "SetReadShares HoldOut ReleaseCases FreezeModel ImportModel CreateGrant RevokeGrants DetectNuclei "
        "GradeClasses FreezeCellModel"
    ),
    Rule("admin", "delete"): "DeleteProject RetireImages UndoImport DeleteModel DeleteCellModel DeleteJob ErasePatient",
}
RULES = {method: rule for rule, methods in _CALLS.items() for method in methods.split()}
# The others tell of other readers' answers, or of patients.
_OPEN_REPORTS = (
    reading.REPORT_EXAMPLES,
    reading.REPORT_LEARNING_CURVE,
    reading.REPORT_SCORES,
    reading.REPORT_IMAGE_RANKING,
    reading.REPORT_EMBEDDING_MAP,
)


def rule_of(method: str, request: Any, caller_name: str) -> Rule:
    rule = RULES[method]
    if method == "ListJobs" and request.project:
        return rule._replace(role="viewer")
    if method == "ReadReport":
        is_own = (request.report, request.annotator) == (reading.REPORT_REVIEW, caller_name)
        return rule._replace(role="viewer") if is_own or request.report in _OPEN_REPORTS else rule
    if method == "ListLabels" and request.annotator == caller_name and not request.consensus:
        return rule._replace(action="view")
    if method == "ListLabels":
        return rule._replace(role="admin")
    if method == "ListFields" and request.with_nuclei:
        return Rule("admin", "export")
    if method == "ListFields" and request.patch_ids:
        return rule._replace(role="annotator")
    if rule.role == "annotator":
        names = {request.annotator, *(each.annotator or request.annotator for each in getattr(request, "answers", ()))}
        if names != {caller_name} or getattr(request, "adjudicates", False) or getattr(request, "import_name", ""):
            return rule._replace(role="admin")
    return rule
