// The box that finds a node. A letter that is typed anywhere on the page goes into it.
const $ = (selector) => document.querySelector(selector);
// The search for what the box now holds. It gives the match that Enter may take unseen, if any.
let search = {};
let typedAhead = null;

const isBusy = () => document.body.hasAttribute("aria-busy");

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

async function fetchMatches(box) {
  if (!box.value.trim()) return [[], ""];
  try {
    const matches = await (await fetch(`${box.dataset.nodes}?${new URLSearchParams({ q: box.value })}`)).json();
    if (!matches.length) return [[], "Nothing in the taxonomy has that name."];
    return [matches, matches[0].is_meant ? "" : "Type more of the name, or choose one with ↓."];
  } catch {
    return [[], "The console did not answer the search. Type again."];
  }
}

function find(box) {
  const list = $("#matches");
  $("#picker [name=node]").value = "";
  list.ariaBusy = true; // What it shows is for an earlier text, so none of it can be chosen.
  select(null);
  const own = (search = {});
  own.result = fetchMatches(box).then(([matches, note]) => {
    if (own !== search || !box.isConnected) return;
    list.replaceChildren(...matches.map(option));
    Object.assign(list, { hidden: !matches.length, ariaBusy: null });
    $("#no-match").textContent = note;
    box.ariaExpanded = matches.length > 0;
    const meant = matches[0]?.is_meant && !own.wantsAnother ? list.firstChild : null;
    select(meant);
    return meant;
  });
}

function choose(item) {
  if (!item?.isConnected || isBusy()) return;
  $("#picker [name=node]").value = item.dataset.node;
  $("#typed").form.requestSubmit();
}

addEventListener("input", (event) => {
  if (event.target.id !== "typed") return;
  typedAhead = isBusy() ? event.target.value : null;
  find(event.target);
});
addEventListener("click", (event) => {
  if (!event.defaultPrevented && event.detail < 2) choose(event.target.closest("#matches:not([aria-busy]) li"));
});

// What is typed while an answer is on its way begins a new word, which the next page gets whole.
document.addEventListener("leaving", () => {
  typedAhead = null;
  search = {};
  $("#typed")?.setSelectionRange(0, $("#typed").value.length);
});
document.addEventListener("shown", () => {
  const box = $("#typed");
  if (box && /^\p{L}/u.test(typedAhead ?? "")) {
    box.value = typedAhead;
    box.focus();
    find(box);
  }
  typedAhead = null;
});

addEventListener("keydown", async (event) => {
  const box = $("#typed");
  if (!box || event.defaultPrevented || event.isComposing || event.ctrlKey || event.metaKey) return;
  if (event.target !== box) {
    // A tick box takes no text, so the page's keys go on working while one has the focus.
    const isTick = event.target.matches("[type=checkbox]");
    if (isTick && event.key === "Enter") event.preventDefault();
    // Digits are answers, so a name that starts with one needs "/" first.
    if ((!isTick && event.target.matches("input, select, textarea")) || !/^(\p{L}|\/)$/u.test(event.key)) return;
    if (event.key === "/") event.preventDefault();
    return box.focus();
  }
  const selected = $("#matches [aria-selected=true]");
  if (event.key === "ArrowDown" || event.key === "ArrowUp") {
    event.preventDefault();
    const beside = selected?.[event.key === "ArrowDown" ? "nextElementSibling" : "previousElementSibling"];
    if ($("#matches").ariaBusy) search.wantsAnother = true;
    else select(beside ?? selected ?? $("#matches li"));
  } else if (event.key === "Escape") {
    box.value = "";
    typedAhead = null;
    find(box);
    $("main").focus({ preventScroll: true });
  } else if (event.key === "Enter") {
    event.preventDefault();
    if (selected) return choose(selected);
    if (!search.result) find(box);
    choose(await search.result); // A quick typist is ahead of the search.
  }
});
