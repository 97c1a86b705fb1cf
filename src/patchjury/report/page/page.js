"use strict";
// Every string here is someone else's, so it enters the page only as a text node.

const byId = (id) => document.getElementById(id);
const { items, patches } = JSON.parse(byId("data").textContent);
const logs = new Map([...document.querySelectorAll("[data-log]")].map((node) => [node.dataset.log, node]));
const rows = [...document.querySelectorAll("#grid tbody tr")];
const HIDDEN = /[\0-\x08\x0b\x0c\x0e-\x1f\x7f\u202a-\u202e\u2066-\u2069]/g;
const IDENTIFIER = /\b\w*(?:[a-z]_[a-z]|[a-z][A-Z])\w*/g;
// The column of the patches' names, to the left of the items.
const NAME = -1;
const chosen = { patch: null, item: NAME, tab: "diff" };
let diff = null;

function element(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  const spelled = (text) => text.replace(HIDDEN, (c) => `\\u${c.charCodeAt(0).toString(16).padStart(4, "0")}`);
  for (const child of children.flat()) if (child) node.append(typeof child === "string" ? spelled(child) : child);
  return node;
}

const pieces = (text) => text.split(/`([^`\n]+)`/);
const prose = (text) => pieces(text).map((piece, index) => (index % 2 ? element("code", "", piece) : piece));
const tag = (text) => [" ", element("span", "tag", text)];
const stateOf = (verdict) => (verdict ? (verdict.met ? "met" : "unmet") : "none");
const cell = (patch, item) => rows[patch].querySelectorAll("button")[item + 1];

/** The heaviest unmet item, or else the heaviest. */
function mostTelling(patch) {
  const urgency = (index) => items[index].weight + (patch.verdicts[index].met ? 0 : 3);
  const judged = [...items.keys()].filter((index) => patch.verdicts[index]);
  return judged.sort((a, b) => urgency(b) - urgency(a))[0] ?? NAME;
}

function choose(patchIndex, itemIndex, { toDiff = true } = {}) {
  const patch = patches[patchIndex];
  const isNew = patchIndex !== chosen.patch;
  chosen.patch = patchIndex;
  chosen.item = itemIndex === NAME ? mostTelling(patch) : itemIndex;
  if (toDiff) chosen.tab = "diff";
  if (isNew) {
    diff = drawDiff(patch);
    drawChecklist(patch);
  }
  rows.forEach((row, index) => row.classList.toggle("chosen", index === patchIndex));
  for (const node of document.querySelectorAll("[aria-current]")) node.removeAttribute("aria-current");
  for (const node of document.querySelectorAll('#grid [tabindex="0"]')) node.tabIndex = -1;
  cell(patchIndex, itemIndex).tabIndex = 0;
  cell(patchIndex, chosen.item).setAttribute("aria-current", "true");
  const entry = byId("checklist").querySelectorAll("button")[chosen.item];
  entry?.setAttribute("aria-current", "true");
  drawEvidence(patch, highlight(patch.verdicts[chosen.item]));
  drawWork(patch);
  if (entry && document.activeElement !== entry) centre(byId("checklist"), entry);
}

function centre(container, node) {
  const offset = node.getBoundingClientRect().top - container.getBoundingClientRect().top;
  container.scrollTop += offset - Math.min(container.clientHeight / 3, 160);
}

function drawEvidence(patch, caption) {
  const item = items[chosen.item];
  const verdict = patch.verdicts[chosen.item];
  const aside = (...text) => element("p", "aside", ...text);
  const pill = (kind, text) => element("span", `pill ${kind}`, text);
  if (!verdict) {
    const kind = patch.accepted ? "good" : patch.score === null ? "unknown" : "bad";
    const heading = element("h2", "", pill(kind, patch.standing), patch.title);
    const notes = patch.notes.map((note) => element("p", "", note));
    byId("evidence").replaceChildren(heading, ...notes, aside("No rubric item was judged for this patch."));
    return;
  }
  const title = element("span", "aside", `${item.importance} · ${patch.title}`);
  const parts = [
    element("h2", "", verdict.met ? pill("good", "Met") : pill("bad", "Unmet"), item.id, title),
    element("p", "", prose(item.text)),
    element("blockquote", stateOf(verdict), prose(verdict.evidence)),
    aside(...caption),
    verdict.test && aside("A test seems to cover it: ", element("code", "", verdict.test)),
    verdict.untested && aside("No test seems to cover this behaviour."),
    verdict.wavered && element("p", "note", "The judge's votes disagreed."),
  ];
  byId("evidence").replaceChildren(...parts.filter(Boolean));
}

function drawChecklist(patch) {
  const scores = new Map(patch.axes);
  const nodes = patch.verdicts.some(Boolean) ? patch.notes.map((note) => element("p", "note", note)) : [];
  if (patch.made) nodes.unshift(element("p", "aside", patch.made));
  items.forEach((item, index) => {
    if (item.axis !== items[index - 1]?.axis) nodes.push(axisHeading(item.axis, scores.get(item.axis)));
    const verdict = patch.verdicts[index];
    const mark = element("i", `mark ${stateOf(verdict)} w${item.weight}`);
    Object.assign(mark, { role: "img", ariaLabel: verdict ? stateOf(verdict) : "not judged" });
    const tags = [item.weight === 3 && item.importance, verdict?.untested && "no test"].filter(Boolean);
    const label = [element("b", "", item.id), " ", ...prose(item.text), ...tags.flatMap(tag)];
    const button = element("button", "", mark, element("span", "", label));
    button.onclick = () => reveal(chosen.patch, index);
    nodes.push(button);
  });
  byId("checklist").replaceChildren(...nodes);
  byId("checklist").hidden = !nodes.length;
}

function axisHeading(axis, score) {
  if (score === undefined) return element("h3", "", axis);
  const fill = element("i");
  fill.style.width = `${score * 100}%`;
  return element("h3", "", axis, element("span", score === 1 ? "bar yes" : "bar", fill), element("b", "", score.toFixed(2)));
}

function drawDiff(patch) {
  const lines = [];
  const files = new Map();
  const root = element("div", "diff", !patch.files.length && element("p", "empty", "Nothing was changed."));
  for (const file of patch.files) {
    const counts = [element("span", "plus", `+${file.added}`), element("span", "minus", `−${file.removed}`)];
    const node = element("section", "file", element("h3", "", file.path, element("span", "aside", file.kind), counts));
    for (const row of file.rows) {
      if (!row) {
        node.append(element("div", "gap", "⋯"));
        continue;
      }
      const [mark, before, after, text] = row;
      const margin = [before, after, mark].map((label) => element("i", "", String(label ?? "")));
      const kind = { "+": "row added", "-": "row removed" }[mark] ?? "row";
      const line = node.appendChild(element("div", kind, margin, element("span", "", text)));
      lines.push({ node: line, path: file.path, number: after, changed: mark !== " ", text });
    }
    if (file.cut) node.append(element("p", "empty", `${file.cut.toLocaleString("en")} more lines are not shown here.`));
    files.set(file.path, root.appendChild(node));
  }
  return { root, lines, files };
}

/** Light the line that the judge named, or else the changed lines that best match its words. Say which. */
function highlight(verdict) {
  for (const node of diff.root.querySelectorAll(".lit")) node.classList.remove("lit");
  diff.target = null;
  if (!verdict) return [];
  const [path, number] = verdict.place ?? [];
  const changed = diff.lines.filter((line) => line.changed && (!path || line.path === path));
  const quotes = pieces(verdict.evidence).filter((piece, index) => index % 2 && piece.length > 3);
  const names = [...quotes, ...(verdict.evidence.match(IDENTIFIER) ?? [])];
  const place = element("code", "", number ? `${path}:${number}` : path);
  const choices = number
    ? [[diff.lines.filter((line) => line.path === path && line.number === number), place, " is highlighted in the diff."]]
    : [
        [bestMatches(changed, quotes), "The lines that the evidence quotes are highlighted."],
        [bestMatches(changed, verdict.test?.match(IDENTIFIER)?.slice(-1) ?? []), "The test for it is highlighted."],
        [bestMatches(changed, names), "Lines with the names in the evidence are highlighted."],
        [path ? changed : [], "The changes to ", place, " are highlighted."],
      ];
  const nothing = path ? [[], place, " is outside the lines of the diff."] : [[], "The judge named no line."];
  const [lit, ...caption] = choices.find(([lines]) => lines.length) ?? nothing;
  for (const line of lit) line.node.classList.add("lit");
  if (!lit.length) diff.files.get(path)?.classList.add("lit");
  diff.target = lit[0]?.node ?? diff.files.get(path);
  return caption;
}

function bestMatches(lines, words) {
  const counts = lines.map((line) => words.filter((word) => line.text.includes(word)).length);
  const most = counts.reduce((a, b) => Math.max(a, b), 1);
  return lines.filter((_, index) => counts[index] === most);
}

function drawWork(patch) {
  const tabs = new Map([["diff", "Diff"]]);
  if (logs.has(`attempts/${patch.id}`)) tabs.set("log", "Log");
  for (const agent of logs.keys()) if (!agent.startsWith("attempts/")) tabs.set(agent, `${agent.split("/")[0]}'s log`);
  if (!tabs.has(chosen.tab)) chosen.tab = "diff";
  const buttons = [...tabs].map(([name, label]) => {
    const button = element("button", "", label[0].toUpperCase() + label.slice(1));
    const isOpen = name === chosen.tab;
    Object.assign(button, { role: "tab", ariaSelected: String(isOpen), tabIndex: isOpen ? 0 : -1 });
    button.onclick = () => {
      chosen.tab = name;
      drawWork(patch);
      byId("tabs").querySelector('[tabindex="0"]').focus();
    };
    return button;
  });
  byId("tabs").replaceChildren(...buttons);
  const panel = byId("panel");
  const content = chosen.tab === "diff" ? diff.root : drawLog(chosen.tab === "log" ? `attempts/${patch.id}` : chosen.tab);
  if (panel.firstChild !== content) {
    panel.replaceChildren(content);
    panel.scrollTop = 0;
  }
  if (chosen.tab === "diff" && diff.target) centre(panel, diff.target);
}

function drawLog(agent) {
  const entries = JSON.parse(logs.get(agent).textContent).map(({ kind, text, images = [] }) => {
    const pictures = images.map(([alt, src]) => Object.assign(element("img"), { alt, src }));
    return element("div", `entry ${kind}`, element("h3", "", kind), element("div", "", element("pre", "", text), pictures));
  });
  return element("div", "", entries);
}

function reveal(patch, item) {
  choose(patch, item, { toDiff: item !== NAME });
  history.replaceState(null, "", `#${patches[patch].id}/${encodeURIComponent(items[chosen.item]?.id ?? "")}`);
  byId("evidence").scrollIntoView({ block: "nearest" });
}

function positionOf(button) {
  const row = button.closest("tr");
  return [rows.indexOf(row), [...row.querySelectorAll("button")].indexOf(button) - 1];
}

function onGridKey(event) {
  if (!event.target.matches("button") || event.altKey || event.metaKey) return;
  const step = {
    ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1],
    PageUp: [-10, 0], PageDown: [10, 0], Home: [0, -Infinity], End: [0, Infinity],
  }[event.key];
  if (!step) return;
  event.preventDefault();
  const [row, column] = positionOf(event.target);
  const patch = Math.max(0, Math.min(patches.length - 1, row + step[0]));
  const item = Math.max(NAME, Math.min(items.length - 1, column + step[1]));
  choose(patch, item, { toDiff: item !== NAME });
  cell(patch, item).focus();
}

function onTabKey(event) {
  const neighbour = { ArrowLeft: "previousElementSibling", ArrowRight: "nextElementSibling" }[event.key];
  if (neighbour) event.target[neighbour]?.click();
}

byId("theme").onclick = () => {
  const { dataset } = document.documentElement;
  const isDark = dataset.theme ? dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  dataset.theme = isDark ? "light" : "dark";
};
for (const node of document.querySelectorAll(".prose")) node.replaceChildren(element("span", "", prose(node.textContent)));
if (patches.length) {
  byId("grid").onclick = ({ target }) => target.closest("button") && reveal(...positionOf(target.closest("button")));
  byId("grid").onkeydown = onGridKey;
  byId("tabs").onkeydown = onTabKey;
  const [patchId, itemId] = location.hash.slice(1).split("/");
  const linked = Math.max(0, patches.findIndex((patch) => patch.id === patchId));
  choose(linked, items.findIndex((item) => encodeURIComponent(item.id) === itemId));
}
