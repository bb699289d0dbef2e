// The server draws every page. This sends forms without leaving one, so that a failure loses
// nothing that was typed, gives keys to buttons, and says when the page is out of date.
const PULSE_MS = 3000;
const PATIENCE_MS = 60000;
// Longer than the gap in a double press, and shorter than anyone takes to read and choose.
const READING_MS = 400;
const ANSWERS = "button[data-key], [data-read-first], #matches";
const FOCUSABLE = "a, button, summary, input, select, textarea, [tabindex]";
const NO_ANSWER = "the console does not answer";

const $ = (selector) => document.querySelector(selector);
const parse = (html) => new DOMParser().parseFromString(html, "text/html");
const announcer = Object.assign(document.createElement("div"), { role: "status", className: "unseen" });
document.body.append(announcer);
let reading, lastKey;

const isBusy = () => document.body.hasAttribute("aria-busy");
const isUnread = () => document.body.hasAttribute("data-unread");
const isTyping = (event) => event.target.matches("input:not([type=checkbox]), select, textarea");
const isPlainKey = (event) => !(event.ctrlKey || event.metaKey || event.altKey);

function announce(text, { visibly = false } = {}) {
  Object.assign(announcer, { textContent: text, className: visibly ? "notice warn toast" : "unseen" });
}

// A page takes no answer until it has been on the screen for a moment with the hands still. So
// neither a second press nor a word that was begun too early can answer for an unseen ticket.
function awaitReading() {
  document.body.toggleAttribute("data-unread", true);
  const own = (reading = {});
  requestAnimationFrame(() => setTimeout(() => own === reading && document.body.removeAttribute("data-unread"), READING_MS));
}

function refuseEarly(event) {
  if (!isBusy() && !isUnread()) return;
  event.preventDefault();
  announce("That came before this page could be read, so it was ignored.", { visibly: true });
}

async function fetchPage(url, options = {}) {
  const response = await fetch(url, { ...options, signal: AbortSignal.timeout(PATIENCE_MS) });
  return [response, parse(await response.text())];
}

function show(page) {
  document.title = page.title;
  for (const part of ["#top", "#alerts", "main"]) $(part).replaceWith(page.querySelector(part));
  const first = $("main [autofocus]");
  if (!first) scrollTo(0, 0);
  (first ?? $("main")).focus({ preventScroll: !first });
  announce(($("#last:not(.earlier) p") ?? $("#ticket-id") ?? $("main .notice") ?? $("h1"))?.textContent);
  document.dispatchEvent(new Event("shown"));
}

// Beneath an error, good news would be read as news of what has just failed.
function retireGoodNews() {
  $("#last .sent")?.replaceChildren("Earlier:");
  for (const notice of document.querySelectorAll("main .notice.good")) notice.classList.remove("good");
}

function showProblem(...words) {
  const problem = Object.assign(document.createElement("div"), { className: "notice bad problem" });
  problem.append(...words);
  $("#alerts .problem")?.remove();
  $("#alerts").append(problem);
  announce("");
  retireGoodNews();
}

async function go(url, options) {
  if (isBusy()) return;
  document.body.setAttribute("aria-busy", "true");
  document.dispatchEvent(new Event("leaving"));
  try {
    const [response, page] = await fetchPage(url, options);
    if (!response.ok && !response.redirected) {
      const status = `The console answered ${response.status} ${response.statusText}. Reload to see what was done.`;
      return showProblem(...(page.querySelector("#problem")?.childNodes ?? [status]));
    }
    // An answer to a form that is a page itself has no address that could be opened again.
    if (response.redirected || !options) history.replaceState(null, "", response.url);
    show(page);
  } catch {
    showProblem(options ? `Not confirmed: ${NO_ANSWER}. Try again, which cannot send anything twice.` : `Sorry, ${NO_ANSWER}.`);
  } finally {
    document.body.removeAttribute("aria-busy");
    awaitReading(); // After a failure too, since the hands may have gone on to the next ticket.
  }
}

addEventListener("submit", (event) => {
  const form = event.target;
  if (event.defaultPrevented || form.getAttribute("method") !== "post" || "plain" in form.dataset) return;
  event.preventDefault();
  const action = event.submitter?.getAttribute("formaction") ?? form.getAttribute("action");
  go(action, { method: "POST", body: new FormData(form, event.submitter) });
});

addEventListener("pointerdown", () => isUnread() && awaitReading());

addEventListener("click", (event) => {
  if (event.target.closest(ANSWERS)) refuseEarly(event);
  // The system may be set to allow a double click more time than a page waits.
  if (event.detail > 1 && event.target.closest("button:not([type=button])")) event.preventDefault();
  const link = event.target.closest("a[data-key]");
  if (!link || !isPlainKey(event)) return;
  event.preventDefault();
  go(link.href);
});

addEventListener("keydown", (event) => {
  const isAgain = event.key === lastKey;
  lastKey = event.key;
  if (isUnread()) awaitReading();
  if (event.key === "Enter" && event.target.id === "typed") refuseEarly(event);
  const presses = event.key === "Enter" ? "a, button, input" : event.key === " " && "button";
  if (event.repeat && presses && event.target.matches(presses)) event.preventDefault();

  const control = $(`[data-key="${CSS.escape(event.key)}"]`);
  if (!control || !isPlainKey(event) || isTyping(event)) return;
  event.preventDefault();
  if (event.repeat) return;
  // Undo is about the ticket that was read last, so it need not wait.
  if ("atOnce" in control.dataset && !isAgain) document.body.removeAttribute("data-unread");
  control.click();
});

// The cause is the server's markup, or this script's own words.
function showTrouble(cause) {
  const words = parse(cause ?? "").body;
  $("#trouble").hidden = !cause;
  if ($("#cause").textContent !== words.textContent) $("#cause").replaceChildren(...words.childNodes);
  if (cause || $("#alerts .problem")) retireGoodNews();
}

// Replaces only what differs, so that a selection, an open menu or a scrolled table stays as it is.
function patch(old, fresh) {
  if (old.isEqualNode(fresh)) return;
  if (!old.cloneNode().isEqualNode(fresh.cloneNode())) return old.replaceWith(fresh);
  const [olds, news] = [[...old.childNodes], [...fresh.childNodes]];
  const isAlike = (a, b) => a && b && a.cloneNode().isEqualNode(b.cloneNode());
  let next = null;
  while (isAlike(olds[0], news[0])) patch(olds.shift(), news.shift());
  while (isAlike(olds.at(-1), news.at(-1))) patch((next = olds.pop()), news.pop());
  if (olds.length === news.length) return olds.forEach((each, place) => patch(each, news[place]));
  for (const each of olds) each.remove();
  for (const each of news) old.insertBefore(each, next);
}

// What using a control would do. Its place on the page may have gone to another.
function purpose(control) {
  const { tagName, id, form, name, value, ariaLabel, textContent } = control;
  const fields = [...(form?.querySelectorAll("[type=hidden]") ?? [])].map((field) => field.value);
  const button = tagName === "BUTTON" && [form?.getAttribute("action"), fields, name, value];
  return JSON.stringify([tagName, button, id || control.getAttribute("href") || ariaLabel || textContent]);
}

function keepingFocus(change) {
  const focused = document.activeElement;
  if (!$("main").contains(focused)) return change();
  const wanted = purpose(focused);
  const twins = () => [...$("main").querySelectorAll(FOCUSABLE)].filter((each) => purpose(each) === wanted);
  const place = twins().indexOf(focused);
  change();
  const found = twins();
  const again = found.includes(focused) ? focused : (found[place] ?? found[0] ?? $("main"));
  if (again !== document.activeElement) again.focus({ preventScroll: true });
}

function keepFolds(old, fresh) {
  const named = (page, id) => [...page.querySelectorAll("details")].filter((fold) => fold.id === id);
  for (const fold of old.querySelectorAll("details")) {
    named(fresh, fold.id)[named(old, fold.id).indexOf(fold)]?.toggleAttribute("open", fold.open);
  }
}

function isEdited(field) {
  if (!field.options) return field.checked !== field.defaultChecked || (!/checkbox|radio/.test(field.type) && field.value !== field.defaultValue);
  return field.selectedIndex > -1 && field.selectedIndex !== Math.max(0, [...field.options].findIndex((each) => each.defaultSelected));
}

// Gives the cause, if the page has to stay out of date.
async function refresh() {
  const main = $("main");
  const [response, page] = await fetchPage(location.href);
  if (main !== $("main") || isBusy() || response.status === 401) return;
  if (response.status >= 500 && !$("#problem")) return "the console failed to update this page.";
  if (response.ok) document.title = page.title;
  const fresh = page.querySelector("main");
  keepFolds(main, fresh);
  if (main.isEqualNode(fresh) || main.matches(":active")) return;
  const edited = [...main.querySelectorAll("input:not([type=hidden]), select, textarea")].filter(isEdited);
  // A form that changes something must stay with the facts that it was filled in from.
  if (edited.some((field) => field.form?.getAttribute("method") === "post" || !field.id)) return "this page does not update while you fill in its form.";
  const answers = () => [...document.querySelectorAll(ANSWERS)].map(purpose).join();
  const before = answers();
  keepingFocus(() => {
    patch(main, fresh);
    for (const field of edited) if (!field.isConnected) document.getElementById(field.id)?.replaceWith(field);
  });
  if (answers() !== before) awaitReading();
  document.dispatchEvent(new Event("shown"));
}

async function beat() {
  try {
    const response = await fetch(document.body.dataset.pulse, { signal: AbortSignal.timeout(3 * PULSE_MS) });
    if (response.status === 401) return showTrouble("you have been signed out. Reload to sign in again.");
    const { trouble, open } = await response.json();
    if (trouble) showTrouble(trouble);
    for (const count of document.querySelectorAll("[data-open]")) {
      count.textContent = open[count.dataset.open]?.toLocaleString("en") ?? "";
    }
    const held = $("main[data-refresh]") ? await refresh() : null;
    showTrouble(trouble ?? held);
  } catch {
    showTrouble(`${NO_ANSWER}.`);
  }
}

async function keepBeating() {
  if (!document.hidden) await beat();
  setTimeout(keepBeating, PULSE_MS);
}
if (document.body.dataset.pulse) setTimeout(keepBeating, PULSE_MS);
awaitReading();
