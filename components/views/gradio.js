// Where the page must work around Gradio's own scripts. Each part has a test in tests/browser/.
(() => {
  const { keyOf, on, setControl, sleep, submitNow, targetOf } = triptych;
  const EVENT_ROUTES = /gradio_api\/(run\/|queue\/join|component_server)/;
  const GATEWAY_ERRORS = [502, 503, 504]; // a proxy's, while the server behind it restarts
  const RETRY_MILLISECONDS = 2000;

  // Once an event fails to arrive, Gradio reloads the page, and all that was typed is lost.
  // So an event waits here until the server is back.
  const fetchOnce = window.fetch;
  window.fetch = async (address, options) => {
    if (!EVENT_ROUTES.test(address)) return fetchOnce(address, options);
    for (;;) {
      const answer = await fetchOnce(address, options).catch((error) => {
        if (error.name === "AbortError") throw error;
      });
      const isDown = !answer || GATEWAY_ERRORS.includes(answer.status);
      document.body.classList.toggle("offline", isDown);
      if (!isDown) return answer;
      await sleep(RETRY_MILLISECONDS);
    }
  };

  // A number box that is left empty takes back its value, and one out of range the nearest limit.
  // Gradio would change it too, but tell nobody.
  let valueAtFocus = "";
  on("focusin", ".knob [type=number]", (box) => (valueAtFocus = box.value));
  on("blur", ".knob [type=number]", (box) => {
    const typed = box.value === "" ? Number(valueAtFocus) : box.valueAsNumber;
    const allowed = Math.min(Math.max(typed, Number(box.min)), Number(box.max));
    if (box.value !== "" && allowed === typed) return;
    setControl(targetOf(box), keyOf(box), allowed);
    submitNow(targetOf(box), "release", keyOf(box));
  });

  // A list closes on Escape, and Tab passes over it. Any other key or a click opens it again.
  const LIST_BOX = ".tab-body input:is([role=listbox], [role=combobox])";
  on("keydown", LIST_BOX, (box, event) => {
    const block = box.closest(".block");
    block.classList.toggle("is-dismissed", event.key === "Escape");
    for (const list of block.querySelectorAll(".options")) list.tabIndex = -1;
  });
  for (const type of ["focusin", "pointerdown"]) {
    on(type, LIST_BOX, (box) => box.closest(".block").classList.remove("is-dismissed"));
  }
})();
