// When to ask the server again: at the next tick, or sooner if there is reason to expect news.

let next = Promise.withResolvers();

export const nextPoll = () => next.promise;

export function pollNow() {
  next.resolve();
  next = Promise.withResolvers();
}

new Worker(new URL("ticker.js", import.meta.url)).onmessage = pollNow;
addEventListener("online", pollNow);
document.addEventListener("visibilitychange", pollNow);
