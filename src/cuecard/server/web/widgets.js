// The controls that answer a question. `answer(text, data)` sends a widget's value with the words that stand for it.

import { whileHeld } from "./chat/taps.js";
import { control } from "./content.js";
import { button, el } from "./dom.js";
import { itemPicker } from "./widgets/choices.js";
import { Entry } from "./widgets/entry.js";
import { schemaForm } from "./widgets/fields.js";
import { form } from "./widgets/form.js";
import { readNumber, writeNumber } from "./widgets/numbers.js";
import { openAtStart } from "./widgets/opening.js";
import { reasonFor, writeDay } from "./widgets/reasons.js";
import { t } from "./words.js";

const LONGEST_TIMER = 2 ** 31 - 1;
const LAST_DAY = "9999-12-31";

export function locate() {
  return new Promise((resolve, reject) =>
    navigator.geolocation.getCurrentPosition(
      ({ coords }) => resolve({ lat: coords.latitude, lon: coords.longitude }),
      () => reject(new Error(t("no_location"))),
    ),
  );
}

function datePicker(config, answer, question) {
  const { min, max } = config.constraints ?? {};
  const input = el("input", { type: "date", required: true, min, max: max || LAST_DAY, value: config.default_value });
  function problem() {
    if (input.validity.rangeUnderflow) return reasonFor({ keyword: "min_date", limit: input.min });
    if (input.validity.rangeOverflow) return reasonFor({ keyword: "max_date", limit: input.max });
    return input.value ? null : t("type_date");
  }
  const entry = new Entry([], [input], { problem });
  const submit = () => answer(writeDay(input.value), input.value);
  return form(config, question, [entry], entry.labelled({ title: t("date") }), submit);
}

function numeric(config, answer, question) {
  const count = config.num_digits;
  const input = el("input", { inputmode: "numeric", required: true, autocomplete: "off" });
  const digits = () => input.value.normalize("NFKC").replace(/\s/g, "");
  function problem() {
    if (!/^\d+$/.test(digits())) return t("type_digits");
    return count && digits().length !== count ? reasonFor({ keyword: "num_digits", limit: count }) : null;
  }
  const entry = new Entry([], [input], { problem });
  const title = count ? t("digits", { count }) : t("number");
  return form(config, question, [entry], entry.labelled({ title }), () => answer(digits(), digits()));
}

function coordinate(name, title, initial, limit) {
  const input = el("input", { required: true, value: initial == null ? "" : writeNumber(initial) });
  const read = () => readNumber(input.value);
  function problem() {
    if (!input.value.trim()) return t("refused_required");
    const { value, problem: key } = read();
    if (key) return t(key);
    if (value < -limit) return reasonFor({ keyword: "minimum", limit: -limit });
    return value > limit ? reasonFor({ keyword: "maximum", limit }) : null;
  }
  const entry = new Entry([name], [input], { problem });
  return { entry, node: entry.labelled({ title }), value: () => read().value };
}

function location(config, answer, question) {
  const start = config.default_value ?? config.center ?? {};
  const lat = coordinate("lat", t("latitude"), start.lat, 90);
  const lon = coordinate("lon", t("longitude"), start.lon, 180);
  const give = (point) => answer(`${point.lat}, ${point.lon}`, point);
  const refused = el("small.reason", { role: "alert" });
  const find = ({ currentTarget }) =>
    whileHeld(currentTarget, locate()).then(give, (error) => refused.replaceChildren(error.message));
  const nodes = [button("button.option", find, t("use_location")), refused, el("div.pair", {}, lat.node, lon.node)];
  return form(config, question, [lat.entry, lon.entry], nodes, () => give({ lat: lat.value(), lon: lon.value() }));
}

function wait({ wait_time, description, button: stop }, answer, { id, since }) {
  const bar = el("progress", { "aria-label": t("widget_waiting") });
  const left = Math.min(since + Number(wait_time) * 1000 - Date.now(), LONGEST_TIMER);
  // Each open tab reports the timeout, so they share one id.
  if (wait_time != null) setTimeout(() => bar.isConnected && answer("", { timeout: true }, `timeout-${id}`), left);
  const title = stop?.title ?? stop;
  return [
    el("p", {}, description),
    bar,
    stop && button("button.option", () => answer(title, { event: stop.event ?? title }), title),
  ];
}

const closed = ({ description, button: one }, _, { send }) => [
  el("p", {}, description),
  one && el("div.controls", {}, control(one, send)),
];

const WIDGETS = { item_picker: itemPicker, form: schemaForm, date_picker: datePicker, numeric, location, wait, closed };

/** The widget of an `input_method` template. `origin` has its action's `id`, and `since` when it has been shown. */
export function widget({ payload, ...given }, send, origin) {
  const { type } = given;
  function answer(text, data, id) {
    const isPrivate = Boolean(given.private || node.querySelector("[type=password]"));
    send("user_message", { text: String(text), type, data }, id, isPrivate);
  }
  const caption = payload.caption && el("strong", {}, payload.caption);
  const attributes = { role: "group", "aria-label": payload.caption, "data-widget": type, "data-class": payload.class };
  const node = el(
    "div.card.widget",
    attributes,
    caption,
    WIDGETS[type](payload, answer, { ...given, send, ...origin }),
  );
  openAtStart(node);
  return node;
}
