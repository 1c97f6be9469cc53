// Runs in the browser. Keeps `main` up to date, and touches only the nodes that have changed, so
// that focus, scrolling and selected text stay where the person left them.

const ANSWER_MS = 10_000;

const main = document.querySelector("main");
const stale = document.querySelector("#stale");
let updatedAt = new Date();

function patch(shown, fresh) {
  if (shown.isEqualNode(fresh)) return;
  const alike = shown.cloneNode().isEqualNode(fresh.cloneNode()) &&
    shown.childNodes.length === fresh.childNodes.length;
  if (alike) patchChildren(shown, fresh);
  else shown.replaceWith(fresh);
}

function patchChildren(shown, fresh) {
  const [before, after] = [[...shown.childNodes], [...fresh.childNodes]];
  if (before.length !== after.length) shown.replaceChildren(...after);
  else before.forEach((node, index) => patch(node, after[index]));
}

function update(fresh) {
  const focused = document.activeElement;
  const linksLike = () => [...main.querySelectorAll("a")].filter((a) => a.href === focused.href);
  const place = linksLike().indexOf(focused);
  main.dataset.refreshMs = fresh.dataset.refreshMs;
  patchChildren(main, fresh);
  if (focused.isConnected) return;
  // Focus follows a link that has moved. It never passes to another link, which Enter would open.
  (linksLike()[place] ?? linksLike()[0] ?? main).focus({ preventScroll: true });
}

/** Says why the page is out of date. The same words are not set twice, or they would be read aloud again. */
function markStale(why) {
  const text = `${why} This page is as it was at ${updatedAt.toLocaleTimeString()}.`;
  if (stale.textContent !== text) stale.textContent = text;
}

async function refresh() {
  try {
    // `fetch` refuses a URL with a password in it, and a relative one would inherit the page's.
    const response = await fetch(location.origin + location.pathname + location.search, {
      signal: AbortSignal.timeout(ANSWER_MS),
    });
    if (response.status === 401 || response.status === 403) {
      // Asking again would only bring the browser's password box back.
      delete main.dataset.refreshMs;
      return markStale("The sidecar no longer takes your sign-in. Reload to sign in again.");
    }
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    const fresh = page.querySelector("main[data-refresh-ms]");
    if (!fresh) return markStale(`The last refresh failed with HTTP ${response.status}.`);
    update(fresh);
    updatedAt = new Date();
    stale.textContent = "";
  } catch {
    markStale("The sidecar is not answering, and is still being asked.");
  }
}

while (main.dataset.refreshMs) {
  await new Promise((resolve) => setTimeout(resolve, Number(main.dataset.refreshMs)));
  // A page that nobody can see asks for nothing, and catches up as soon as it is shown.
  if (document.hidden) {
    await new Promise((shown) => addEventListener("visibilitychange", shown, { once: true }));
  }
  await refresh();
}
