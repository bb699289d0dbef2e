// The server draws everything. This only fetches it again, and keeps the reader's place.
const REFRESH_MS = 2000;
const TITLE_MS = 60000; // Of a hidden page, someone sees only the title.
const PATIENCE_MS = 10000;
const byId = (id) => document.getElementById(id);
let held = false;
let timer;

const identity = (node) =>
  [node.nodeName, node.id, node.dataset?.key, node.getAttribute?.("href")].join();

// Make `old` equal to `fresh` while keeping its nodes, and so focus, hover and typed text.
function morph(old, fresh) {
  if (old.isEqualNode(fresh)) return;
  if (!(old instanceof Element)) return void (old.nodeValue = fresh.nodeValue);
  for (const name of old.getAttributeNames()) {
    if (name !== "tabindex" && !fresh.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) old.setAttribute(name, value);

  const spare = Map.groupBy(old.childNodes, identity);
  const children = [...fresh.childNodes].map((child) => {
    const kept = spare.get(identity(child))?.shift();
    if (kept) morph(kept, child);
    return kept ?? child;
  });
  for (const child of [...spare.values()].flat()) child.remove();
  let next = old.firstChild;
  for (const child of children) {
    if (child === next) next = next.nextSibling;
    else old.insertBefore(child, next);
  }
}

// A row that changes rank loses focus by being moved. One that is gone leaves it to its holder.
function keepingFocus(change) {
  const holders = [];
  for (let each = document.activeElement; each; each = each.parentElement) holders.push(each);
  change();
  const kept = holders.find((each) => each.isConnected);
  if (!kept || kept === document.activeElement) return;
  if (kept.tabIndex < 0) kept.tabIndex = -1;
  kept.focus({ preventScroll: true });
}

// Figures that moved would take a selection with them, so they wait, and the page says so.
function announcePause() {
  const paused = held || !getSelection().isCollapsed;
  const cause = held ? "Paused." : "Paused while text is selected.";
  const words = `${cause} The figures are from ${byId("as-of").textContent}.`;
  const notice = byId("paused");
  if (notice.firstChild.textContent !== words) notice.firstChild.textContent = words;
  notice.hidden = !paused;
  return paused;
}

function show(page) {
  document.title = page.title;
  const parts = announcePause() ? ["#stages", "#notices"] : ["main"]; // Alarms never wait.
  keepingFocus(() => {
    for (const part of parts) morph(document.querySelector(part), page.querySelector(part));
  });
}

async function refresh() {
  try {
    const response = await fetch(location.href, { signal: AbortSignal.timeout(PATIENCE_MS) });
    if (!response.ok) throw new Error(response.statusText);
    show(new DOMParser().parseFromString(await response.text(), "text/html"));
    byId("stale").hidden = true;
  } catch {
    byId("stale").hidden = false;
    byId("stages").replaceChildren(Object.assign(document.createElement("li"), { className: "bad", textContent: "not answering" }));
    document.title = document.title.replace(/^(Not answering · )?/, "Not answering · ");
  }
}

async function keepFresh() {
  clearTimeout(timer);
  await refresh();
  clearTimeout(timer);
  timer = setTimeout(keepFresh, document.hidden ? TITLE_MS : REFRESH_MS);
}

addEventListener("click", ({ target }) => {
  if (target.id !== "pause" && target.id !== "resume") return;
  held = target.id === "pause";
  getSelection().removeAllRanges();
  announcePause();
  byId(held ? "resume" : "pause").focus({ preventScroll: true });
  if (!held) keepFresh();
});
document.addEventListener("selectionchange", announcePause);
document.addEventListener("visibilitychange", keepFresh);
timer = setTimeout(keepFresh, REFRESH_MS);
