// The box that finds a node. A letter that is typed anywhere on the page goes into it.
const $ = (selector) => document.querySelector(selector);
let search = Promise.resolve();

function option(match, number) {
  const item = Object.assign(document.createElement("li"), { id: `match-${number}`, role: "option" });
  const part = (tag, textContent, className = "") => Object.assign(document.createElement(tag), { textContent, className });
  item.dataset.node = match.key;
  item.append(part("span", match.above.map((name) => `${name} › `).join(""), "quiet"), part("b", match.name));
  if (match.alias) item.append(part("span", ` also called ${match.alias}`, "quiet"));
  return item;
}

function select(item) {
  for (const each of $("#matches").children) each.ariaSelected = each === item;
  if (item) $("#typed").setAttribute("aria-activedescendant", item.id);
  else $("#typed").removeAttribute("aria-activedescendant");
  item?.scrollIntoView({ block: "nearest" });
}

async function find(box) {
  const text = box.value;
  let matches = [];
  let note = "";
  try {
    if (text.trim()) matches = await (await fetch(`${box.dataset.nodes}?${new URLSearchParams({ q: text })}`)).json();
    if (text.trim() && !matches.length) note = "Nothing in the taxonomy has that name.";
  } catch {
    note = "The console did not answer the search.";
  }
  if (box.value !== text || !box.isConnected) return;
  $("#matches").replaceChildren(...matches.map(option));
  $("#matches").hidden = !matches.length;
  $("#no-match").textContent = note;
  box.ariaExpanded = matches.length > 0;
  select($("#matches li"));
}

function choose(item) {
  if (!item) return;
  $("#picker [name=node]").value = item.dataset.node;
  $("#typed").form.requestSubmit();
}

addEventListener("input", (event) => {
  if (event.target.id === "typed") search = find(event.target);
});
addEventListener("click", (event) => choose(event.target.closest("#matches li")));

addEventListener("keydown", async (event) => {
  const box = $("#typed");
  if (!box || event.isComposing || event.ctrlKey || event.metaKey) return;
  if (event.target !== box) {
    // A tick box takes no text, so the page's keys go on working while one has the focus.
    const isTick = event.target.matches("[type=checkbox]");
    if (isTick && !event.repeat) $(`[data-key="${CSS.escape(event.key)}"]`)?.click();
    if (isTick && event.key === "Enter") event.preventDefault();
    // Digits are answers, so a name that starts with one needs "/" first.
    if ((!isTick && event.target.matches("input, select, textarea")) || !/^(\p{L}|\/)$/u.test(event.key)) return;
    if (event.key === "/") event.preventDefault();
    return box.focus();
  }
  const selected = $("#matches [aria-selected=true]");
  if (event.key === "ArrowDown" || event.key === "ArrowUp") {
    event.preventDefault();
    select(selected?.[event.key === "ArrowDown" ? "nextElementSibling" : "previousElementSibling"] ?? selected);
  } else if (event.key === "Escape") {
    box.value = "";
    search = find(box);
    $("main").focus({ preventScroll: true });
  } else if (event.key === "Enter") {
    event.preventDefault();
    await search; // Else a quick typist would choose among the matches of half a word.
    if (box.isConnected && !event.repeat) choose($("#matches [aria-selected=true]"));
  }
});
