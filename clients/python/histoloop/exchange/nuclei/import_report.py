"""What an import of nuclei did, or in a dry run would do."""

from dataclasses import dataclass


@dataclass(frozen=True)
class NucleiImport:
    """Attributes:
    id: For `Project.undo_import`; None after a dry run.
    complete: With `drafts`, how many fields were saved so.
    counts: The nuclei of each class.
    unmapped: The names that are no class, with how often each occurs. Only a dry run goes on with any.
    skipped: What was left out, by the reason.
    notes: What else is worth knowing of the fields, with how many.
    problems: The files and images that were left out, each with its cause.
    """

    id: str | None
    complete: int
    drafts: int
    counts: dict[str, int]
    unmapped: dict[str, int]
    skipped: dict[str, int]
    notes: dict[str, int]
    problems: list[str]

    def __str__(self) -> str:
        lines = [
            f"{f'Import {self.id}' if self.id else 'Dry run'}: {sum(self.counts.values()):,} nuclei in "
            f"{self.complete + self.drafts:,} fields ({self.complete:,} complete, {self.drafts:,} drafts)"
        ]
        lines += [f"  {count:>7,}  {label}" for label, count in self.counts.items()]
        lines += [f"{count:,} {what}" for what, count in (self.skipped | self.notes).items()]
        lines += [f"Not a class: {name!r} ({count:,} times)" for name, count in self.unmapped.items()]
        return "\n".join([*lines, *self.problems])
