"""A slide's most suspicious cells as one picture, which any viewer can show."""

from collections.abc import Sequence

from PIL import Image, ImageDraw, ImageFont

from histoloop.cells.job import Suspect
from histoloop_server.hospital.records import Result

TITLE = "Most suspicious cells"
_COLUMNS = 6
_CELL_PX, _GAP_PX, _LINE_PX, _FONT_PX = 128, 8, 18, 13
_MOST_LETTERS = 200


def picture(result: Result, suspects: Sequence[Suspect]) -> Image.Image:
    """Worst first, across and then down."""
    heading = [
        f"{TITLE}, worst first, of slide {result.order.slide}",
        f"{'Final' if result.is_final else 'Preliminary'}. For research use only. Model: {result.model_name}",
    ]
    top, across, down = 2 * (_GAP_PX + _LINE_PX), _CELL_PX + _GAP_PX, _CELL_PX + 2 * _LINE_PX + _GAP_PX
    sheet = Image.new("RGB", (_GAP_PX + _COLUMNS * across, top + down * -(-len(suspects) // _COLUMNS)), "white")
    draw, font = ImageDraw.Draw(sheet), ImageFont.load_default(_FONT_PX)

    def write(lines: Sequence[str], x: int, y: int, width_px: int) -> None:
        for number, line in enumerate(lines):
            text = "".join(each if each.isprintable() else " " for each in line[:_MOST_LETTERS])
            while draw.textlength(text, font) > width_px:
                text = text[:-4] + "..."
            draw.text((x, y + number * _LINE_PX), text, "black", font)

    write(heading, _GAP_PX, _GAP_PX, sheet.width - 2 * _GAP_PX)
    for position, each in enumerate(suspects):
        x, y = _GAP_PX + position % _COLUMNS * across, top + position // _COLUMNS * down
        sheet.paste(each.image().resize((_CELL_PX, _CELL_PX)), (x, y))
        draw.rectangle((x, y, x + _CELL_PX - 1, y + _CELL_PX - 1), outline="grey")
        # A picture has neighbours in it too. The ticks point at the one that is meant, and cover none of it.
        middle, last = _CELL_PX // 2, _CELL_PX - 1
        for start, end in (0, _GAP_PX), (last - _GAP_PX, last):
            draw.line((x + start, y + middle, x + end, y + middle), "black", 2)
            draw.line((x + middle, y + start, x + middle, y + end), "black", 2)
        write([f"{position + 1}. {each.label}", f"suspicion {each.suspicion:.2f}"], x, y + _CELL_PX + 2, _CELL_PX)
    return sheet
