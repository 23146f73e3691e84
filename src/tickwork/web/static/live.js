// Keeps the page current, and makes searches and actions happen in place.
// The server renders everything, and every page works without this file.

const REFRESH_MS = 2000;
const PATIENCE_MS = 20000;
const live = document.getElementById("live");
const notice = document.getElementById("notice");
let latestRequest = 0;
let refreshTimer;
let noticeTimer;
let typingTimer;

// Changes only what differs, so that focus, selected text and open details survive.
function patch(node, wanted) {
  if (node.nodeType !== Node.ELEMENT_NODE) {
    if (node.nodeValue !== wanted.nodeValue) node.nodeValue = wanted.nodeValue;
    return;
  }
  for (const name of node.getAttributeNames()) {
    if (name !== "open" && !wanted.hasAttribute(name)) node.removeAttribute(name);
  }
  for (const { name, value } of wanted.attributes) {
    if (node.getAttribute(name) !== value) node.setAttribute(name, value);
  }
  const old = [...node.children];
  const ids = new Set([...wanted.children].map((child) => child.id));
  old.filter((child) => child.id && !ids.has(child.id)).forEach((child) => child.remove());
  let here = node.firstChild;
  for (const child of [...wanted.childNodes]) {
    const twin = child.id ? old.find((each) => each.id === child.id) : here?.id ? null : here;
    if (twin?.nodeName === child.nodeName && twin.parentNode === node) {
      here = removeBetween(here, twin);
      patch(twin, child);
    } else {
      node.insertBefore(child, here);
    }
  }
  removeBetween(here, null);
}

// Removes the siblings from `first` up to `kept`, and gives the one after that.
function removeBetween(first, kept) {
  while (first && first !== kept) {
    const next = first.nextSibling;
    first.remove();
    first = next;
  }
  return kept?.nextSibling;
}

async function load(url, options) {
  const response = await fetch(url, { signal: AbortSignal.timeout(PATIENCE_MS), ...options });
  if (response.status === 401) location.reload();
  const text = await response.text();
  return { ok: response.ok, text, page: new DOMParser().parseFromString(text, "text/html") };
}

async function refresh() {
  clearTimeout(refreshTimer);
  const request = ++latestRequest;
  if (document.hidden) return;
  const answer = await load(location.href).catch(() => null);
  if (request !== latestRequest) return;
  const main = answer?.page.getElementById("live") && answer.page.querySelector("main");
  if (main) {
    patch(document.querySelector("main"), main);
    document.title = answer.page.title;
  }
  showConnection(Boolean(main));
  refreshTimer = setTimeout(refresh, REFRESH_MS);
}

function showConnection(connected) {
  const text = connected ? "live" : "offline";
  if (live.textContent !== text) live.textContent = text;
  live.className = `outcome ${connected ? "good" : "bad"}`;
  document.body.classList.toggle("stale", !connected);
}

function say(text, failed) {
  notice.textContent = text;
  notice.classList.toggle("failed", failed);
  clearTimeout(noticeTimer);
  noticeTimer = setTimeout(() => (notice.textContent = ""), failed ? 15000 : 4000);
}

function search(form) {
  const given = [...new FormData(form)].filter(([, value]) => value);
  history.replaceState(null, "", given.length ? `?${new URLSearchParams(given)}` : "./");
  refresh();
}

async function act(form, button) {
  if (form.classList.contains("waiting")) return; // a double click is one request
  form.classList.add("waiting");
  try {
    const body = new URLSearchParams({ action: button.value });
    const { ok, text, page } = await load(form.getAttribute("action"), { method: "POST", body });
    say(page.getElementById(ok ? "notice" : "message")?.textContent ?? text.slice(0, 200), !ok);
  } catch {
    say("The dashboard gave no answer, so the request may not have been made.", true);
  }
  refresh();
}

document.addEventListener("input", ({ target }) => {
  clearTimeout(typingTimer);
  typingTimer = setTimeout(search, 120, target.form);
});
document.addEventListener("submit", (event) => {
  event.preventDefault();
  event.target.id === "search" ? search(event.target) : act(event.target, event.submitter);
});
document.addEventListener("click", (event) => {
  const link = event.target.closest("a[data-in-place]");
  if (link && !(event.ctrlKey || event.metaKey || event.shiftKey)) {
    event.preventDefault();
    const form = document.getElementById("search");
    form.elements.state.value = new URL(link.href).searchParams.get("state") ?? "";
    search(form);
  }
});
document.addEventListener("visibilitychange", refresh);

showConnection(true);
refreshTimer = setTimeout(refresh, REFRESH_MS);
