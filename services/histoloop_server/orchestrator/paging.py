"""Page tokens. Each is a position, in decimal."""

from histoloop.errors import InvalidInput

PAGE = 10_000
LARGE_PAGE = 100_000


def position_of(page_token: str) -> int:
    if page_token and not (page_token.isdecimal() and len(page_token) < 18):
        raise InvalidInput(f"{page_token[:100]!r} is not a page token. Use the one that the last page gave.")
    return int(page_token or 0)


def next_token(position: int, total: int) -> str:
    return str(position) if position < total else ""
