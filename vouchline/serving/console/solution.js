// Draws a solver's result as a table, a schedule, a graph or a conflict, followed by each of the model's attempts.

import { badge, card, h, svg, table } from "./dom.js";
import { caseAddress, counted, show } from "./values.js";

const STATUSES = {
  solved: ["Solved", "green"],
  infeasible: ["No solution", "red"],
  ambiguous: ["More than one solution", "amber"],
  needs_info: ["It needs to know more", "amber"],
  not_suitable: ["Not a problem for this solver", "slate"],
  error: ["It could not be solved", "red"],
};
const MOST_COLOURS = 12;
const WEEK = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];

const term = (value) => (Array.isArray(value) ? `(${value.map(term).join(", ")})` : show(value));

/** A colour for each value. One that names a colour gets that one, since a blue "red" would mislead. */
function colouring(values) {
  const all = [...new Set(values)].sort();
  const named = all.every((value) => /^[a-z]+$/.test(value) && CSS.supports("color", value));
  const colour = (value) => (named ? value : `hsl(${(215 + (360 * all.indexOf(value)) / all.length) % 360} 70% 55%)`);
  return (value) => (all.length <= MOST_COLOURS ? `--tone: ${colour(value)}` : null);
}

/** The solver sorts names by their letters, which would start a week on Friday. */
function inOrder(names) {
  const day = (name) => WEEK.findIndex((one) => name.length > 1 && one.startsWith(name.toLowerCase()));
  return names.every((name) => day(name) >= 0) ? names.toSorted((one, other) => day(one) - day(other)) : names;
}

/** A solution as a table. If every variable is a pair, it is a schedule, with the pair as row and column. */
function grid(rows, assigns) {
  if (!rows.length) return h("p.soft", "Nothing is chosen.");
  if (!assigns)
    return table(
      null,
      rows.map((row) => row.map(term)),
    );
  const tone = colouring(rows.map(([, value]) => term(value)));
  const cell = (value) => value !== undefined && h("span.value", { style: tone(term(value)) }, term(value));
  if (!rows.every(([variable]) => Array.isArray(variable) && variable.length === 2)) {
    return table(
      ["Variable", "Value"],
      rows.map(([variable, value]) => [term(variable), cell(value)]),
    );
  }
  const cells = new Map(rows.map(([pair, value]) => [term(pair), value]));
  const [down, across] = [0, 1].map((side) => inOrder([...new Set(rows.map(([pair]) => term(pair[side])))]));
  return table(
    ["", ...across],
    down.map((row) => [h("b", row), ...across.map((column) => cell(cells.get(`(${row}, ${column})`)))]),
  );
}

function graph({ assignment, edges }) {
  const values = new Map(Object.entries(assignment).map(([name, value]) => [name, term(value)]));
  const joined = edges.filter((edge) => edge.every((name) => values.has(name)));
  if (!joined.length) return null;
  const radius = Math.max(110, 9 * values.size);
  const tone = colouring(values.values());
  const turn = (place) => (2 * Math.PI * place) / values.size;
  const at = new Map(
    [...values.keys()].map((name, place) => [name, [radius * Math.sin(turn(place)), -radius * Math.cos(turn(place))]]),
  );
  const node = ([name, [x, y]]) => [
    svg("circle", { cx: x, cy: y, r: 23, style: tone(values.get(name)) }, svg("title", `${name}: ${values.get(name)}`)),
    svg("text", { x, y: y + 4, "text-anchor": "middle" }, name.slice(0, 6)),
  ];
  const half = radius + 28;
  const attributes = {
    viewBox: `${-half} ${-half} ${2 * half} ${2 * half}`,
    style: `max-width: ${2 * half}px`,
    role: "img",
    "aria-label": "The solution as a graph",
  };
  return svg(
    "svg.graph",
    attributes,
    joined.map(([one, other]) => svg("path", { d: `M${at.get(one)}L${at.get(other)}` })),
    [...at].map(node),
  );
}

function conflict({ core, minimal }) {
  if (!core.length) return h("p", "Its rules contradict each other.");
  const one = ({ words, code, line, trusted, instances }) =>
    h(
      "li",
      words ? h("mark", words) : `Line ${line}`,
      trusted && [" ", badge("a rule of the app")],
      h("pre", [code, ...instances.map((each) => `with ${each}`)].join("\n")),
    );
  return [
    h("p", "These cannot all hold.", minimal && " Each of them is needed for the conflict."),
    h("ul.conflict", core.map(one)),
  ];
}

function program({ setup, constraints, objective }) {
  const rules = (constraints ?? []).map(({ quote, code }) => `% ${quote}\n${code}`);
  return [setup, ...rules, objective].filter(Boolean).join("\n\n");
}

function attempt({ objection, draft }, place, all) {
  const title = h(
    "header",
    h("b", place ? `Repair ${place}` : "First attempt"),
    objection ? badge(objection[0], "amber") : badge("accepted", "green"),
  );
  const code =
    draft && h("details", { open: place === all.length - 1 }, h("summary", "Its program"), h("pre", program(draft)));
  return h("li", title, objection && h("p.lines", objection.slice(1).join("\n")), code);
}

/** The cards of a result. `asking` is the form for the solver's questions, if it has any. */
export function solution(found, isReviewer, asking) {
  const [title, tone] = STATUSES[found.status];
  const assigns = Object.keys(found.assignment).length > 0;
  let proof = "";
  if (found.optimal !== null) proof = found.optimal ? ", proved optimal" : ", not proved optimal";
  const tried = found.rounds.length > 1 || found.rounds.some((one) => one.draft);
  return [
    h(
      "section.card.solution",
      h(
        "header",
        h("h2", { class: tone }, title),
        isReviewer && h("a", { href: caseAddress(found.case) }, "Open its chain"),
      ),
      found.cost.length > 0 && h("p", `At a cost of ${found.cost.join(", ")}${proof}.`),
      found.message && h("p.lines", found.message),
      asking,
      found.status === "infeasible" && conflict(found),
      found.status === "solved" && [graph(found), grid(found.rows, assigns)],
      found.witnesses.map((rows, place) => [h("h3", place ? "Another" : "One solution"), grid(rows, assigns)]),
    ),
    tried && card(counted(found.rounds.length, "attempt"), h("ol.chain", found.rounds.map(attempt))),
  ];
}
