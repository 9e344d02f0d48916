"""What a project, a class or an annotator may be called."""

import unicodedata

from histoloop.errors import InvalidInput

_LONGEST = 200


def checked_name(what: str, name: str) -> str:
    has_controls = any(unicodedata.category(character) in ("Cc", "Cs") for character in name)
    if not name or name != name.strip() or len(name) > _LONGEST or has_controls:
        raise InvalidInput(
            f"{what} cannot be {name[:_LONGEST]!r}. Give 1 to {_LONGEST} characters on one line, with no space at "
            "either end."
        )
    return name


def folded_patient(patient: str) -> str:
    """The same however a spreadsheet has spelt it."""
    folded = " ".join(unicodedata.normalize("NFKC", patient).casefold().split())
    return folded.lstrip("0") if folded.isdecimal() else folded
