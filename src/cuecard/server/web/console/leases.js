// Keeping hold of all the operator's conversations for as long as the page is open.

import { post } from "./api.js";

export const LEASE_SECONDS = 120;
const RENEW_BELOW_SECONDS = 100;

let isRenewing = false;

/** `mine` is that view of the inbox. One renewal runs at a time, which leaves connections for the operator's replies. */
export async function renewLeases(mine) {
  if (isRenewing) return;
  isRenewing = true;
  for (const { id, until } of mine.conversations) {
    // If it fails, the next poll shows whether the conversation is still theirs, and tries again.
    if (until - mine.now < RENEW_BELOW_SECONDS) await post(id, "renew").catch(() => {});
  }
  isRenewing = false;
}
