// The address of the chat, under which all of the server's routes are. It is the same in every release.

export const ROOT = new URL(new URL(".", import.meta.url).href.replace(/assets\/\w+\/$/, ""));
