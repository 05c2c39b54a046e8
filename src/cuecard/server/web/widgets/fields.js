// A form from a JSON Schema. A field has its `node` and `entries`, `read()` for its value, and `summary()` for its words.
// The value of an empty field is `undefined`.

import { el, listed } from "../dom.js";
import { asText, same } from "../json.js";
import { t } from "../words.js";
import { checkboxes } from "./choices.js";
import { Entry, requiredMark } from "./entry.js";
import { form } from "./form.js";
import { readNumber, writeNumber } from "./numbers.js";
import { flattened } from "./schema.js";

const INPUT_TYPES = { email: "email", uri: "url", date: "date", time: "time" };
const MAX_DEPTH = 5; // a schema can refer to itself
const MASK = "••••";

const isNumeric = ({ types }) => types.includes("number") || types.includes("integer");
const line = ({ title }, words) => (words ? [title ? `${title}: ${words}` : words] : []);
const optionsOf = ({ options }) => options.map(({ value, title }) => ({ value, title: title ?? asText(value) }));

export function schemaForm(config, answer, question) {
  const root = config.schema ?? {};
  const place = { root, path: [], ui: config.ui_schema ?? {}, required: true, needed: () => true };
  const { node, entries, read, summary } = field(root, place, config.default_value);
  const note = node.querySelector(".required") && el("small", { "aria-hidden": "true" }, `* ${t("required")}`);
  return form(config, question, entries, [note, node], () => answer(summary().join("\n") || t("sent"), read() ?? {}));
}

/** `place.required` is whether its object requires it, and `place.needed()` whether that object must be given. */
function field(given, place, initial) {
  const schema = flattened(given, place.root);
  const value = initial === undefined ? schema.default : initial;
  const isNullable = schema.types.includes("null") || schema.options?.some((option) => option.value === null);
  const label = {
    title: schema.title ?? place.path.at(-1),
    description: schema.description,
    required: place.required && !isNullable,
  };
  const made = builderFor(schema, place)(schema, place, label, value);
  // A field that must be there but may be null is null when it is empty.
  return place.required && isNullable ? { ...made, read: () => made.read() ?? null } : made;
}

function builderFor(schema, { root, path }) {
  if (schema.properties && path.length < MAX_DEPTH) return objectField;
  if (schema.types.includes("boolean") || typeof schema.const === "boolean") return booleanField;
  if (schema.options) return selectField;
  if (flattened(schema.items, root).options) return checkboxesField;
  return schema.types.includes("array") ? linesField : textField;
}

function objectField(schema, place, label, value) {
  const ordered = new Set([...listed(place.ui["ui:order"]), ...Object.keys(schema.properties)]);
  const names = [...ordered].filter((name) => Object.hasOwn(schema.properties, name));
  const isFilled = () => parts.some((part) => part.isFilled());
  const needed = () => (label.required && place.needed()) || isFilled();
  const parts = names.map((name) => {
    const inner = { path: [...place.path, name], ui: place.ui[name] ?? {}, required: schema.required.includes(name) };
    return field(schema.properties[name], { ...inner, root: place.root, needed }, value?.[name]);
  });
  const entry = new Entry(place.path, []);
  const nodes = parts.map((part) => part.node);
  return {
    node: entry.grouped({ ...label, required: false }, nodes),
    entries: [entry, ...parts.flatMap((part) => part.entries)],
    isFilled,
    read: () => (needed() ? Object.fromEntries(names.map((name, at) => [name, parts[at].read()])) : undefined),
    summary: () => (needed() ? parts.flatMap((part) => part.summary()) : []),
  };
}

function booleanField(schema, place, label, value) {
  const mustBeTicked = schema.const === true || same(schema.enum, [true]);
  const box = el("input", { type: "checkbox", checked: value === true, required: mustBeTicked });
  const entry = new Entry(place.path, [box]);
  const description = label.description && el("small", {}, label.description);
  const words = el("span", {}, label.title, mustBeTicked && requiredMark(), description);
  return {
    node: entry.around(el("label.option", {}, box, words)),
    entries: [entry],
    isFilled: () => box.checked,
    read: () => box.checked,
    summary: () => line(label, t(box.checked ? "ticked" : "unticked")),
  };
}

function selectField(schema, place, label, value) {
  const options = optionsOf(schema).filter((option) => option.value !== null);
  const nodes = options.map((option) => el("option", { selected: same(option.value, value) }, option.title));
  const select = el("select", { required: label.required }, el("option"), nodes);
  const chosen = () => options[select.selectedIndex - 1];
  const problem = () => (!chosen() && label.required && place.needed() ? t("refused_enum") : null);
  const entry = new Entry(place.path, [select], { problem });
  return {
    node: entry.labelled(label),
    entries: [entry],
    isFilled: () => Boolean(chosen()),
    read: () => chosen()?.value,
    summary: () => line(label, chosen()?.title),
  };
}

function checkboxesField(schema, place, label, value) {
  const { boxes, nodes, chosen } = checkboxes(optionsOf(flattened(schema.items, place.root)), value);
  const entry = new Entry(place.path, boxes, { item: (at) => chosen()[at]?.title });
  const all = (key) => chosen().map((item) => item[key]);
  const isLeftOut = () => !chosen().length && !label.required && schema.minItems > 0;
  return {
    node: entry.grouped({ ...label, required: label.required && schema.minItems > 0 }, nodes),
    entries: [entry],
    isFilled: () => chosen().length > 0,
    read: () => (isLeftOut() ? undefined : all("value")),
    summary: () => line(label, all("title").join(", ")),
  };
}

/** What is typed for a text or a number, as `{value}` or `{problem}`. */
function typed(text, schema) {
  if (!isNumeric(schema)) return { value: text.toWellFormed() };
  const number = readNumber(text);
  const isText = schema.types.includes("string") && (number.problem || writeNumber(number.value) !== text);
  return isText ? { value: text.toWellFormed() } : number;
}

function written(value) {
  return typeof value === "number" ? writeNumber(value) : asText(value ?? "");
}

function linesField(schema, place, label, value) {
  const items = flattened(schema.items, place.root);
  const required = label.required && schema.minItems > 0;
  const input = el("textarea", { required, rows: 3, placeholder: place.ui["ui:placeholder"] ?? t("one_per_line") });
  input.value = listed(value).map(written).join("\n");
  const lines = () => input.value.split("\n").filter((text) => text.trim());
  function problem() {
    const wrong = lines().find((text) => typed(text, items).problem);
    return wrong && `“${wrong}”: ${t(typed(wrong, items).problem)}`;
  }
  const entry = new Entry(place.path, [input], { problem, item: (at) => lines()[at] });
  return {
    node: entry.labelled({ ...label, required }),
    entries: [entry],
    isFilled: () => lines().length > 0,
    read: () => (lines().length || label.required ? lines().map((text) => typed(text, items).value) : undefined),
    summary: () => line(label, lines().join(", ")),
  };
}

/** A number is typed in a text box too: `type="number"` drops characters unasked, and changes with the mouse wheel. */
function textField(schema, place, label, value) {
  const widget = place.ui["ui:widget"];
  const isPassword = widget === "password" || schema.format === "password";
  const type = isPassword ? "password" : INPUT_TYPES[schema.format];
  const isNeverNegative = isNumeric(schema) && (schema.minimum ?? schema.exclusiveMinimum) >= 0;
  const common = {
    required: label.required,
    placeholder: place.ui["ui:placeholder"],
    inputmode: isNeverNegative && (schema.types.includes("number") ? "decimal" : "numeric"), // these have no minus key
    dir: "auto",
  };
  const input = widget === "textarea" && !isPassword ? el("textarea", common) : el("input", { ...common, type });
  input.value = type === "date" ? written(value).slice(0, 10) : written(value);
  const isFilled = () => Boolean(isPassword ? input.value : input.value.trim());
  function problem() {
    if (input.validity.badInput || input.validity.typeMismatch) return t(`type_${type}`);
    if (!isFilled()) return label.required && place.needed() ? t("refused_required") : null;
    const key = typed(input.value, schema).problem;
    return key && t(key);
  }
  const entry = new Entry(place.path, [input], { problem });
  return {
    node: entry.labelled(label),
    entries: [entry],
    isFilled,
    read: () => (isFilled() ? typed(input.value, schema).value : undefined),
    summary: () => line(label, isFilled() && (isPassword ? MASK : input.value)),
  };
}
