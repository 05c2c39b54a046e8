// JSON in which no number changes. An integer that a double cannot hold is a BigInt.

const isInexact = (value) => Number.isInteger(value) && !Number.isSafeInteger(value);

/** Whether this browser can read and write such integers. */
export const hasLongIntegers = Boolean(JSON.rawJSON);

export function parse(text) {
  return JSON.parse(text, (_, value, context) => {
    const isLong = typeof value === "number" && !Number.isSafeInteger(value) && /^-?\d+$/.test(context?.source);
    return isLong ? BigInt(context.source) : value;
  });
}

export function stringify(data) {
  return JSON.stringify(data, (_, value) => {
    if (typeof value === "bigint") return JSON.rawJSON(String(value));
    // Written out in full, a large double would be read as an integer that it only comes close to.
    return hasLongIntegers && isInexact(value) ? JSON.rawJSON(value.toExponential()) : value;
  });
}

export const same = (one, other) => stringify(one) === stringify(other);

/** A value as a label. */
export const asText = (value) => (typeof value === "string" ? value : (stringify(value) ?? ""));
