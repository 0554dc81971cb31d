// Plays speech while it is being made. Pieces are queued end to end on one clock, to the sample.
triptych.playback = (() => {
  const LEAD_SECONDS = 0.05; // between queueing a piece and hearing it
  const SAMPLE_RATE_OFFSET = 24; // bytes into a WAV file
  const setSpeaking = (isOn) => document.body.classList.toggle("speaking", isOn);
  let current = null; // the run that is playing
  let firstPiece = null; // of the latest run, playing or silenced

  function silence() {
    current?.context?.close();
    current = null;
    setSpeaking(false);
    showPaused(false);
  }

  function showPaused(isPaused) {
    const button = document.querySelector("[data-pauses]");
    if (button) button.textContent = isPaused ? "Resume" : "Pause";
  }

  // Pausing stops the clock, so the pieces that still arrive queue up behind the others.
  triptych.on("click", "[data-pauses]", () => {
    if (!current?.context) return;
    current.isPaused = !current.isPaused;
    current.isPaused ? current.context.suspend() : current.context.resume();
    showPaused(current.isPaused);
  });

  async function enqueue(run, wav) {
    if (run !== current) return;
    // At the file's own rate, so that no piece is resampled on its own.
    const sampleRate = new DataView(wav).getUint32(SAMPLE_RATE_OFFSET, true);
    run.context ??= new AudioContext({ sampleRate });
    const buffer = await run.context.decodeAudioData(wav);
    if (run !== current) return;

    // These count samples on the context's clock.
    const now = Math.ceil(run.context.currentTime * sampleRate);
    const start = run.end > now ? run.end : now + Math.ceil(LEAD_SECONDS * sampleRate);
    const end = start + buffer.length;
    run.end = end;
    run.samplesQueued += buffer.length;

    const source = new AudioBufferSourceNode(run.context, { buffer });
    source.onended = () => {
      if (run === current && end === run.end) setSpeaking(false);
    };
    source.connect(run.context.destination);
    source.start(start / sampleRate);
    setSpeaking(true);
  }

  // Takes the addresses of all of a run's pieces so far. Returns whether they are a new run's.
  function follow(addresses) {
    const isNewRun = addresses.length > 0 && addresses[0] !== firstPiece;
    if (isNewRun || !addresses.length) silence();
    if (isNewRun) {
      firstPiece = addresses[0];
      current = { piecesQueued: 0, samplesQueued: 0, end: 0, queue: Promise.resolve() };
    }
    const run = current;
    for (const address of run ? addresses.slice(run.piecesQueued) : []) {
      const wav = fetch(address).then((response) => response.arrayBuffer());
      run.queue = run.queue.then(async () => enqueue(run, await wav));
      run.piecesQueued += 1;
    }
    showPaused(run?.isPaused); // the button may have been drawn anew
    return isNewRun;
  }

  // How many seconds into the speech it is, or null if nothing is playing.
  function position() {
    if (!current?.context || !document.body.matches(".speaking")) return null;
    const { currentTime, sampleRate } = current.context;
    return Math.max(0, currentTime - (current.end - current.samplesQueued) / sampleRate);
  }

  return { follow, position, silence };
})();
