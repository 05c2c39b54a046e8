// What outlives a reload of this tab, and ends with it: the sign-in, drafts and unsent replies.

const PREFIX = `cuecard ${location.pathname} `;

export function kept(name) {
  try {
    return JSON.parse(sessionStorage.getItem(PREFIX + name));
  } catch {
    return null;
  }
}

export function keep(name, value) {
  try {
    sessionStorage.setItem(PREFIX + name, JSON.stringify(value));
  } catch {
    // The storage is full or forbidden. The page has the value in memory until it is reloaded.
  }
}

export function forgetAll() {
  for (const name of ["operator", "drafts", "outbox", "view"]) keep(name, null);
}
