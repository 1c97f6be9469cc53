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

async function refresh() {
  try {
    // `fetch` refuses a URL with a password in it, and a relative one would inherit the page's.
    const response = await fetch(location.origin + location.pathname + location.search, {
      signal: AbortSignal.timeout(ANSWER_MS),
    });
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    const fresh = page.querySelector("main[data-refresh-ms]");
    if (!fresh) throw new Error(`The sidecar answered ${response.status}`);
    update(fresh);
    updatedAt = new Date();
    stale.textContent = "";
  } catch {
    stale.textContent ||= "The sidecar is not answering. This page is as it was at " +
      `${updatedAt.toLocaleTimeString()}, and will catch up by itself.`;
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
