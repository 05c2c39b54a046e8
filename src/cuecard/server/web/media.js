// Links, pictures and players. An upload is fetched by script, because its address may need the customer's token.

import { el } from "./dom.js";
import { request } from "./identity.js";
import { ROOT } from "./root.js";
import { load } from "./saved.js";
import { t } from "./words.js";

const UPLOAD = /^uploads\/[0-9a-f]{32}$/; // relative to the conversation
const LINKS = ["http:", "https:", "mailto:", "tel:"];
const SOURCES = ["http:", "https:", "data:"];

const names = new Map();
let fetched = { conversation: null, files: new Map() };
let conversationPath = () => `conversations/${load("id")}`;

/** Take uploads from the conversation at `path`, and not from the web chat's own. */
export function useUploadsOf(path) {
  conversationPath = () => path;
}

export const isUpload = (address) => UPLOAD.test(address);

/** Note the name that an upload is saved under. */
export const nameUpload = (address, name) => names.set(address, name);

/** An upload's `blob:` `url`, and the server's `name` for it. Each is fetched once, and kept until the conversation changes. */
function upload(address) {
  const conversation = conversationPath();
  if (fetched.conversation !== conversation) {
    for (const file of fetched.files.values()) file.then(({ url }) => URL.revokeObjectURL(url)).catch(() => {});
    fetched = { conversation, files: new Map() };
  }
  const { files } = fetched;
  if (!files.has(address)) {
    const file = download(`${conversation}/${address}`);
    file.catch(() => files.delete(address));
    files.set(address, file);
  }
  return files.get(address);
}

async function download(path) {
  const response = await request(path);
  if (!response.ok) throw new Error(`an upload was answered with status ${response.status}`);
  const name = response.headers.get("Content-Disposition")?.match(/filename="(.+)"/)?.[1];
  return { url: URL.createObjectURL(await response.blob()), name };
}

/** A bot's addresses are relative to its chat, in the console too. */
function allowed(address, protocols) {
  const url = address && URL.canParse(address, ROOT) ? new URL(address, ROOT) : null;
  return protocols.includes(url?.protocol) ? url.href : null;
}

/** Give a node's attribute an address that is fit to load. If an upload cannot be had, the node shows as broken. */
export function withSource(node, attribute, address) {
  const set = (url) => node.setAttribute(attribute, url);
  if (isUpload(address)) {
    upload(address).then(
      ({ url }) => set(url),
      () => set("data:,"),
    );
  } else if (allowed(address, SOURCES)) {
    set(allowed(address, SOURCES));
  }
  return node;
}

export function picture(address, alt = "") {
  const isFit = isUpload(address) || allowed(address, SOURCES);
  return isFit ? withSource(el("img", { alt }), "src", address) : null;
}

/** A link, or only its content if following it could run code. */
export function link(address, ...children) {
  if (isUpload(address)) return uploadLink(address, children);
  const href = allowed(address, LINKS);
  return href ? el("a", { href, target: "_blank", rel: "noopener noreferrer" }, children) : el("span", {}, children);
}

/** A link that saves an upload as a file. It is never opened as a page, where it could pass for one of ours. */
function uploadLink(address, children) {
  const failure = el("small.reason", { role: "alert" }, t("file_unavailable"));
  async function click(event) {
    event.preventDefault();
    failure.remove();
    try {
      const { url, name } = await upload(address);
      el("a", { href: url, download: names.get(address) ?? name ?? "" }).click();
    } catch {
      node.append(failure);
    }
  }
  const node = el("a", { href: `conversations/-/${address}`, click }, children);
  return node;
}
