"""`python -m docs.scripts.pictures` draws the explanations' pictures of the inside of one run.

Every sample, probability and skipped step in them comes from a real run of a built-in model.
"""

import io
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from PIL import Image, ImageDraw, ImageFont

from pipelines import FlowRecipe, FlowResult, Result, SpeechRecipe, TokensRecipe
from pipelines.core.recipe import Recipe
from pipelines.core.traces import FlowTrace, SpeechTrace, TokensTrace
from pipelines.flow.sketches import sketch_latents
from pipelines.runner import stream_with_trace
from pipelines.tokens.candidates import CellDistribution, describe_cell

FOLDER = Path(__file__).resolve().parents[1] / "images"
FONT = ImageFont.load_default(14)
GAP = 4  # pixels between the cells of a sheet
HEADING_HEIGHT = 22
DPI = 100
BLUE = "#3b6fd4"
PALE_BLUE = "#bcd2fa"
ORANGE = "#e8710a"
GREY = "#c4c4c4"

SCENE = "a rocket above a house, blue background"


def flow_steps() -> None:
    """Show the finished picture that some steps of one run were heading for."""
    recipe = FlowRecipe(prompt=SCENE, seed=1)
    trace = _run(recipe).trace
    assert isinstance(trace, FlowTrace)
    frames = sketch_latents(recipe.entry, trace.predicted_latents)
    steps = (1, 2, 4, 7, 12, 20)
    row = [frames[step - 1] for step in steps]
    save_with_palette(_strip(row, [f"Step {step}" for step in steps], side=96), "flow-steps.png")


def guidance_rules() -> None:
    """Show two pictures spoiled by high guidance, and what an interval and each rule make of it."""
    columns: dict[str, dict[str, object]] = {
        "CFG 2": {"cfg": 2},
        "CFG 10": {},
        "0.4 to 0.9": {"guidance_interval": (0.4, 0.9)},
        **{rule: {"guidance": rule} for rule in ("apg", "zero_star", "rescale", "ramp")},
    }
    pictures = []
    for prompt, seed in ((SCENE, 1), ("a cat on a green background", 2)):
        base = FlowRecipe(prompt=prompt, seed=seed, cfg=10)
        for changes in columns.values():
            result = _run(base.changed(**changes))
            assert isinstance(result, FlowResult)
            pictures.append(result.images[0])
    save_with_palette(_strip(pictures, list(columns), side=96), "guidance-rules.png")


def truncation_cells() -> None:
    """Show what top-k and top-p keep where the model is sure, and where it is not."""
    recipe = TokensRecipe(class_="tiger", seed=0, cfg=1)
    trace = _run(recipe).trace
    assert isinstance(trace, TokensTrace)
    cells = {
        "A cell where the model is sure": _cell_with_entropy(trace, recipe, bits=0.7),
        "A cell where it is not": _cell_with_entropy(trace, recipe, bits=3.3),
    }
    top_k = 3
    top_p = 0.55
    shown = 6

    figure = Figure((7, 3), dpi=DPI, layout="constrained")
    for axes, (title, cell) in zip(figure.subplots(1, 2, sharey=True), cells.items(), strict=True):
        candidates = cell.candidates[:shown]
        probs = np.array([candidate.guided_prob for candidate in candidates])
        kept_by_top_p = int((probs.cumsum() - probs <= top_p).sum())
        assert kept_by_top_p < shown, "The cut must fall among the tokens that are shown."

        bars = axes.bar([str(candidate.token) for candidate in candidates], probs, color=GREY)
        axes.bar_label(bars, fmt="%.2f", size=8)
        cuts = [
            (f"top-k {top_k}", top_k, BLUE, 1.3),
            (f"top-p {top_p}", kept_by_top_p, ORANGE, 1.1),
        ]
        for label, kept, colour, height in cuts:
            axes.hlines(height, -0.4, kept - 0.6, color=colour, linewidth=4)
            axes.text(-0.4, height + 0.04, f"{label} keeps {kept}", color=colour, size=9)
        axes.set(xlabel="Token id, likeliest first", ylim=(0, 1.48), yticks=(0, 0.5, 1))
        axes.set_title(title, size=10)
    figure.axes[0].set_ylabel("Probability")
    _save_figure(figure, "truncation-cells.png")


def ras() -> None:
    """Show the tokens of one sentence with and without RAS, marking repeats and fallbacks."""
    base = SpeechRecipe(text="Would you like some tea?", seed=0)
    recipes = {"Top-p alone": base.changed(sampling="top-p"), "RAS": base.changed(sampling="ras")}
    columns, rows, box_width, box_height = 14, 4, 46, 26
    panel_height = HEADING_HEIGHT + rows * box_height + 3 * GAP

    sheet = Image.new("RGB", (columns * box_width, len(recipes) * panel_height), "white")
    draw = ImageDraw.Draw(sheet)
    for panel, (title, recipe) in enumerate(recipes.items()):
        trace = _run(recipe).trace
        assert isinstance(trace, SpeechTrace)
        tokens = [timed for timed in trace.passages[0] if timed.duration]
        assert len(tokens) <= columns * rows, "The sentence must fit in its panel."

        panel_top = panel * panel_height
        draw.text((0, panel_top + HEADING_HEIGHT // 2), title, "black", FONT, "lm")
        for index, timed in enumerate(tokens):
            recent = [earlier.draw.token for earlier in tokens[:index][-recipe.ras_window :]]
            row, column = divmod(index, columns)
            left = column * box_width
            top = panel_top + HEADING_HEIGHT + row * box_height
            box = (left, top, left + box_width - GAP, top + box_height - GAP)
            fill = PALE_BLUE if timed.draw.token in recent else "white"
            if timed.draw.fell_back:
                draw.rectangle(box, fill, outline=ORANGE, width=3)
            else:
                draw.rectangle(box, fill, outline=GREY)
            centre = ((box[0] + box[2]) // 2 + 1, (box[1] + box[3]) // 2 + 1)
            draw.text(centre, str(timed.draw.token), "black", FONT, "mm")
    save_with_palette(sheet, "ras.png", colours=32)


def teacache() -> None:
    """Show which of 50 steps are computed at several thresholds, and the picture that results."""
    steps = 50
    thresholds: dict[str, float | str] = {"Off": 0, "0.05": 0.05, "auto": "auto", "1": 1}
    base = FlowRecipe(prompt=SCENE, seed=1, steps=steps)

    side, label_width, step_width = 80, 130, 9
    picture_left = label_width + steps * step_width + 2 * GAP
    sheet = Image.new("RGB", (picture_left + side, len(thresholds) * (side + GAP)), "white")
    draw = ImageDraw.Draw(sheet)
    for row, (label, threshold) in enumerate(thresholds.items()):
        result = _run(base.changed(teacache=threshold))
        assert isinstance(result, FlowResult) and isinstance(result.trace, FlowTrace)
        top = row * (side + GAP)
        middle = top + side // 2
        caption = f"TeaCache {label.lower()}\n{steps - result.steps_skipped} computed"
        draw.multiline_text((0, middle), caption, "black", FONT, anchor="lm")
        for step in range(steps):
            left = label_width + step * step_width
            colour = GREY if step in result.trace.skipped_steps else BLUE
            draw.rectangle((left, middle - 10, left + step_width - 3, middle + 10), colour)
        sheet.paste(result.images[0].resize((side, side)), (picture_left, top))
    save_with_palette(sheet, "teacache.png")


def _run(recipe: Recipe) -> Result:
    """Run a recipe on the CPU, with its trace."""
    *_, result = stream_with_trace(recipe.changed(device="cpu"))
    assert isinstance(result, Result)
    return result


def _cell_with_entropy(trace: TokensTrace, recipe: TokensRecipe, bits: float) -> CellDistribution:
    distances = [abs(entropy - bits) for entropy in trace.entropies]
    return describe_cell(trace, distances.index(min(distances)), recipe)


def _strip(images: Sequence[Image.Image], headings: Sequence[str], side: int) -> Image.Image:
    """Lay pictures out in rows, with a heading over each column."""
    pitch = side + GAP
    rows = len(images) // len(headings)
    strip = Image.new("RGB", (len(headings) * pitch, HEADING_HEIGHT + rows * pitch), "white")
    draw = ImageDraw.Draw(strip)
    for column, heading in enumerate(headings):
        draw.text((column * pitch + side // 2, HEADING_HEIGHT // 2), heading, "black", FONT, "mm")
    for index, image in enumerate(images):
        row, column = divmod(index, len(headings))
        corner = (column * pitch, HEADING_HEIGHT + row * pitch)
        strip.paste(image.resize((side, side), Image.Resampling.LANCZOS), corner)
    return strip


def _save_figure(figure: Figure, name: str) -> None:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png")
    save_with_palette(Image.open(buffer), name, colours=64)


def save_with_palette(image: Image.Image, name: str, colours: int = 256) -> None:
    """Save a picture with a palette, which makes it several times smaller."""
    reduced = image.convert("RGB").quantize(
        colours, Image.Quantize.MAXCOVERAGE, kmeans=1, dither=Image.Dither.NONE
    )
    reduced.save(FOLDER / name, optimize=True)
    print(f"Wrote {name}")


def main() -> None:
    """Draw every picture."""
    for draw in (flow_steps, guidance_rules, truncation_cells, ras, teacache):
        draw()


if __name__ == "__main__":
    main()
