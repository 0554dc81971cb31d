// The buttons under a result that need no server, and choosing among several pictures.
(() => {
  const { act, apply, on, targetOf } = triptych;
  const SHOWN_FOR = 1500; // milliseconds that a button says "Copied"

  on("click", "[data-copy]", async (button) => {
    const { copy, isLink } = button.dataset;
    const text = isLink === undefined ? copy : `${location.origin}${location.pathname}?${copy}`;
    try {
      await navigator.clipboard.writeText(text);
    } catch {
      // A page on plain HTTP may not write to the clipboard.
      window.prompt("Copy this:", text);
      return;
    }
    button.classList.add("copied");
    setTimeout(() => button.classList.remove("copied"), SHOWN_FOR);
  });

  on("click", "body", (_, event) => {
    for (const menu of document.querySelectorAll("details.menu[open]")) {
      if (!menu.contains(event.target)) menu.open = false;
    }
  });

  on("keydown", "details.menu[open]", (menu, event) => {
    if (event.key !== "Escape") return;
    menu.open = false;
    menu.querySelector("summary").focus();
  });

  on("click", ".pictures figure:has(.pick) > img", (image) => {
    act(targetOf(image), "pick", image.parentElement.querySelector(".pick").dataset.value);
  });

  on("click", "[data-edit]", (button) => apply("page", "edit", button.dataset.edit));
})();
