// What a token says. The browser only learns from it whose data it holds and when to renew; the server verifies it.

export function claimsOf(token) {
  try {
    const bytes = atob(token.split(".")[1].replaceAll("-", "+").replaceAll("_", "/"));
    return JSON.parse(new TextDecoder().decode(Uint8Array.from(bytes, (byte) => byte.charCodeAt(0)))) ?? {};
  } catch {
    return {};
  }
}

/** The token's `sub`, or `null` for a visitor, who has no token. */
export const customerOf = (token) => (token ? String(claimsOf(token).sub ?? "") : null);
