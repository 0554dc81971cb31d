// Bringing the sweep under the strip into view: by the strip's button, or when one is opened.
(() => {
  const { nextFrame, on, requests, submit, targetOf } = triptych;

  async function showSweep(target) {
    const fold = document.getElementById(`${target}-sweep-panel`);
    const heading = fold.querySelector(".label-wrap");
    if (!heading.matches(".open")) heading.click();
    submit(target, "estimate_sweep");
    // Gradio draws a fold's content, and shows its tab, some frames later.
    const start = () => document.getElementById(`${target}-sweep`);
    while (!start()?.checkVisibility()) await nextFrame();
    await nextFrame();
    fold.scrollIntoView({ block: "start" });
    (fold.querySelector(".sheet :is(img, audio)") ?? start()).scrollIntoView({ block: "nearest" });
    heading.focus({ preventScroll: true });
  }

  on("click", "[data-opens-sweep]", (button) => showSweep(targetOf(button)));
  requests.show_sweep = showSweep;
})();
