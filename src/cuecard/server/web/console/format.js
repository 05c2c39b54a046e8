// Numbers, times and states in words.

const NUMBER = new Intl.NumberFormat("en");
const TIME = new Intl.DateTimeFormat(undefined, { timeStyle: "short" });
const DATE_AND_TIME = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });
const STATES = { waiting: "Waiting", open: "With the bot", closed: "Closed", failed: "Failed" };

let serverAhead = 0;

/** Waits are counted by the server's clock, since this device's may be wrong. */
export function setServerTime(seconds) {
  serverAhead = seconds - Date.now() / 1000;
}

export const number = (value) => NUMBER.format(value);
export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;

export function percent(part, whole) {
  const rounded = Math.round((100 * part) / whole);
  if (!whole) return "–";
  if (rounded === 0 && part > 0) return "<1%";
  return rounded === 100 && part < whole ? ">99%" : `${rounded}%`;
}

export function dollars(value) {
  if (value == null) return "unknown";
  const digits = value > 0 && value < 0.1 ? { maximumSignificantDigits: 2 } : {};
  return value.toLocaleString("en", { style: "currency", currency: "USD", ...digits });
}

export function duration(seconds) {
  if (seconds == null) return "–";
  if (seconds < 10) return `${Number(seconds.toFixed(seconds < 1 ? 2 : 1))} s`;
  const whole = Math.round(seconds);
  if (whole < 60) return `${whole} s`;
  if (whole < 3600) return `${Math.floor(whole / 60)} min ${whole % 60} s`;
  return `${Math.floor(whole / 3600)} h ${Math.floor(whole / 60) % 60} min`;
}

/** How long ago a time of the server was, in its largest unit. */
export function age(time) {
  const seconds = Math.max(0, Math.floor(Date.now() / 1000 + serverAhead - time));
  if (seconds < 60) return `${seconds} s`;
  if (seconds < 3600) return `${Math.floor(seconds / 60)} min`;
  return seconds < 86_400 ? `${Math.floor(seconds / 3600)} h` : `${Math.floor(seconds / 86_400)} d`;
}

export function clockTime(text) {
  const date = new Date(text);
  return (date.toDateString() === new Date().toDateString() ? TIME : DATE_AND_TIME).format(date);
}

export const customerName = ({ user_id, key }) => user_id ?? `Visitor ${key}`;

/** Whether the customer has the last word in a conversation that an operator holds. */
export const isUnanswered = ({ state, last_message }) => state === "with_operator" && last_message?.sender === "user";

export function stateText({ state, operator }, me) {
  return STATES[state] ?? (operator === me ? "With you" : `With ${operator}`);
}
