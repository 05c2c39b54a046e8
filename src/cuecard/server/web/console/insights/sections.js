// The parts of a report. `act` can `open(conversation, action)`, and `save(table)` as CSV.

import { button, el } from "../../dom.js";
import { fold } from "../../drawing.js";
import { counted, dollars, duration, number, percent } from "../format.js";
import { bar, columns, legend, swatch } from "./charts.js";
import { OUTCOMES, STEPS, TOKENS } from "./meanings.js";
import { table } from "./table.js";

const DAY = new Intl.DateTimeFormat("en", { month: "short", day: "numeric", timeZone: "UTC" });
const VERSION_CHARACTERS = 7;
const FUNNEL_BAR = [STEPS[1], { key: "unanswered", name: "Reached, and not answered" }];

const column = ({ key, name }) => [name, (row) => number(row[key])];
const cost = (row) => (row.model_requests ? dollars(row.cost) : "–");
const REQUESTS = column({ key: "model_requests", name: "Requests" });
const ALL_TOKENS = column({ key: "tokens", name: "Tokens" });
const COST = ["Cost", cost];

const shortVersion = (key) => key.slice(0, VERSION_CHARACTERS) || "unknown";
const none = (text) => el("p.none", {}, text);

export function groupName({ by }, { key, since }) {
  return by === "day" ? key : `${shortVersion(key)}, from ${since.slice(0, 10)}`;
}

/** `figures` is the report itself, or the one of its groups that has been chosen. */
export function sections(report, figures, act) {
  const csv = (name) => {
    const attributes = { type: "button", "aria-label": `Download ${name}.csv`, click: () => act.save(name) };
    return el("button.secondary", attributes, "CSV");
  };
  return [
    headlines(figures),
    outcomes(figures, csv),
    report.groups.length > 0 && comparison(report),
    notUnderstood(figures, csv, act),
    noArticle(figures, csv, act),
    funnels(figures, csv),
    models(figures, csv),
    conversations(figures, csv, act),
  ].filter(Boolean);
}

function panel(tag, title, meaning, control, ...content) {
  return el(`${tag}.panel`, {}, el("div.top", {}, el("h2", {}, title), control), el("p.meaning", {}, meaning), content);
}

function headlines(figures) {
  const { conversations: all, finished, ratings, transferred, transfers_timed_out: timedOut } = figures;
  const tile = (name, value, meaning) =>
    el("div", {}, el("dt", {}, name), el("dd.value", {}, value), el("dd.meaning", {}, meaning));
  const wait = (name, { count, median, p90, longest }, meaning) => {
    const spread = `Of ${number(count)}, nine in ten waited at most ${duration(p90)}, and the longest ${duration(longest)}.`;
    return tile(name, duration(median), count ? `${meaning} ${spread}` : meaning);
  };
  return el(
    "dl.headlines",
    {},
    tile(
      "Conversations",
      number(all),
      "Those that began in the period. A return after an end or 24 hours counts again.",
    ),
    tile(
      "Finished by the bot",
      percent(finished, all),
      `${number(finished)} of ${counted(all, "conversation")}. It does not say that the answer was right.`,
    ),
    tile(
      "Ratings",
      `${number(ratings.up)} up · ${number(ratings.down)} down`,
      "Messages that were rated in the period, each with its latest rating.",
    ),
    wait("First reply", figures.first_reply_seconds, "The median, from a customer's first input to a whole reply."),
    wait("Wait for an operator", figures.operator_wait_seconds, "The median, from entering the queue to being taken."),
    tile(
      "Transferred",
      number(transferred),
      `Conversations that were put in the queue. In ${number(timedOut)} of them, nobody came in time.`,
    ),
  );
}

function outcomes(figures, csv) {
  const all = figures.conversations;
  const name = (one) => [swatch(one.key), one.name, el("small", {}, one.meaning)];
  const numbers = table("Outcomes", OUTCOMES, [
    ["Outcome", name],
    ["Count", ({ key }) => number(figures[key])],
    ["Share", ({ key }) => percent(figures[key], all)],
  ]);
  const content = all ? [bar(figures, OUTCOMES, all), numbers] : none("No conversation began in this period.");
  return panel("section.outcomes", "How conversations ended", "Each has exactly one outcome.", csv("summary"), content);
}

function comparison(report) {
  const { by, groups } = report;
  const label = ({ key }) => (by === "day" ? DAY.format(new Date(key)) : shortVersion(key));
  const numbers = () =>
    table(`Figures by ${by}`, groups, [
      [by === "day" ? "Day" : "Version", (group) => groupName(report, group)],
      column({ key: "conversations", name: "Conversations" }),
      ...OUTCOMES.map(column),
      ["Share finished", (group) => percent(group.finished, group.conversations)],
      ["Rated up", ({ ratings }) => number(ratings.up)],
      ["Rated down", ({ ratings }) => number(ratings.down)],
      ["First reply", (group) => duration(group.first_reply_seconds.median)],
      ["Wait for an operator", (group) => duration(group.operator_wait_seconds.median)],
      column({ key: "not_understood_count", name: "Not understood" }),
      column({ key: "no_article_count", name: "No article" }),
      REQUESTS,
      ...TOKENS.map(column),
      COST,
    ]);
  const where = by === "day" ? "on the day" : "for the version of the bot";
  const meaning = `A conversation counts ${where} on which it began, and a request where it was made.`;
  if (!report.conversations && !report.tokens) {
    return panel("section.comparison", `By ${by}`, meaning, null, none("There is nothing to compare in this period."));
  }
  return panel(
    "section.comparison",
    `By ${by}`,
    meaning,
    null,
    columns(`Conversations by ${by}`, groups, OUTCOMES, label),
    report.tokens > 0 && columns(`Tokens by ${by}`, groups, TOKENS, label),
    fold("comparison", el("summary", {}, `The numbers by ${by}`), numbers),
  );
}

function notUnderstood(figures, csv, act) {
  const meaning = `Messages that no question or trigger could use: ${number(figures.not_understood_count)} in all.`;
  const content = frequent("Message", figures.not_understood, act) ?? none("No message went unused.");
  return panel("section", "Not understood", meaning, csv("not_understood"), content);
}

function noArticle(figures, csv, act) {
  const meaning = `Searches of the articles that found nothing: ${number(figures.no_article_count)} in all.`;
  const content = frequent("Search", figures.no_article, act) ?? none("No search came up empty.");
  return panel("section", "No article found", meaning, csv("no_article"), content);
}

/** A text opens the latest place where it was written, and the numbers under it open the ones before. */
function frequent(heading, texts, act) {
  if (texts.length === 0) return null;
  const opener = ({ conversation, action }, label, attributes = {}) =>
    el("button.link", { type: "button", click: () => act.open(conversation, action), ...attributes }, label);
  const earlier = (example, at) => opener(example, String(at + 1), { "aria-label": `Earlier case ${at + 1}` });
  const name = ({ text, question, examples: [latest, ...others] }) => [
    opener(latest, el("bdi", {}, text.trim() || "(no text)")),
    question && el("small", {}, `At “${question}”`),
    others.length > 0 && el("small.earlier", {}, "Earlier:", others.map(earlier)),
  ];
  return table(`${heading}, most frequent first`, texts, [
    [heading, name],
    column({ key: "count", name: "Times" }),
    column({ key: "conversations", name: "Conversations" }),
  ]);
}

function funnels(figures, csv) {
  const steps = STEPS.map(({ name, meaning }) => [" ", el("b", {}, name), `: ${meaning}.`]);
  const funnel = ({ dialog, questions }) => {
    const most = Math.max(...questions.map(({ reached }) => reached));
    const name = (one) => {
      const unanswered = Math.max(0, one.reached - one.answered);
      return [el("bdi", {}, one.question), bar({ ...one, unanswered }, FUNNEL_BAR, most || 1)];
    };
    return [el("h3", {}, dialog), table(`Funnel of ${dialog}`, questions, [["Question", name], ...STEPS.map(column)])];
  };
  const content = figures.funnels.length
    ? [figures.funnels.map(funnel), legend(FUNNEL_BAR)]
    : none("No question was asked.");
  const meaning = ["Each figure counts conversations, once for a question.", steps];
  return panel("section.wide.funnels", "Funnels", meaning, csv("funnels"), content);
}

function models(figures, csv) {
  const { unpriced_requests: unpriced, estimated_requests: estimated } = figures;
  const meaning = [
    "Requests that a model answered, with the tokens that its provider reported. Cached tokens are part of the prompts.",
    " The cost is an estimate in US dollars, from list prices.",
    unpriced > 0 && ` It leaves out ${counted(unpriced, "request")} with no known price.`,
    estimated > 0 && ` The tokens of ${counted(estimated, "request")} are estimated from the text.`,
  ];
  const numbers = table(
    "Models",
    [...figures.models, { ...figures, model: "All models" }],
    [
      ["Model", ({ model }) => model || "(unnamed)"],
      REQUESTS,
      column({ key: "prompt_tokens", name: "Prompt" }),
      column({ key: "cached_tokens", name: "Cached" }),
      column({ key: "completion_tokens", name: "Completion" }),
      COST,
    ],
  );
  return panel(
    "section",
    "Models",
    meaning,
    csv("models"),
    figures.models.length ? numbers : none("No model was asked."),
  );
}

function conversations({ usage_by_conversation: usage }, csv, act) {
  const name = ({ conversation }) => button("button.link.id", () => act.open(conversation), conversation);
  const numbers = table("Tokens by conversation", usage, [["Conversation", name], REQUESTS, ALL_TOKENS, COST]);
  const meaning = "The conversations that used the most tokens in the period.";
  const content = usage.length ? numbers : none("No conversation used any.");
  return panel("section", "Tokens by conversation", meaning, csv("conversations"), content);
}
