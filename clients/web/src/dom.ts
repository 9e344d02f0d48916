// Builds elements. A string only ever becomes a text node, so names from users stay text.

type Child = Node | string | false | null | undefined;
type Properties<Tag extends keyof HTMLElementTagNameMap> = Partial<Omit<HTMLElementTagNameMap[Tag], "innerHTML">>;

export function h<Tag extends keyof HTMLElementTagNameMap>(
  tag: Tag,
  properties: Properties<Tag> | string = {},
  ...children: Child[]
): HTMLElementTagNameMap[Tag] {
  const element = document.createElement(tag);
  Object.assign(element, typeof properties === "string" ? { className: properties } : properties);
  fill(element, ...children);
  return element;
}

export function fill(element: Element, ...children: Child[]): void {
  element.replaceChildren(...children.filter((child) => typeof child === "string" || child instanceof Node));
}

/** After a click it gives up the focus, or the next Enter would press it again. */
export function button(content: Child | Child[], act: () => unknown, className = ""): HTMLButtonElement {
  const element = h("button", { type: "button", className }, ...[content].flat());
  element.onclick = (event) => {
    if (event.detail) element.blur();
    void reporting(act);
  };
  return element;
}

/** It cannot be pressed again until the work is done. */
export function slowButton(text: string, meanwhile: string, act: () => Promise<unknown>): HTMLButtonElement {
  const element = button(
    text,
    () => {
      Object.assign(element, { disabled: true, textContent: meanwhile });
      return act().finally(() => Object.assign(element, { disabled: false, textContent: text }));
    },
    "primary",
  );
  return element;
}

export const panel = (title: string, ...content: Child[]) => h("section", "panel", h("h3", {}, title), ...content);

export const kbd = (key: string) => h("kbd", {}, key);

export function swatch(colour: string): HTMLElement {
  const element = h("span", "swatch");
  element.style.background = colour;
  return element;
}

export function meter(share: number, colour = ""): HTMLElement {
  const bar = h("span");
  Object.assign(bar.style, { width: `${100 * share}%`, background: colour });
  return h("span", "meter", bar);
}

export function notice(title: string, detail = "", ...more: Child[]): HTMLElement {
  return h("div", { className: "notice", role: "status" }, h("h2", {}, title), h("p", {}, detail), ...more);
}

export const waiting = (title: string, detail = "") => notice(title, detail, h("span", "spinner"));

export function table(headings: string[], rows: Child[][]): HTMLElement {
  const head = h("tr", {}, ...headings.map((heading) => h("th", {}, heading)));
  return h("table", {}, head, ...rows.map((row) => h("tr", {}, ...row.map((cell) => h("td", {}, cell)))));
}

export function choice(label: string, options: Record<string, string>, changed = () => {}): HTMLSelectElement {
  const select = h(
    "select",
    { ariaLabel: label },
    ...Object.entries(options).map(([value, text]) => h("option", { value }, text)),
  );
  select.onchange = changed;
  return select;
}

export function dialog(title: string, ...content: Child[]): HTMLDialogElement {
  const element = h("dialog", { ariaLabel: title }, h("h2", {}, title), ...content);
  element.append(button("Close", () => element.close(), "close"));
  element.onclose = () => element.remove();
  document.body.append(element);
  element.showModal();
  return element;
}

/** A line to type in and a button. A refusal appears below it. */
export function entry(label: string, verb: string, act: (text: string) => Promise<unknown>): HTMLElement {
  const input = h("input", { placeholder: label, ariaLabel: label, required: true, maxLength: 200 });
  const problem = h("p", { className: "problem", role: "alert" });
  const submit = h("button", "primary", verb);
  const form = h("form", {}, h("div", "row", input, submit), problem);
  form.onsubmit = (event) => {
    event.preventDefault();
    submit.disabled = true;
    void act(input.value.trim())
      .then(
        () => (problem.textContent = input.value = ""),
        (error) => (problem.textContent = messageOf(error)),
      )
      .finally(() => (submit.disabled = false));
  };
  return form;
}

export function toast(text: string): void {
  document.querySelector(".toast")?.remove();
  const element = h("div", { className: "toast", role: "alert" }, text);
  // A dialog covers all else.
  (document.querySelector("dialog[open]") ?? document.body).append(element);
  setTimeout(() => element.remove(), 3000 + 40 * text.length);
}

export async function reporting(act: () => unknown): Promise<void> {
  try {
    await act();
  } catch (error) {
    toast(messageOf(error));
  }
}

/** Fills the element with what `make` gives, or with its failure and a way to try again. */
export async function loading(element: HTMLElement, title: string, make: () => Promise<Child[]>): Promise<void> {
  const placeholder = waiting(title);
  fill(element, placeholder);
  const again = button("Try again", () => loading(element, title, make));
  const content = await make().catch((error) => [notice("This could not be loaded", messageOf(error), again)]);
  // Otherwise a later load has taken over.
  if (placeholder.parentNode === element) fill(element, ...content);
}

export function download(content: Blob, name: string): void {
  const link = h("a", { href: URL.createObjectURL(content), download: name });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}

export const messageOf = (error: unknown) => (error instanceof Error ? error.message : String(error));
export const count = (value: number, one = "", many = `${one}s`) =>
  `${value.toLocaleString("en")}${one && ` ${value === 1 ? one : many}`}`;
export const percent = (share: number) => `${Math.round(100 * share)}%`;
export const sleep = (ms: number) => new Promise((wake) => setTimeout(wake, ms));
