// Lays out clusters' names as column heads. A name is never cut, since similar ones differ anywhere.

/** A name that is wider than this takes two lines. */
const ONE_LINE_PX = 116;

const ruler = document.createElement("canvas").getContext("2d");

/** @param {string} text */
function width(text) {
  if (!ruler) return text.length * 8;
  ruler.font = `600 12.5px ${getComputedStyle(document.documentElement).fontFamily}`;
  return Math.ceil(ruler.measureText(text).width);
}

/** Splits after the hyphen or dot that is nearest to the middle. @param {string} name */
function halves(name) {
  const places = [...name.matchAll(/[-.]/g)].map(({ index }) => index + 1);
  const middle = name.length / 2;
  const [place] = places.sort((a, b) => Math.abs(a - middle) - Math.abs(b - middle));
  return place === undefined ? [name] : [name.slice(0, place), name.slice(place)];
}

/** @type {Map<string, {lines: string[], width: number}>} */
const known = new Map();

/** A name's one or two lines, and the pixels that the longer one needs. @param {string} name */
export function heading(name) {
  let found = known.get(name);
  if (!found) {
    const lines = width(name) > ONE_LINE_PX ? halves(name) : [name];
    found = { lines, width: Math.max(...lines.map(width)) };
    known.set(name, found);
  }
  return found;
}
