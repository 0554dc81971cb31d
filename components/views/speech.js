// The playhead on the timeline, seeking by a click, and one sound at a time.
(() => {
  const { afterDraw, on, playback } = triptych;
  const PLAYERS = "audio, video";
  const resultPlayer = () => document.querySelector("#speech-output [data-play]");
  let lastPlayNumber = "0";
  let isFollowing = false;

  function pauseAllBut(player) {
    for (const other of document.querySelectorAll(PLAYERS)) if (other !== player) other.pause();
  }

  function movePlayhead(seconds, keepInView) {
    const track = document.querySelector(".timeline > div");
    if (!track) return;
    const x = Math.min(1, seconds / track.dataset.seconds) * track.offsetWidth;
    track.querySelector(".playhead").style.left = `${Math.min(x, track.offsetWidth - 2)}px`;
    const frame = track.parentElement;
    const isInView = frame.scrollLeft <= x && x < frame.scrollLeft + frame.clientWidth;
    if (keepInView && !isInView) frame.scrollLeft = x;
  }

  async function followSound() {
    if (isFollowing) return;
    isFollowing = true;
    while (playback.position() !== null || resultPlayer()?.paused === false) {
      movePlayhead(playback.position() ?? resultPlayer().currentTime, true);
      await triptych.nextFrame();
    }
    isFollowing = false;
  }

  on("play", PLAYERS, (player) => {
    pauseAllBut(player);
    playback.silence();
    followSound();
  });

  on("click", "#speech-stop", () => {
    pauseAllBut(null);
    playback.silence();
  });

  // What the visitor last wrote in is what is spoken.
  for (const [box, source] of Object.entries({ prompt: "text", script: "script", tokens: "tokens" })) {
    on("input", `#speech-${box} textarea`, ({ value }) => {
      if (value.trim()) triptych.setControl("speech", "source", source);
    });
  }

  on("click", ".timeline :is(img, .words)", (part, event) => {
    const track = part.closest("[data-seconds]");
    const { left, width } = track.getBoundingClientRect();
    const seconds = ((event.clientX - left) / width) * track.dataset.seconds;
    movePlayhead(seconds, false);
    const player = resultPlayer();
    if (!player) return;
    player.currentTime = seconds;
    player.play();
  });

  afterDraw(() => {
    const pieces = [...document.querySelectorAll("[data-piece]")].map((it) => it.dataset.piece);
    if (playback.follow(pieces)) pauseAllBut(null);
    followSound();

    const playNumber = resultPlayer()?.dataset.play ?? "0";
    if (playNumber === "0" || playNumber === lastPlayNumber) return;
    lastPlayNumber = playNumber;
    resultPlayer().currentTime = 0;
    resultPlayer().play().catch(() => {}); // a browser may forbid sound before the first click
  });
})();
