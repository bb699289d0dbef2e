// The search box's key, and the ticks of a list. Rows of its other pages are hidden tick boxes.
const $ = (selector) => document.querySelector(selector);
const ticks = () => [...($("#batch")?.elements ?? [])].filter((each) => each.name === "message");
const rows = () => [...document.querySelectorAll("#rows > li")];
const tickOf = (row) => row?.querySelector("[type=checkbox]");
// What was ticked, so that it outlasts turning a page or leaving the confirmation.
let kept = null;
let lastTicked = null;

function count() {
  if (!$("#batch")) return;
  const ticked = ticks().filter((each) => each.checked);
  const elsewhere = ticked.filter((each) => !each.closest("#rows")).length;
  const note = elsewhere ? `, ${elsewhere} on other pages` : "";
  $("#ticked").textContent = ticked.length ? `${ticked.length} selected${note}` : "Tick the tickets to send";
  $("#tick-all").ariaPressed = ticked.length === ticks().length;
  kept = { list: $("#batch [name=back]").value, digests: new Set(ticked.map((each) => each.value)) };
}

document.addEventListener("shown", () => {
  if ($("#last")) kept = null;
  if (kept && kept.list === $("#batch [name=back]")?.value) for (const each of ticks()) each.checked = kept.digests.has(each.value);
  count();
});
addEventListener("pageshow", count); // The browser restores the ticks of a page that it goes back to.

addEventListener("click", (event) => {
  if (event.defaultPrevented) return;
  if (event.target.closest("#tick-all")) {
    const wanted = ticks().some((each) => !each.checked);
    for (const each of ticks()) each.checked = wanted;
  } else if (event.target.matches("#rows [type=checkbox]")) {
    const shown = rows().map(tickOf);
    const [from, to] = [lastTicked, event.target].map((each) => shown.indexOf(each)).sort((a, b) => a - b);
    if (event.shiftKey && from >= 0) for (const each of shown.slice(from, to + 1)) each.checked = event.target.checked;
    lastTicked = event.target;
  } else return;
  count();
});

addEventListener("keydown", (event) => {
  const search = $("[role=search] [type=search]");
  if (event.defaultPrevented || event.metaKey || event.ctrlKey || event.altKey) return;
  if (event.key === "Escape" && event.target === search) $("main").focus({ preventScroll: true });
  if (event.target.matches("input:not([type=checkbox]), select, textarea")) return;
  const row = event.target.closest("#rows > li");
  if (event.key === "?" && search) {
    event.preventDefault();
    search.focus();
    search.select();
  } else if (event.key === "=") {
    row?.querySelector(".like")?.click();
  } else if ((event.key === "ArrowDown" || event.key === "ArrowUp") && $("#rows")) {
    const next = row ? row[event.key === "ArrowDown" ? "nextElementSibling" : "previousElementSibling"] : rows()[0];
    if (!next) return;
    event.preventDefault();
    next.querySelector("input, a").focus();
    if (event.shiftKey && tickOf(row)) tickOf(row).checked = tickOf(next).checked = true;
    count();
  }
});
