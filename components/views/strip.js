// Bringing the sweep under the strip into view: by the strip's button, or when one is opened.
(() => {
  const { nextFrame, on, requests, submit, targetOf } = triptych;

  async function showSweep(target) {
    const fold = document.getElementById(`${target}-sweep-panel`);
    const heading = fold.querySelector(".label-wrap");
    if (!heading.matches(".open")) heading.click();
    submit(target, "quote_sweep");
    await nextFrame();
    fold.scrollIntoView({ block: "start" });
    heading.focus({ preventScroll: true });
  }

  on("click", "[data-opens-sweep]", (button) => showSweep(targetOf(button)));
  requests.show_sweep = showSweep;
})();
