// The script that puts the chat on another site: <script src=".../widget.js" data-token="..."></script>.
// It defines `Cuecard` at once, and loads the rest as modules, which the server gives only to the allowed origins.

(() => {
  if (window.Cuecard?.open) return;
  const { src, dataset } = document.currentScript;
  const parsed = new Promise((resolve) => {
    if (document.readyState === "loading") document.addEventListener("DOMContentLoaded", resolve);
    else resolve();
  });
  const loading = Promise.all([import(new URL("assets/embed/site.js", src)), parsed]);
  loading.catch(() => console.error(`Cuecard: the chat did not load. Has it --allow-origin ${location.origin}?`));
  const site = loading.then(([{ Site }]) => new Site(new URL(".", src), dataset, api));

  const api = Object.assign((window.Cuecard ??= {}), {
    open: async () => (await site).open(),
    close: async () => (await site).close(),
    setToken: async (token) => (await site).setToken(token),
    signOut: async () => (await site).setToken(null),
  });
})();
