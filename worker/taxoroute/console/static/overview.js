// Tells the server the reader's time zone, fills in what a ticket's page reads from Kafka, and
// keeps the overview from claiming what it no longer knows.
const PATIENCE_MS = 60000;
const TITLE_MS = 60000;
document.cookie = `taxoroute-zone=${Intl.DateTimeFormat().resolvedOptions().timeZone}; path=/; max-age=31536000; samesite=lax`;

async function fetchPage(url) {
  const response = await fetch(url, { signal: AbortSignal.timeout(PATIENCE_MS) });
  if (!response.ok) throw new Error(response.statusText);
  return new DOMParser().parseFromString(await response.text(), "text/html");
}

// A hidden page does not refresh, but its tab's title is what someone in another tab sees.
setInterval(async () => {
  if (!document.hidden || !document.querySelector("main[data-refresh] :is(#health, #routing)")) return;
  const page = await fetchPage(location.href).catch(() => null);
  document.title = page?.title ?? document.title.replace(/^(\(!\) )?/, "(!) ");
}, TITLE_MS);

// While the page says that it may be out of date, good news is withdrawn. A refresh brings it back.
function withdrawGoodNews() {
  const health = document.querySelector("#health:is([data-level=good], [data-level=unknown])");
  if (!health || document.getElementById("trouble").hidden) return;
  health.dataset.level = "withdrawn";
  const mark = Object.assign(document.createElement("span"), { className: "mark unknown", textContent: "?", ariaHidden: true });
  health.querySelector("h2").replaceChildren(mark, "It is not known how routing is doing");
  for (const fine of health.querySelectorAll("li:has(.mark.good)")) fine.remove();
}
new MutationObserver(withdrawGoodNews).observe(document.body, { subtree: true, childList: true, attributeFilter: ["hidden"] });

async function fillIn() {
  const story = document.querySelector("[data-later]");
  if (!story) return;
  const parts = [...story.querySelectorAll("[data-part]")];
  try {
    const page = await fetchPage(story.dataset.later);
    for (const part of parts) part.replaceChildren(...page.getElementById(part.id).childNodes);
  } catch {
    for (const note of story.querySelectorAll("[data-part] [role=status]")) {
      note.firstChild.textContent = "This could not be read just now. ";
      note.querySelector("a").textContent = "Try again";
    }
  }
  delete story.dataset.later;
}

document.addEventListener("shown", fillIn);
fillIn();
