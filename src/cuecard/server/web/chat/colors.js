// From the bot's one colour to those of the page, such that text stays readable whatever that colour is.
// A colour is `[red, green, blue]`, each from 0 to 255. Contrast is as WCAG 2 defines it.

const [BLACK, WHITE] = [0, 255].map((level) => [level, level, level]);
const TEXT_CONTRAST = 4.5;
// In each scheme, the background on which coloured text stands out least: about that of a bubble or a tinted button.
const [LIGHT_SURFACE, DARK_SURFACE] = [225, 58].map((level) => [level, level, level]);

function luminance(color) {
  const linear = (level) => (level <= 0.04045 ? level / 12.92 : ((level + 0.055) / 1.055) ** 2.4);
  const [red, green, blue] = color.map((level) => linear(level / 255));
  return 0.2126 * red + 0.7152 * green + 0.0722 * blue;
}

function contrast(one, other) {
  const [darker, lighter] = [one, other].map(luminance).sort((a, b) => a - b);
  return (lighter + 0.05) / (darker + 0.05);
}

/** `color`, moved towards `extreme` only as far as it takes to be read on `surface`. */
function readable(color, surface, extreme) {
  for (let percent = 0; percent < 100; percent++) {
    const mixed = color.map((level, at) => Math.round(level + ((extreme[at] - level) * percent) / 100));
    if (contrast(mixed, surface) >= TEXT_CONTRAST) return mixed;
  }
  return extreme;
}

/** From "#0b6e4f" or "#0b6". */
function parse(hex) {
  const pairs = hex.length === 4 ? [...hex.slice(1)].map((digit) => digit + digit) : hex.slice(1).match(/../g);
  return pairs.map((pair) => parseInt(pair, 16));
}

const css = (color) => `rgb(${color.join(" ")})`;

/** The values of base.css's custom properties for the bot's colour. */
export function palette(hex) {
  const color = parse(hex);
  const accents = [readable(color, LIGHT_SURFACE, BLACK), readable(color, DARK_SURFACE, WHITE)];
  return {
    "--fill": css(color),
    "--on-fill": css(contrast(color, WHITE) >= TEXT_CONTRAST ? WHITE : BLACK),
    "--accent": `light-dark(${accents.map(css).join(", ")})`,
  };
}
