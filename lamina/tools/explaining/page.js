// Each linked element lists, in `data-lines`, the source lines that it is there for.
let held = null;

const linkedAt = (event) => event.target.closest("[data-lines]");

function light(element) {
  for (const old of document.querySelectorAll(".lit")) old.classList.remove("lit");
  if (!element) return;
  // Code shows each source line that went into it, and elsewhere only the code of its own definition.
  const [own, ...inlined] = element.dataset.lines.split(" ");
  const wanted = [`[data-lines~="${own}"]`, ...inlined.map((line) => `[data-lines="${line}"]`)];
  for (const match of document.querySelectorAll(wanted.join())) match.classList.add("lit");
}

// Scrolls each pane to its longest lit stretch, which is a loop rather than a hoisted constant.
function reveal() {
  for (const pane of document.querySelectorAll(".pane:not([hidden])")) {
    if (pane.contains(held)) continue;
    const lit = [...pane.querySelectorAll(".lit")].sort((a, b) => b.textContent.length - a.textContent.length);
    lit[0]?.scrollIntoView({ block: "nearest", inline: "nearest" });
  }
}

function hold(element) {
  held = element === held ? null : element;
  light(element);
  if (held) reveal();
}

function choose(tab) {
  for (const other of document.querySelectorAll("[role=tab]")) {
    other.setAttribute("aria-selected", other === tab);
    document.getElementById(other.getAttribute("aria-controls")).hidden = other !== tab;
  }
  if (held) reveal();
}

document.addEventListener("mouseover", (event) => held || light(linkedAt(event)));
document.addEventListener("keydown", (event) => event.key === "Escape" && hold(null));
document.addEventListener("click", (event) => {
  if (event.target.matches("[role=tab]")) choose(event.target);
  else if (getSelection().isCollapsed) hold(linkedAt(event));
});
