// The Insights tab: choosing a period and a split, and reading the report.

import { byId, el, setText } from "../../dom.js";
import { conversationPath, download, explained, get } from "../api.js";
import { groupName, sections } from "./sections.js";

const PATIENCE_MS = 60_000;

const [period, since, until, split, group] = ["period", "since", "until", "split", "group"].map(byId);
let reading = new AbortController();
let shown = null; // the `query` and its `report`

const sayProblem = (text) => setText(byId("insights-problem"), text);

function chosenQuery() {
  const dates = { since: since.value || "all", until: until.value };
  return { ...(period.value === "dates" ? dates : { since: period.value }), by: split.value };
}

export async function showInsights() {
  for (const field of byId("query").querySelectorAll(".dates")) field.hidden = period.value !== "dates";
  reading.abort();
  const { signal } = (reading = new AbortController());
  const query = chosenQuery();
  byId("report").ariaBusy = true;
  setText(byId("covered"), "Counting…");
  try {
    shown = { query, report: await get("insights", query, { signal, patienceMs: PATIENCE_MS }) };
    sayProblem("");
  } catch (error) {
    if (signal.aborted) return;
    shown = null; // another period's figures must not stand under this choice
    sayProblem(`The figures could not be read. ${explained(error)}`);
  }
  byId("report").ariaBusy = null;
  listGroups();
  paint();
}

function listGroups() {
  const groups = shown?.report.groups ?? [];
  const chosen = group.value;
  const option = (one) => el("option", { value: one.key, selected: one.key === chosen }, groupName(shown.report, one));
  group.replaceChildren(el("option", { value: "" }, "The whole period"), ...groups.map(option));
  byId("group-field").hidden = groups.length === 0;
}

function paint() {
  if (!shown) {
    setText(byId("covered"), "");
    return byId("report").replaceChildren();
  }
  const { report } = shown;
  const moment = (text) => text.slice(0, 16).replace("T", " ");
  setText(byId("covered"), `${moment(report.since)} to ${moment(report.until)}, ${report.timezone}`);
  const figures = report.groups.find(({ key }) => key === group.value) ?? report;
  byId("report").replaceChildren(...sections(report, figures, { open, save }));
}

/** A trusted caller's report has ids, which are visitors' passwords. So the address gets the handle. */
async function open(conversation, action) {
  try {
    const { id } = await get(conversationPath(conversation));
    location.hash = action ? `inbox/${id}/${action}` : `inbox/${id}`;
  } catch (error) {
    sayProblem(`The conversation could not be opened. ${explained(error)}`);
  }
}

async function save(table) {
  try {
    await download(`insights/${table}.csv`, { ...shown.query, limit: 0 }, `${table}.csv`);
  } catch (error) {
    sayProblem(`The file could not be made. ${explained(error)}`);
  }
}

for (const field of [period, since, until, split]) field.onchange = showInsights;
group.onchange = paint;
byId("query").onsubmit = (event) => {
  event.preventDefault();
  showInsights();
};
