"""The answers that are not classes."""

from typing import Final

ARTIFACT: Final = "ARTIFACT"
"""Not usable tissue: pen, blur, a fold, dirt. The loop learns to offer fewer like it."""

UNSURE: Final = "UNSURE"
"""The annotator cannot tell. The patch trains nothing and is not offered again."""
