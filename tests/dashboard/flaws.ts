/**
 * Runs in the page, and lists what would trouble a person: a target under 44 px, text under the
 * contrast that WCAG AA asks for, and a direction mark that is loose in the text around it.
 */
export const FLAWS = String.raw`(() => {
  const flaws = [];
  for (const target of document.querySelectorAll("a, button, select, textarea, input:not([type=hidden])")) {
    const { width, height } = target.getBoundingClientRect();
    if (Math.min(width, height) < 44) flaws.push("Too small: " + target.outerHTML);
  }

  const canvas = new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });
  const luminance = (color) => {
    canvas.fillStyle = color;
    canvas.fillRect(0, 0, 1, 1);
    const [r, g, b] = [...canvas.getImageData(0, 0, 1, 1).data].map((byte) => byte / 255)
      .map((c) => c <= 0.04045 ? c / 12.92 : ((c + 0.055) / 1.055) ** 2.4);
    return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
  };
  const behind = (element) => {
    const { backgroundColor } = getComputedStyle(element);
    return backgroundColor === "rgba(0, 0, 0, 0)" ? behind(element.parentElement) : backgroundColor;
  };
  const texts = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
  while (texts.nextNode()) {
    const { data, parentElement: element } = texts.currentNode;
    if (!data.trim() || element.closest("svg, textarea")) continue;
    const ratio = luminance(getComputedStyle(element).color) / luminance(behind(element));
    if (Math.max(ratio, 1 / ratio) < 4.5) flaws.push("Too faint: " + data);
    const isBoxed = data.length === 1 && getComputedStyle(element).display === "inline-block";
    if (/\p{Bidi_Control}/u.test(data) && !isBoxed) flaws.push("A loose mark: " + data);
  }
  return flaws;
})()`;
