// What every screen is.

export interface View {
  element: HTMLElement;
  /** Says whether the key was one of its own. A letter is in lower case. */
  handle?: (key: string) => boolean;
}

/** `closing` is aborted when the reader leaves the screen. */
export type Screen = (closing: AbortSignal, argument: string) => View;

export const STEPS: Record<string, [across: number, down: number]> = {
  ArrowLeft: [-1, 0],
  ArrowRight: [1, 0],
  ArrowUp: [0, -1],
  ArrowDown: [0, 1],
};

export const isUndo = (key: string) => key === "z" || key === "Backspace";

export function go(path: string): void {
  location.hash = `/${path}`;
}
