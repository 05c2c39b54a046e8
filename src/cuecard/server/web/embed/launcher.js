// The button in the corner of the host page, and the panel that it opens.
// They are in a shadow tree, out of reach of the page's styles, and in the top layer, out of reach of its stacking.

import { PHONE, STYLES } from "./styles.js";

const WORDS = {
  en: { chat: "Chat", open: "Open chat", close: "Close chat" },
  nl: { chat: "Chat", open: "Chat openen", close: "Chat sluiten" },
  de: { chat: "Chat", open: "Chat öffnen", close: "Chat schließen" },
  fr: { chat: "Discussion", open: "Ouvrir la discussion", close: "Fermer la discussion" },
  es: { chat: "Chat", open: "Abrir el chat", close: "Cerrar el chat" },
  pt: { chat: "Conversa", open: "Abrir a conversa", close: "Fechar a conversa" },
};
const BUBBLE = "M7 4h10a4 4 0 0 1 4 4v5a4 4 0 0 1-4 4h-5l-5 4v-4a4 4 0 0 1-4-4V8a4 4 0 0 1 4-4z";
const CROSS = "M6 6l12 12M18 6 6 18";

const language = navigator.languages.map((tag) => tag.split("-")[0]).find((one) => Object.hasOwn(WORDS, one)) ?? "en";
const words = WORDS[language];

function element(name, properties, ...children) {
  const node = Object.assign(document.createElement(name), properties);
  node.append(...children);
  return node;
}

function icon(outline) {
  const [svg, path] = ["svg", "path"].map((name) => document.createElementNS("http://www.w3.org/2000/svg", name));
  svg.setAttribute("viewBox", "0 0 24 24");
  path.setAttribute("d", outline);
  svg.append(path);
  return svg;
}

export class Launcher {
  #host = document.createElement("cuecard-chat");
  #root = this.#host.attachShadow({ mode: "open" });
  #button = element("button", { id: "launcher", ariaLabel: words.open, ariaHasPopup: "dialog" }, icon(BUBBLE));
  #closer = element("button", { id: "close", ariaLabel: words.close }, icon(CROSS));
  #panel = element("dialog", {}, this.#closer);
  #layer = element("div", { popover: "manual", lang: language }, this.#button, this.#panel);
  #phone = matchMedia(PHONE);

  constructor(onOpen, onClose) {
    const sheet = new CSSStyleSheet(); // unlike a <style>, it needs no exception in the page's security policy
    sheet.replaceSync(STYLES);
    this.#root.adoptedStyleSheets = [sheet];
    this.#root.append(this.#layer);
    document.documentElement.append(this.#host); // a page that replaces its body keeps the chat
    this.#button.onclick = onOpen;
    this.#closer.onclick = this.#panel.oncancel = onClose;
    this.#panel.onkeydown = ({ key }) => key === "Escape" && onClose();
    this.#phone.onchange = () => this.#panel.open && this.#present();
    visualViewport.addEventListener("resize", () => this.#fitAboveKeyboard());
    visualViewport.addEventListener("scroll", () => this.#fitAboveKeyboard());
  }

  get isShown() {
    return this.#layer.matches(":popover-open");
  }

  show({ title, color }) {
    this.#panel.ariaLabel = title || words.chat;
    if (color) this.#layer.style.setProperty("--color", color);
    this.#layer.togglePopover(true);
  }

  hide() {
    this.#panel.close();
    this.#layer.togglePopover(false);
  }

  open(frame, focus) {
    frame.title = this.#panel.ariaLabel;
    if (!frame.isConnected) this.#panel.prepend(frame);
    if (!this.#panel.open) this.#present();
    if (!focus) return;
    frame.focus();
    // A page from another site loads in a process of its own, which is not given the focus that its frame had.
    frame.onload = () => this.#root.activeElement === frame && frame.contentWindow.focus();
  }

  close() {
    const hadFocus = this.#panel.contains(this.#root.activeElement);
    this.#panel.close();
    if (hadFocus) this.#button.focus();
  }

  holdUnseen(frame) {
    frame.hidden = true;
    this.#root.append(frame);
  }

  /** On a phone the panel covers the page, which must then be out of the keyboard's and a screen reader's way. */
  #present() {
    this.#panel.close();
    if (this.#phone.matches) this.#panel.showModal();
    else this.#panel.open = true; // `show()` would take the focus from a page that has just loaded
  }

  /** An on-screen keyboard covers the host page without making it shorter. */
  #fitAboveKeyboard() {
    const { height, offsetTop, scale } = visualViewport;
    this.#panel.style.setProperty("--visible-height", scale === 1 ? `${height}px` : "");
    this.#panel.style.setProperty("--visible-top", scale === 1 ? `${offsetTop}px` : "");
  }
}
