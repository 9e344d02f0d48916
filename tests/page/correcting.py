"""A hand on the nucleus editor. Its coordinates are level-0 pixels of the field's image."""

from playwright.sync_api import expect

_BORDER_PX = 10
_SLIDE_MARGIN = 1.06


class Hand:
    def __init__(self, page, project):
        self.page, self.cells, self.field = page, project.cells, None
        self._margin = _SLIDE_MARGIN if project.images()[0].mpp else 1

    def look(self, *, at_another=False):
        """Waits for a field, and gives it as the server has it."""
        old = self.field.id if at_another else ""
        board = self.page.locator(f'.board[data-field]:not([data-field=""], [data-field="{old}"])')
        self.field, self._box = self.cells.field(board.get_attribute("data-field")), board.bounding_box()
        # The page takes no verdict on a field that has only just appeared.
        self.page.wait_for_timeout(450)
        return self.field

    def place(self, x, y):
        box, field = self._box, self.field
        scale = min((box["width"] - 2 * _BORDER_PX) / field.width, (box["height"] - 2 * _BORDER_PX) / field.height)
        return (
            box["x"] + box["width"] / 2 + (x - field.x - field.width / 2) * scale / self._margin,
            box["y"] + box["height"] / 2 + (y - field.y - field.height / 2) * scale / self._margin,
        )

    def point_at(self, nucleus):
        self.page.mouse.move(*self.place(nucleus.x, nucleus.y))

    def click(self, nucleus, button="left"):
        self.page.mouse.click(*self.place(nucleus.x, nucleus.y), button=button)

    def stroke(self, points):
        self.page.mouse.move(*self.place(*points[0]))
        self.page.mouse.down()
        for point in points[1:]:
            self.page.mouse.move(*self.place(*point))
        self.page.mouse.up()

    def press(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)

    def saved(self, field=None):
        expect(self.page.locator(".saving")).to_have_text("All saved")
        return self.cells.field((field or self.field).id)
