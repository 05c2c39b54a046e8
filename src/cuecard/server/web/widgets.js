// The controls that answer a question. `answer(text, data)` sends a widget's value with the words that stand for it.

import { control } from "./content.js";
import { button, el, listed, picture } from "./dom.js";

const INPUT_TYPES = { email: "email", uri: "url", date: "date", time: "time" };
const LONGEST_TIMER = 2 ** 31 - 1;

const labelled = (label, input) => el("label", {}, el("span", {}, label), input);
const same = (one, other) => JSON.stringify(one) === JSON.stringify(other);

function form({ button_label = "Send" }, submit, ...fields) {
  const submitted = (event) => {
    event.preventDefault();
    submit();
  };
  return el("form", { submit: submitted }, fields, el("button.primary", {}, button_label));
}

export function locate() {
  return new Promise((resolve, reject) =>
    navigator.geolocation.getCurrentPosition(
      ({ coords }) => resolve({ lat: coords.latitude, lon: coords.longitude }),
      () => reject(new Error("The browser did not give your location.")),
    ),
  );
}

/** Checkboxes, of which between `least` and `most` must be ticked. */
function checkboxes(items, ticked, least = 0, most = items.length) {
  const boxes = items.map(({ value }) =>
    el("input", { type: "checkbox", checked: listed(ticked).some((one) => same(one, value)), change: check }),
  );
  const chosen = () => items.filter((_, at) => boxes[at].checked);
  function check() {
    const count = chosen().length;
    boxes[0]?.setCustomValidity(
      count < least ? `Choose at least ${least}.` : count > most ? `Choose at most ${most}.` : "",
    );
  }
  check();
  return { nodes: items.map((item, at) => el("label.option", {}, boxes[at], face(item))), chosen };
}

const face = ({ title, subtitle, image_url }) => [
  picture(image_url),
  el("span", {}, title, subtitle && el("small", {}, subtitle)),
];

function item_picker(config, answer) {
  const items = listed(config.items)
    .map((item) => (typeof item === "object" ? item : { title: item }))
    .map((item) => ({ value: item.title, ...item }));
  if (config.mode !== "multiple") {
    const tag = ({ value }) => (same(value, config.default_value) ? "button.option.suggested" : "button.option");
    return items.map((item) => button(tag(item), () => answer(item.title ?? item.value, item.value), face(item)));
  }
  const { nodes, chosen } = checkboxes(items, config.default_value, config.min_items ?? 1, config.max_items);
  const all = (key) => chosen().map((item) => item[key]);
  return form(config, () => answer(all("title").join(", ") || "None", all("value")), nodes);
}

/** The controls for a JSON Schema, with functions that give their value and its words. Empty is `undefined`. */
function field(schema, ui = {}, name = "", required = false, value = schema.default) {
  const { title = name, type, properties, minimum: min, maximum: max } = schema;
  const words = (text) => (text ? [`${title}: ${text}`] : []);
  const group = (nodes) => el("fieldset", {}, title && el("legend", {}, title), nodes);
  if (properties) {
    const names = [...new Set([...listed(ui["ui:order"]), ...Object.keys(properties)])].filter(
      (key) => properties[key],
    );
    const parts = names.map((key) =>
      field(properties[key], ui[key], key, schema.required?.includes(key), value?.[key]),
    );
    const read = () => Object.fromEntries(names.map((key, at) => [key, parts[at].read()]));
    return {
      node: group(parts.map((part) => part.node)),
      read,
      summary: () => parts.flatMap((part) => part.summary()),
    };
  }
  if (schema.items?.enum) {
    const items = schema.items.enum.map((one) => ({ title: one, value: one }));
    const { nodes, chosen } = checkboxes(items, value, schema.minItems, schema.maxItems);
    const read = () => chosen().map((item) => item.value);
    return { node: group(nodes), read, summary: () => words(read().join(", ")) };
  }
  if (type === "boolean") {
    const { nodes, chosen } = checkboxes([{ title, value: true }], value);
    return { node: nodes, read: () => chosen().length > 0, summary: () => words(chosen().length ? "yes" : "no") };
  }
  const [widget, numeric] = [ui["ui:widget"], type === "number" || type === "integer"];
  const common = {
    required,
    placeholder: ui["ui:placeholder"],
    minlength: schema.minLength,
    maxlength: schema.maxLength,
  };
  const typed = (text) =>
    [type, schema.items?.type].some((one) => one === "number" || one === "integer") ? +text : text;
  let input, parsed;
  if (schema.enum) {
    input = el(
      "select",
      { required },
      el("option"),
      schema.enum.map((one) => el("option", {}, String(one))),
    );
    parsed = () => schema.enum[input.selectedIndex - 1];
  } else if (type === "array") {
    input = el("textarea", { ...common, placeholder: "One on each line" });
    parsed = () => input.value.split("\n").filter(Boolean).map(typed);
  } else {
    const kind = numeric ? "number" : widget === "password" ? widget : INPUT_TYPES[schema.format];
    const pattern = schema.pattern && `.*(?:${schema.pattern}).*`; // HTML anchors a pattern, and JSON Schema does not
    const limits = { type: kind, min, max, step: type === "number" && "any", pattern };
    input = widget === "textarea" ? el("textarea", common) : el("input", { ...common, ...limits });
    parsed = () => typed(input.value);
  }
  input.value = listed(value).join("\n");
  return {
    node: labelled([title, schema.description && el("small", {}, schema.description)], input),
    read: () => (input.value ? parsed() : undefined),
    summary: () => words(input.value && widget === "password" ? "••••" : input.value),
  };
}

function schemaForm(config, answer) {
  const { node, read, summary } = field(config.schema ?? {}, config.ui_schema, "", true, config.default_value);
  return form(config, () => answer(summary().join("\n") || "Sent", read()), node);
}

function date_picker(config, answer) {
  const { min, max } = config.constraints ?? {};
  const input = el("input", { type: "date", required: true, min, max, value: config.default_value });
  const words = () => input.valueAsDate.toLocaleDateString(undefined, { dateStyle: "long", timeZone: "UTC" });
  return form(config, () => answer(words(), input.value), labelled("Date", input));
}

function numeric(config, answer) {
  const count = config.num_digits;
  const input = el("input", { inputmode: "numeric", required: true, pattern: `[0-9]{${count ?? "1,"}}` });
  return form(config, () => answer(input.value, input.value), labelled(count ? `${count} digits` : "Number", input));
}

function location(config, answer) {
  const start = config.default_value ?? config.center ?? {};
  const axis = (value, max) => el("input", { type: "number", step: "any", required: true, min: -max, max, value });
  const [lat, lon] = [axis(start.lat, 90), axis(start.lon, 180)];
  const give = (point) => answer(`${point.lat}, ${point.lon}`, point);
  const refused = el("small", { role: "alert" });
  return form(
    config,
    () => give({ lat: lat.valueAsNumber, lon: lon.valueAsNumber }),
    button(
      "button.option",
      () => locate().then(give, (error) => refused.replaceChildren(error.message)),
      "Use my location",
    ),
    refused,
    el("div.pair", {}, labelled("Latitude", lat), labelled("Longitude", lon)),
  );
}

function wait({ wait_time, description, button: stop }, answer, { id, since }) {
  const bar = el("progress", { "aria-label": "Waiting" });
  const left = Math.min(since + wait_time * 1000 - Date.now(), LONGEST_TIMER);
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

const WIDGETS = { item_picker, form: schemaForm, date_picker, numeric, location, wait, closed };

/** The widget of an `input_method` template. `origin` has its action's `id`, and `since` when it has been shown. */
export function widget({ type, payload }, send, origin) {
  const answer = (text, data, id) => send("user_message", { text: String(text), type, data }, id);
  const caption = payload.caption && el("strong", {}, payload.caption);
  const attributes = { role: "group", "aria-label": payload.caption, "data-widget": type, "data-class": payload.class };
  return el("div.card.widget", attributes, caption, WIDGETS[type](payload, answer, { send, ...origin }));
}
