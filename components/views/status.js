// An error or a progress bar whose own place is off screen, or covered, floats at the window's foot.
(() => {
  function isInView(block) {
    const { left, top, bottom } = block.getBoundingClientRect();
    const edges = [top + 2, Math.min(bottom, top + 80) - 2]; // its first lines
    return edges.every((y) => block.contains(document.elementFromPoint(left + 8, y)));
  }

  function place() {
    for (const block of document.querySelectorAll(".block.status")) {
      const message = block.querySelector(".running, .failure");
      if (!message?.checkVisibility()) {
        block.classList.remove("floats");
        block.style.minHeight = "";
        continue;
      }
      // Its place keeps its height, so that the page does not move under the visitor.
      if (!block.matches(".floats")) block.style.minHeight = `${message.offsetHeight}px`;
      block.classList.toggle("floats", !isInView(block));
    }
  }

  triptych.afterDraw(place);
  for (const type of ["scroll", "resize"]) addEventListener(type, place, { passive: true });
})();
