// What every widget with a submit button shares: reasons at the entries, and entries that are kept.

import { el, listed } from "../dom.js";
import { t } from "../words.js";
import { Draft } from "./drafts.js";
import { reasonFor } from "./reasons.js";

/** `nodes` hold the controls of `entries`. `question.errors` is why the server refused what was last sent. */
export function form(config, question, entries, nodes, submit) {
  const general = el("small.reason", { role: "alert", hidden: true });
  const send = el("button.primary", {}, config.button_label ?? t("submit"));
  const node = el("form", { novalidate: true, submit: submitted, input: edited }, nodes, general, send);
  const controls = entries.flatMap((entry) => entry.controls);
  const draft = new Draft(config, question, controls);

  function edited({ target }) {
    for (const entry of entries) if (entry.controls.includes(target)) entry.clear();
    draft.save();
  }

  function submitted(event) {
    event.preventDefault();
    general.hidden = true;
    for (const entry of entries) {
      entry.clear();
      const problem = entry.problem();
      if (problem) entry.refuse(problem);
    }
    const refused = entries.find((entry) => entry.isRefused);
    if (refused) return refused.controls[0]?.focus();
    draft.save({ sent: true });
    submit();
  }

  /** An error goes to the innermost entry on its path. One that names a part of that entry says which. */
  function show(error) {
    const entry = entries.findLast(({ path }) => path.every((name, at) => name === error.path[at]));
    const inside = error.path[entry?.path.length ?? 0];
    const subject = inside === undefined ? null : (entry?.item(inside) ?? inside);
    const words = reasonFor(error, entry?.controls[0]?.type === "checkbox");
    const reason = subject === null ? words : `“${subject}”: ${words}`;
    if (entry) return entry.refuse(reason);
    general.textContent = reason;
    general.hidden = false;
  }

  listed(question.errors).forEach(show);
  return node;
}
