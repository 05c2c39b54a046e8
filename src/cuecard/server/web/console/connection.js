// Whether the server is there. It counts as away until each part that failed works again, so the notice does not flicker.

import { byId, setText } from "../dom.js";

const failing = new Set();

export function reportConnection(part, isWorking) {
  if (isWorking) failing.delete(part);
  else failing.add(part);
  const isOnline = failing.size === 0;
  setText(byId("connection"), isOnline ? "Connected" : "Reconnecting…");
  byId("connection").classList.toggle("online", isOnline);
  byId("away").hidden = isOnline;
}
