// Calls to the gateway.

/** `status` is 0 when the server could not be reached. */
export class Refusal extends Error {
  constructor(
    readonly status: number,
    message: string,
  ) {
    super(message);
  }

  /** Asking again would not help. */
  get isFinal(): boolean {
    return this.status >= 400 && this.status < 500 && this.status !== 401;
  }
}

export const access = new EventTarget();

/** Takes the token out of the address. It is kept for this tab alone, so each tab can be another reader's. */
export async function logIn(): Promise<void> {
  const [given, returned] = [new URLSearchParams(location.hash.slice(1)), new URLSearchParams(location.search)];
  const { state, verifier } = JSON.parse(sessionStorage.getItem("signing in") ?? "{}");
  if (returned.has("state")) {
    history.replaceState(null, "", "/");
    sessionStorage.removeItem("signing in");
    // Only a sign-in that this tab began.
    if (returned.get("state") === state && returned.has("code"))
      keep((await post<{ token: string }>("sign-in", { code: returned.get("code"), verifier })).token);
  }
  const [code, token] = [given.get("code"), given.get("token")];
  if (code || token) {
    history.replaceState(null, "", "/");
    keep(token || (await post<{ token: string }>("login", { code })).token);
  }
}

function keep(token: string): void {
  sessionStorage.setItem("token", token);
  sessionStorage.removeItem("project");
}

/** Leaves for the site's provider, which sends the reader back. */
export async function signIn(address: string): Promise<void> {
  const [state, verifier] = [crypto.randomUUID(), crypto.randomUUID() + crypto.randomUUID()];
  const hash = new Uint8Array(await crypto.subtle.digest("SHA-256", new TextEncoder().encode(verifier)));
  const challenge = btoa(String.fromCharCode(...hash))
    .replaceAll("+", "-")
    .replaceAll("/", "_")
    .replaceAll("=", "");
  sessionStorage.setItem("signing in", JSON.stringify({ state, verifier }));
  location.assign(
    `${address}&${new URLSearchParams({ state, code_challenge: challenge, code_challenge_method: "S256" })}`,
  );
}

export async function request(path: string, body?: object, signal?: AbortSignal): Promise<Response> {
  const stored = (name: string) => encodeURIComponent(sessionStorage.getItem(name) ?? "");
  const headers = { Authorization: `Bearer ${stored("token")}`, "X-Project": stored("project") };
  const sent = body && {
    method: "POST",
    body: JSON.stringify(body),
    headers: { ...headers, "Content-Type": "application/json" },
  };
  const response = await fetch(`/api/${path}`, { headers, signal, ...sent }).catch(() => {
    throw new Refusal(0, "The server cannot be reached. Check that histoloop is still running.");
  });
  if (response.ok) return response;
  if (response.status === 401) access.dispatchEvent(new Event("denied"));
  const reply = await response.json().catch(() => ({}));
  throw new Refusal(response.status, reply.error ?? `The server answered with status ${response.status}.`);
}

export const get = async <Reply>(path: string): Promise<Reply> => (await request(path)).json();
export const post = async <Reply>(path: string, body: object): Promise<Reply> => (await request(path, body)).json();
