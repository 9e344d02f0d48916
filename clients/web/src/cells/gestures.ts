// What the pointer and the held keys do on the board. There are no tools to choose between.

import type { Board } from "./board";
import type { Editor } from "./editor";
import type { Nucleus } from "./field";
import { area, distance, nucleusAt } from "./shapes";

// In the screen's pixels.
const [CLICK_PX, REACH_PX, LEAST_AREA_PX] = [4, 8, 24];

interface Press {
  event: PointerEvent;
  editor: Editor;
  on?: Nucleus;
  isPan: boolean;
  isDrag: boolean;
  last: PointerEvent;
}

export function listen(board: Board, closing: AbortSignal): void {
  const { surface } = board;
  let press: Press | undefined;
  let isSpaceHeld = false;
  /** Just added, under the pointer. A class's key is then meant for the next one. */
  let ignored: number | undefined;

  const under = (event: MouseEvent) =>
    nucleusAt(board.editor?.nuclei ?? [], board.pointOf(event), REACH_PX * board.camera.pixel);

  function pointAt(nucleus: Nucleus | undefined): void {
    if (nucleus?.id !== ignored) ignored = undefined;
    const id = ignored ? undefined : nucleus?.id;
    if (!board.editor || board.editor.pointedAt === id) return;
    board.editor.pointedAt = id;
    board.draw();
  }

  surface.oncontextmenu = (event) => event.preventDefault();
  surface.onpointerleave = () => pointAt(undefined);
  surface.onpointerdown = (event) => {
    const { editor } = board;
    if (!editor || !event.isPrimary) return;
    surface.setPointerCapture(event.pointerId);
    press = { event, editor, on: under(event), isPan: event.button > 0 || isSpaceHeld, isDrag: false, last: event };
    if (!press.isPan) board.stroke = { points: [board.pointOf(event)], isLasso: event.shiftKey || editor.pen.isPoint };
  };
  surface.onpointermove = (event) => {
    if (!event.isPrimary) return;
    if (!press) return pointAt(under(event));
    press.isDrag ||= distance([event.clientX, event.clientY], [press.event.clientX, press.event.clientY]) > CLICK_PX;
    if (press.isPan && press.isDrag) {
      board.pan(press.last.clientX - event.clientX, press.last.clientY - event.clientY);
      press.last = event;
    }
    // A quick hand moves several times in a frame.
    const moves = event.getCoalescedEvents?.() ?? [];
    board.stroke?.points.push(...(moves.length ? moves : [event]).map((move) => board.pointOf(move)));
    if (press.isDrag) pointAt(undefined);
    board.draw();
  };
  surface.onpointercancel = () => {
    press = board.stroke = undefined;
    board.draw();
  };
  surface.onpointerup = (event) => {
    if (!event.isPrimary) return;
    const [ended, stroke] = [press, board.stroke?.points];
    press = board.stroke = undefined;
    board.draw();
    if (!ended || ended.editor !== board.editor) return;
    const { editor, isDrag } = ended;
    const [{ shiftKey, altKey, button }, before] = [ended.event, editor.nuclei];
    const on = before.find(({ id }) => id === ended.on?.id);
    if (button === 2 && !isDrag && on) editor.delete(editor.selected.has(on.id) ? editor.targets : [on]);
    else if (!stroke) return;
    else if (isDrag && on && !on.outline.length && !shiftKey) editor.move(on, board.pointOf(event));
    else if (isDrag) {
      if (area(stroke) < LEAST_AREA_PX * board.camera.pixel ** 2) return;
      editor.encircle(stroke, shiftKey ? "select" : altKey ? "add" : undefined);
    } else if (shiftKey) on && editor.toggle(on);
    else if (on && !altKey) editor.select([on]);
    else if (editor.selected.size) editor.select([]);
    else editor.addAt(stroke[0]!);
    if (editor.nuclei !== before) ignored = editor.nuclei.at(-1)?.id;
    pointAt(under(event));
  };
  surface.addEventListener(
    "wheel",
    (event) => {
      event.preventDefault();
      const pixels = event.deltaY * (event.deltaMode ? 33 : event.ctrlKey ? 4 : 1);
      board.zoom(2 ** (-pixels / 300), board.pointOf(event));
    },
    { passive: false },
  );

  function hold(key: string, isHeld: boolean): void {
    if (key === " ") surface.classList.toggle("grabbing", (isSpaceHeld = isHeld));
    if (key === "v") board.hideMarks(isHeld);
  }
  const options = { signal: closing };
  addEventListener(
    "keydown",
    (event) => {
      if ((event.target as Element).closest("input, select, dialog")) return;
      const key = event.key.toLowerCase();
      if (!(event.ctrlKey || event.metaKey)) return hold(key, true);
      if (key !== "z" && key !== "y") return;
      event.preventDefault();
      board.editor?.[key === "y" || event.shiftKey ? "redo" : "undo"]();
    },
    options,
  );
  addEventListener("keyup", ({ key }) => hold(key.toLowerCase(), false), options);
  // The release of a key is not told to a window that has lost the focus.
  addEventListener("blur", () => [" ", "v"].forEach((key) => hold(key, false)), options);
}
