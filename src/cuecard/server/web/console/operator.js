// Who the operator is. They paste a token, or only give a name where the server trusts this machine.

import { call, persevere } from "../chat/api.js";
import { byId, el, listed, setText } from "../dom.js";
import { useToken } from "../identity.js";
import { reportConnection } from "./connection.js";
import { forgetAll, keep, kept } from "./kept.js";

const TOKEN = {
  title: "Sign in",
  label: "Operator token",
  help: ["Paste your token. Whoever runs the server makes one with ", el("code", {}, "cuecard token --operator NAME")],
  type: "password",
};
const TOKEN_AGAIN = {
  ...TOKEN,
  title: "Sign in again",
  help: "Your token has expired or is no longer valid. Paste a new one. What you were writing is kept.",
};
const NAME = {
  title: "Who is answering?",
  label: "Your name",
  help: "Customers and other operators see this name.",
  type: "text",
};

const [form, field, problem] = ["sign-in", "credential", "sign-in-problem"].map(byId);
let signingIn = null;

export const operator = { name: null, token: null, ...kept("operator") };

/** Settles once the server accepts the operator, who is asked if need be. Callers meanwhile share the question. */
export function signIn() {
  signingIn ??= establish().finally(() => (signingIn = null));
  return signingIn;
}

/** Settles at once, unless the operator is being asked to sign in. */
export const whenSignedIn = () => signingIn;

export function signOut() {
  forgetAll();
  history.replaceState(null, "", location.pathname);
  location.reload();
}

async function establish() {
  const focused = document.activeElement;
  const unreachable = () => reportConnection("sign-in", false);
  let me = await persevere(() => identify(operator.token).catch(ifRefused), unreachable);
  reportConnection("sign-in", true);
  me ??= await ask(operator.token ? TOKEN_AGAIN : TOKEN, identify);
  const name = me.name ?? operator.name ?? (await ask(NAME, checkedName));
  if (operator.name && name !== operator.name) await startAfreshAs({ name, token: me.token });
  keep("operator", Object.assign(operator, { name, token: me.token }));
  setText(byId("title"), me.title || "Console");
  setText(byId("operator"), name);
  showForm(false);
  focused.focus();
}

/** One operator's drafts and unsent replies are never shown to another, or sent in their name. */
function startAfreshAs(other) {
  forgetAll();
  keep("operator", other);
  location.reload();
  return new Promise(() => {});
}

function ifRefused(error) {
  if (error.status !== 401) throw error;
  return null;
}

async function identify(token) {
  if (token && !/^[ -~]+$/.test(token)) throw new SyntaxError("That is not a token. Copy it again, whole.");
  useToken(token);
  return { ...(await call("../operator/me")), token };
}

/** The server has the rules for a name, and applies them to any request that gives one. */
async function checkedName(name) {
  await call(`../operator/inbox?${new URLSearchParams({ view: "mine", name, limit: 1 })}`);
  return name;
}

function showForm(isShown) {
  form.hidden = !isShown;
  for (const id of ["signed-in", "pages", "account"]) byId(id).hidden = isShown;
}

/** Ask until `check` takes the answer, and give what it gives. */
function ask({ title, label, help, type }, check) {
  setText(byId("sign-in-title"), title);
  setText(byId("sign-in-label"), label);
  byId("sign-in-help").replaceChildren(...listed(help));
  field.type = type;
  byId("confirm").close();
  document.title = title;
  showForm(true);
  field.focus();
  return new Promise((resolve) => {
    form.onsubmit = async (event) => {
      event.preventDefault();
      setText(problem, "");
      try {
        resolve(await check(field.value.trim()));
        field.value = "";
      } catch (error) {
        setText(problem, refusalText(error));
        field.select();
      }
    };
  });
}

function refusalText(error) {
  if (error instanceof SyntaxError) return error.message;
  return error.body ? `That was not accepted: ${error.body.error}.` : "The server did not answer. Try again.";
}
