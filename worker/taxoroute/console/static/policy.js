// Fetches the plan while its page says that it is working, keeps the chosen category in view, and
// gives an override's form its further lines and what recent tickets hold.
const $ = (selector) => document.querySelector(selector);

async function openPlan(waiting) {
  const link = waiting.querySelector("a");
  link.hidden = true;
  try {
    const response = await fetch(link.href);
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    if (response.redirected) return location.replace(response.url);
    $("main").replaceWith(page.querySelector("main"));
    $("main").removeAttribute("data-refresh"); // Its address is that of the page that waits.
    $("main").focus({ preventScroll: true });
  } catch {
    waiting.querySelector("h2").textContent = "The console did not answer";
    waiting.querySelector("progress").remove();
    waiting.querySelector(".quiet").textContent = "Nothing was published, and your draft is kept.";
    link.hidden = false;
  }
}

async function offerFields(form) {
  const note = $("#offered");
  try {
    const { fields, text } = await (await fetch(form.dataset.offers)).json();
    for (const [number, { field, values }] of fields.entries()) {
      const list = Object.assign(document.createElement("datalist"), { id: `offered-${number}` });
      list.append(...values.map((value) => new Option("", value)));
      list.dataset.field = field;
      form.append(list);
      form.querySelector("#offered-fields").append(new Option(values.slice(0, 3).join(" · "), field));
    }
    form.querySelectorAll("[name=field]").forEach(offerValues);
    note.textContent = text;
  } catch {
    note.textContent = "The fields of recent tickets could not be fetched, so type the field yourself.";
  }
}

function offerValues(field) {
  const lists = [...field.form.querySelectorAll("datalist[data-field]")];
  const list = lists.find((each) => [field.value, `/${field.value}`].includes(each.dataset.field));
  field.closest(".sentence").querySelector("[name=value]").setAttribute("list", list?.id ?? "");
}

addEventListener("click", (event) => {
  const lines = event.target.closest(".lines");
  if (event.target.matches("[data-more]")) {
    const template = lines.querySelector("template");
    template.before(template.content.cloneNode(true));
    template.previousElementSibling.querySelector("input, select").focus();
  } else if (event.target.matches("[data-drop]")) {
    event.target.closest(".sentence").remove();
    lines.querySelector("[data-more]").focus();
  }
});

function onShown() {
  const rows = $("#tree .rows");
  const current = $("#tree .current");
  if (current) rows.scrollTop = current.offsetTop - rows.clientHeight / 2;
  if ($("#planning")) openPlan($("#planning"));
  if ($("#override")) offerFields($("#override"));
}

// Whoever types a threshold means that number.
addEventListener("input", (event) => {
  if (event.target.id === "threshold") event.target.form.querySelector("[value=own]")?.click();
  if (event.target.matches("#override [name=field]")) offerValues(event.target);
});
// A sheet's list of changes holds only for the answers that it was made with.
addEventListener("change", ({ target }) => {
  if (!target.matches("#sheet-answers :is(select, [name=keep_thresholds])")) return;
  target.form.elements.listed_for.value = "";
  target.form.querySelector("button").textContent = "Show what it changes";
  $("#listed")?.remove();
  $("#unlisted").hidden = false;
});
document.addEventListener("shown", onShown);
onShown();
