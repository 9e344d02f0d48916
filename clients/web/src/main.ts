// The page's frame: logging in, the screens, and the keys.

import { Refusal, access, get, logIn, signIn } from "./api";
import { button, choice, dialog, fill, h, kbd, messageOf, notice, reporting, sleep, waiting } from "./dom";
import { layout } from "./layouts";
import { savingIndicator } from "./saving";
import { refresh, session } from "./session";
import { type View, go } from "./view";

const POLL_MS = 2500;

let view: View | undefined;
let leaving = new AbortController();
let isLocked = false;

function lock(why = "Open the link that “histoloop label” printed, or ask the project's owner for a new one."): void {
  if (isLocked) return;
  isLocked = true;
  leaving.abort();
  const show = (first: string, ...more: HTMLElement[]) =>
    fill(
      document.body,
      notice(
        "You are not logged in",
        `${first} Any answers that were not saved yet are kept in this browser.`,
        ...more,
      ),
    );
  show(why);
  void get<{ address: string }>("sign-in").then(
    ({ address }) =>
      address &&
      show(
        why.startsWith("Open") ? "" : why,
        button("Sign in", () => signIn(address), "primary"),
      ),
    () => {},
  );
}

function projectChooser(): HTMLElement {
  if (session.projects.length < 2) return h("span", "name", session.project);
  const chooser = choice("Project", Object.fromEntries(session.projects.map((name) => [name, name])), async () => {
    await layout().post.settled();
    sessionStorage.setItem("project", chooser.value);
    location.reload();
  });
  return Object.assign(chooser, { value: session.project });
}

function showKeys(): void {
  dialog(
    "Keys",
    h(
      "dl",
      {},
      ...Object.entries(layout().keys).flatMap(([keys, meaning]) => [h("dt", {}, kbd(keys)), h("dd", {}, meaning)]),
    ),
  );
}

function keyOf(event: KeyboardEvent): string | undefined {
  const target = event.target as Element;
  const isAltGraph = event.getModifierState("AltGraph");
  if (target.closest("input, select, dialog") || (!isAltGraph && (event.ctrlKey || event.metaKey || event.altKey)))
    return;
  // A key that is held down must not answer patch after patch, even through a button.
  if (event.repeat && event.key === "Enter") event.preventDefault();
  if (event.repeat && !event.key.startsWith("Arrow")) return;
  if (target.closest("button, a") && (event.key === "Enter" || event.key === " ")) return;
  // By its place, as some keyboards need Shift for a digit; but theirs may also have the zoom keys there.
  const digit = !(event.shiftKey || isAltGraph || "+-=".includes(event.key)) && /^Digit(\d)$/.exec(event.code)?.[1];
  return digit || (event.key.length === 1 ? event.key.toLowerCase() : event.key);
}

async function connect(): Promise<void> {
  while (!isLocked) {
    try {
      await logIn();
      return await refresh();
    } catch (error) {
      if (error instanceof Refusal && error.status === 403) lock(error.message);
      else if (!(error instanceof Refusal && error.status === 401))
        fill(document.body, waiting("Waiting for the server", messageOf(error)));
      await sleep(POLL_MS);
    }
  }
}

async function start(): Promise<void> {
  access.addEventListener("denied", () => lock());
  // A link pasted into this tab changes only the fragment.
  addEventListener("hashchange", () => /^#(token|code)=/.test(location.hash) && location.reload());
  await connect();
  if (isLocked) return;

  let isConnected = true;
  const { screens, post, noun, explainRefusals } = layout();
  const barred = [
    ...(session.isOwner ? [] : ["results", "patients", "readers"]),
    ...(session.isViewer ? ["label", "grid", "review", "fields"] : []),
  ];
  const tabs = Object.entries(layout().tabs).filter(([name]) => !barred.includes(name));
  const links = tabs.map(([name, title]) =>
    h("a", { href: `#/${name}`, onclick: (event) => event.detail && (event.target as HTMLElement).blur() }, title),
  );
  const [main, activity, saving] = [
    h("main"),
    h("span", "activity"),
    savingIndicator(post, noun, explainRefusals, () => isConnected),
  ];
  const brand = h("div", "brand", h("img", { src: "icon.svg", alt: "histoloop" }), projectChooser());
  const help = Object.assign(button(kbd("?"), showKeys, "quiet"), { ariaLabel: "Keys" });
  fill(
    document.body,
    h(
      "header",
      {},
      brand,
      h("nav", {}, ...links),
      activity,
      saving.element,
      h("span", "name reader", session.reader),
      help,
    ),
    main,
  );
  document.title = `${session.project} – histoloop`;

  const route = () => {
    if (isLocked || /^#(token|code)=/.test(location.hash)) return;
    const [, given = "", argument = ""] = location.hash.split("/");
    const name = Object.hasOwn(screens, given) && !barred.includes(given) ? given : tabs[0]![0];
    leaving.abort();
    leaving = new AbortController();
    view = screens[name]!(leaving.signal, argument);
    links.forEach(
      (link, i) => (link.ariaCurrent = tabs[i]![0] === (name === "disputes" ? "readers" : name) ? "page" : null),
    );
    fill(main, view.element);
  };
  addEventListener("hashchange", route);
  addEventListener("keydown", (event) =>
    reporting(() => {
      const key = keyOf(event);
      if (!key || isLocked) return;
      const turn = { "[": tabs.length - 1, "]": 1 }[key];
      if (turn)
        go(
          tabs[
            (Math.max(
              0,
              links.findIndex((link) => link.ariaCurrent),
            ) +
              turn) %
              tabs.length
          ]![0],
        );
      else if (key === "?") showKeys();
      else if (!view?.handle?.(key)) return;
      event.preventDefault();
    }),
  );
  route();
  void post.flush();

  while (!isLocked) {
    activity.textContent = session.running.includes("add")
      ? "Reading slides"
      : session.running.includes("train")
        ? "Training"
        : "";
    saving.draw();
    await sleep(POLL_MS);
    isConnected = await refresh().then(
      () => true,
      () => false,
    );
  }
}

void start();
