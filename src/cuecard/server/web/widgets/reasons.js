// Why an entry is refused, in the customer's words. An error has a JSON Schema `keyword`, and its value as `limit`.

import { listed } from "../dom.js";
import { asText } from "../json.js";
import { language, locale, t } from "../words.js";
import { writeNumber } from "./numbers.js";

const WITH_LIMIT = [
  ...["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"],
  ...["minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties", "num_digits"],
];
const WITHOUT_LIMIT = ["required", "required_any", "pattern", "enum", "uniqueItems", "contains", "falseSchema"];

export function writeDay(day) {
  const tag = locale.startsWith(language) ? locale : language;
  return new Date(day).toLocaleDateString(tag, { dateStyle: "long", timeZone: "UTC" });
}

/** `isChoice` is whether the entry is ticked and not typed. */
export function reasonFor({ keyword, limit }, isChoice = false) {
  if (isChoice && (keyword === "minItems" || keyword === "maxItems")) return t(`choose_${keyword}`, { limit });
  if (WITH_LIMIT.includes(keyword)) return t(`refused_${keyword}`, { limit: writeNumber(limit) });
  if (WITHOUT_LIMIT.includes(keyword)) return t(`refused_${keyword}`);
  switch (keyword) {
    case "min_date":
    case "max_date":
      return t(`refused_${keyword}`, { limit: writeDay(limit) });
    case "const":
      return typeof limit === "boolean" ? t(`refused_const_${limit}`) : t("refused_const", { limit: asText(limit) });
    case "type":
      if (listed(limit).includes("number")) return t("type_number");
      return listed(limit).includes("integer") ? t("type_integer") : t("refused");
    case "minContains":
      return t("refused_contains");
    case "format":
      return t("refused_pattern");
    default:
      return t("refused");
  }
}
