// The launcher's and the panel's styles. Sizes are in pixels, since the host page decides what a `rem` is.

export const PHONE = "(max-width: 520px), (max-height: 480px)";

// An important rule in a shadow tree outweighs an important one of the page.
export const STYLES = `
:host { all: initial !important; display: contents !important; direction: ltr !important; }
:host::before, :host::after { content: none !important; }

[popover] {
  --color: #4448d6;
  color-scheme: light dark;
  width: 0; height: 0; padding: 0; border: 0; overflow: visible;
}
button { display: grid; place-items: center; padding: 0; border: 0; cursor: pointer; }
svg { fill: none; stroke: currentColor; stroke-width: 2; stroke-linecap: round; stroke-linejoin: round; }

#launcher {
  position: fixed; right: 20px; bottom: max(20px, env(safe-area-inset-bottom));
  width: 56px; height: 56px; border: 1px solid #fff4; border-radius: 50%;
  background: var(--color); box-shadow: 0 4px 16px #0004;
  color: white;
  color: lch(from var(--color) calc((49.5 - l) * 1000) 0 0); /* black or white, whichever stands out more */
}
#launcher svg { width: 26px; height: 26px; }
#launcher:focus-visible { outline: 2px solid black; outline-offset: 2px; box-shadow: 0 0 0 6px white; }
#launcher:has(+ [open]) { display: none; }

/* It leaves the top of the page free, where a site has its menus. */
dialog {
  position: fixed; inset: auto 20px 20px auto; box-sizing: border-box; overflow: hidden;
  width: 400px; height: min(640px, 100dvh - 120px); max-width: none; max-height: none; margin: 0; padding: 0;
  border: 1px solid light-dark(#dfe2ea, #343946); border-radius: 16px; outline: 0;
  background: light-dark(#ffffff, #14161b); box-shadow: 0 12px 40px #0004;
}
dialog iframe { display: block; width: 100%; height: 100%; border: 0; }

/* It lies over the end of the chat's header, which leaves room for it, and works also if the chat does not load. */
#close {
  position: absolute; top: 8px; right: 4px; width: 44px; height: 44px; border-radius: 10px;
  background: none; color: light-dark(#5f6678, #a0a7b8);
}
#close svg { width: 20px; height: 20px; }
#close:hover { color: light-dark(#191c24, #e9ebf1); }
#close:focus-visible { outline: 2px solid currentColor; outline-offset: -2px; }

@media ${PHONE} {
  dialog {
    inset: var(--visible-top, 0) 0 auto; width: 100%; height: var(--visible-height, 100dvh);
    border: 0; border-radius: 0; box-shadow: none; overscroll-behavior: contain;
  }
  dialog::backdrop { background: light-dark(#ffffff, #14161b); }
}
@media print {
  [popover] { display: none; }
}
`;
