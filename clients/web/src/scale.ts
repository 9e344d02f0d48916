// A scale bar of a round length.

const LONGEST_PX = 140;

export function drawScale(bar: HTMLElement, micronsPerPixel: number): void {
  const longest = LONGEST_PX * micronsPerPixel;
  const decade = 10 ** Math.floor(Math.log10(longest));
  const microns = [5, 2, 1].map((step) => step * decade).find((length) => length <= longest)!;
  bar.style.width = `${microns / micronsPerPixel}px`;
  bar.textContent = microns >= 1000 ? `${microns / 1000} mm` : `${Number(microns.toPrecision(1))} µm`;
}
