// The browser's end of bridge.py. It sends the visitor's actions, and pulls the views that changed.
window.triptych = (() => {
  const views = new Map(); // each view's Gradio props, by its id
  const latest = new Map(); // each view's HTML, also for one that is not yet on the page
  const seen = {}; // each view's version
  const eventSources = new Map();
  const drawListeners = [];
  const waiting = new Map(); // the last value of each stream of actions that is being sent
  let sent = 0;
  let isPolling = false;
  let mustPollAgain = false;
  let connect;
  const server = new Promise((resolve) => (connect = resolve));

  const sleep = (milliseconds) => new Promise((resume) => setTimeout(resume, milliseconds));
  // A page in the background draws no frames, so it does not wait for one for ever.
  const nextFrame = () => Promise.race([new Promise(requestAnimationFrame), sleep(250)]);

  // Asks again only once the last answer is drawn, so the browser sets the pace.
  async function poll() {
    mustPollAgain = true;
    if (isPolling) return;
    isPolling = true;
    try {
      while (mustPollAgain) {
        mustPollAgain = false;
        const answer = await (await server).poll({ seen, sent });
        document.body.classList.toggle("refused", !answer);
        if (!answer) return;
        const changed = Object.entries(answer.views);
        for (const [id, { version, html }] of changed) {
          seen[id] = version;
          latest.set(id, html);
          if (views.has(id)) views.get(id).value = html;
        }
        if (changed.length || answer.is_working) mustPollAgain = true;
        if (!changed.length) continue;
        await nextFrame();
        drawListeners.forEach((listener) => listener());
      }
    } finally {
      isPolling = false;
    }
  }

  // For an action that needs none of the controls' values.
  async function act(target, name, value = null) {
    const message = { sequence: ++sent, target, name, value };
    poll();
    await (await server).act(message);
    poll(); // the one that was waiting for it may have timed out
  }

  // For an action that reads the controls.
  async function submit(target, name, value = null) {
    const message = { sequence: ++sent, name, value };
    // Whatever sends the controls ends a drag, so no later position of it may follow.
    if (waiting.has(`${target} drag`)) waiting.set(`${target} drag`, null);
    await sleep(0); // Gradio first takes note of what the same click or key has changed
    while (!eventSources.has(target)) await nextFrame(); // the page is still being drawn
    eventSources.get(target)("submit", message);
    poll();
  }

  // For an action that sets the controls.
  async function apply(target, name, value = null) {
    while (!eventSources.has(target)) await nextFrame();
    eventSources.get(target)("apply", { sequence: sent, name, value });
  }

  // Like `act`, for a stream of actions such as a drag. While one is on its way, only the last waits.
  async function actOnLatest(target, name, value) {
    const key = `${target} ${name}`;
    const isSending = waiting.has(key);
    waiting.set(key, value);
    if (isSending) return;
    let last;
    do {
      last = waiting.get(key);
      await act(target, name, last);
      await nextFrame();
    } while (![last, null].includes(waiting.get(key)));
    waiting.delete(key);
  }

  // Listens on the whole page, because Gradio and the views replace their elements.
  function on(type, selector, listener) {
    const delegate = (event) => {
      const element = event.target.closest?.(selector);
      if (element) listener(element, event);
    };
    document.addEventListener(type, delegate, ["play", "toggle", "blur"].includes(type));
  }

  // Another page of this visitor's may have changed their history meanwhile.
  addEventListener("focus", poll);

  return {
    act,
    actOnLatest,
    apply,
    connect,
    nextFrame,
    on,
    poll,
    sleep,
    submit,
    addEventSource: (target, trigger) => eventSources.set(target, trigger),
    addView(id, props) {
      views.set(id, props);
      if (latest.has(id)) props.value = latest.get(id);
    },
    afterDraw: (listener) => drawListeners.push(listener),
    // The name of the part of the page that an element is in: a kind, "teacache" or "page".
    targetOf: (element) => element.closest(".tab-body")?.id.replace(/-tab$/, "") ?? "page",
  };
})();
