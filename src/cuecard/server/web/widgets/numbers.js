// Numbers as a customer types and reads them. One that cannot be sent exactly is refused, and never rounded.

import { hasLongIntegers } from "../json.js";
import { locale } from "../words.js";

const DECIMAL_MARK = new Intl.NumberFormat(locale).format(1.5).includes(",") ? "," : ".";
const NUMBER = /^([+-]?)(?=\.?\d)(\d*)(?:\.(\d*))?(e[+-]?\d{1,3})?$/i;
const MAX_CHARACTERS = 300;

const significant = (digits) => digits.replace(/\D/g, "").replace(/^0+|0+$/g, "");

export const writeNumber = (number) => String(number).replace(".", DECIMAL_MARK);

/** `{value}`, or `{problem}` with the key of its words. */
export function readNumber(typed) {
  if (typed.length > MAX_CHARACTERS) return { problem: "too_precise" };
  let text = typed.normalize("NFKC").trim().replace("−", "-");
  if (DECIMAL_MARK === ",") {
    if (/^[+-]?[1-9]\d{0,2}\.\d{3}$/.test(text)) return { problem: "type_number" }; // 1.500 may mean either
    text = text.replace(",", ".");
  }
  const found = text.match(NUMBER);
  if (!found) return { problem: "type_number" };
  const [, sign, whole, fraction = "", exponent] = found;
  const value = Number(text);
  if (!exponent && !significant(fraction) && !Number.isSafeInteger(value)) {
    return hasLongIntegers ? { value: BigInt(sign + whole) } : { problem: "too_precise" };
  }
  const kept = significant(value.toExponential().split("e")[0]);
  return kept === significant(whole + fraction) ? { value } : { problem: "too_precise" };
}
