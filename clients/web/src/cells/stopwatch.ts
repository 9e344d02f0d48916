// A reader's active time. It stands still while the page is hidden, and when nothing has been touched for a while.

const IDLE_MS = 20_000;
const TICK_MS = 500;

/** Gives a function that hands over the seconds so far, as happens by itself at each tick. */
export function stopwatch(spend: (seconds: number) => void, closing: AbortSignal): () => void {
  let [touchedAt, countedTo, isSeen] = [performance.now(), performance.now(), !document.hidden];
  const count = () => {
    const now = performance.now();
    if (isSeen) spend(Math.max(0, Math.min(now, touchedAt + IDLE_MS) - countedTo) / 1000);
    [countedTo, isSeen] = [now, !document.hidden];
  };
  const touch = () => {
    if (performance.now() - touchedAt > IDLE_MS) count();
    touchedAt = performance.now();
  };
  for (const name of ["pointermove", "pointerdown", "keydown", "wheel"])
    addEventListener(name, touch, { signal: closing, capture: true, passive: true });
  document.addEventListener("visibilitychange", count, { signal: closing });
  const ticking = setInterval(count, TICK_MS);
  closing.addEventListener("abort", () => clearInterval(ticking));
  return count;
}

export function duration(seconds: number): string {
  const [whole, two] = [Math.round(seconds), (value: number) => String(Math.floor(value)).padStart(2, "0")];
  if (whole < 60) return `${whole} s`;
  return whole < 3600
    ? `${Math.floor(whole / 60)} min ${two(whole % 60)} s`
    : `${Math.floor(whole / 3600)} h ${two((whole / 60) % 60)} min`;
}
