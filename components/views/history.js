// The history slides over the page. It is a popover, so Escape or a click beside it closes it.
(() => {
  const { act, on } = triptych;
  const drawer = () => document.getElementById("history");

  on("click", "[data-opens-history]", () => {
    Object.assign(drawer(), { popover: "auto", tabIndex: -1 });
    drawer().showPopover();
    drawer().focus();
  });
  on("click", "[data-closes-history]", () => drawer().hidePopover());
  on("toggle", "#history", (_, event) => {
    if (event.newState !== "closed") return;
    drawer().classList.remove("is-asking");
    act("page", "close_history");
  });

  // Clearing asks first. The focus goes to the answer that loses nothing.
  on("click", "[data-asks-to-clear]", () => {
    drawer().classList.add("is-asking");
    drawer().querySelector("[data-answers]").focus();
  });
  on("click", "[data-answers]", () => {
    drawer().classList.remove("is-asking");
    drawer().querySelector("[data-asks-to-clear]").focus();
  });
})();
