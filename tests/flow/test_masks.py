"""Masks as people and programs make them, and cut-outs that keep their alpha."""

import json
import pickle
from pathlib import Path

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageFilter

import pipelines
from pipelines import FlowRecipe, InputError, Preview
from pipelines.core.picture_metrics import psnr
from pipelines.files.picture_files import open_picture_file
from pipelines.flow.mask_regions import transparent_region, white_region
from pipelines.flow.masks import has_clear_area, open_clear_area_file, open_mask_file
from pipelines.sharing.stored import StoredRecipe
from tests.support import ROOT, assert_close, run

FOX = Image.open(ROOT / "assets" / "examples" / "fox.png").convert("RGB")
NOISE = Image.fromarray(np.random.default_rng(0).integers(0, 256, (128, 128, 3), np.uint8))
EDIT = dict(kind="flow", prompt="an apple", seed=3, steps=2, device="cpu")
CLEAR = (0, 0, 0, 0)
BOX = (64, 48, 128, 112)
BAND = (0, 0, 128, 16)
MIDDLE = (8, 8, 120, 120)
HALF = (0, 0, 64, 128)


def boxed(mode, background, paint, box=BOX):
    mask = Image.new(mode, (128, 128), background)
    mask.paste(paint, box)
    return mask


def erased(picture, box=BOX):
    copy = picture.convert("RGBA")
    copy.paste(CLEAR, box)
    return copy


def with_alpha(colours, alpha):
    return Image.merge("RGBA", (*colours.convert("RGB").split(), alpha))


def labels(dtype, *values):
    """The box in stripes, one for each value."""
    array = np.zeros((128, 128), dtype)
    for stripe, value in zip(np.array_split(array[48:112, 64:], len(values)), values, strict=True):
        stripe[:] = value
    return Image.fromarray(array)


def palette(colours, *values, transparency=None):
    mask = labels(np.uint8, *values)
    mask.putpalette(colours)
    if transparency is not None:
        mask.info["transparency"] = transparency
    return mask


def outlined(background, outline, inside, width=2):
    mask = boxed("L", background, outline)
    mask.paste(inside, (64 + width, 48 + width, 128 - width, 112 - width))
    return mask


def two_paints():
    layer = boxed("RGBA", CLEAR, "red")
    layer.paste("lime", (64, 48, 96, 112))
    return layer


def white_on_black_with_a_clear_margin():
    return erased(boxed("RGB", "black", "white"), BAND)


def read(mask, image=FOX):
    return np.asarray(FlowRecipe(**EDIT, image=image, mask=mask).mask.image)


WHITE_BOX = boxed("L", 0, 255)
SOFT_BOX = WHITE_BOX.filter(ImageFilter.GaussianBlur(2))
FORMS = {
    "erased.png": erased(FOX),
    "erased.webp": erased(FOX),
    "erased.tif": erased(FOX),
    "erased-with-its-colours-left.png": with_alpha(FOX, boxed("L", 255, 0)),
    "half-erased.png": with_alpha(FOX, boxed("L", 255, 128)),
    "erased-from-a-grey-copy.png": erased(FOX).convert("LA"),
    "erased-from-another-photo.png": erased(NOISE),
    "clear-in-black.png": boxed("RGBA", "black", CLEAR),
    "clear-in-black-la.png": boxed("LA", (0, 255), (0, 0)),
    "black-on-clear.png": boxed("RGBA", CLEAR, "black"),
    "red-on-clear.png": boxed("RGBA", CLEAR, "red"),
    "navy-on-clear-white.png": boxed("RGBA", (255, 255, 255, 0), "navy"),
    "faint-red-on-clear.png": boxed("RGBA", CLEAR, (255, 0, 0, 70)),
    "faint-white-on-clear.png": boxed("RGBA", CLEAR, (255, 255, 255, 70)),
    "two-paints.png": two_paints(),
    "white-on-clear-la.png": boxed("LA", (0, 0), (255, 255)),
    "clear-margin.png": white_on_black_with_a_clear_margin(),
    "opaque-rgba.png": boxed("RGBA", "black", "white"),
    "blue-on-black.png": boxed("RGB", "black", "blue"),
    "grey-on-black.png": boxed("L", 0, 100),
    "viridis.png": boxed("RGB", (68, 1, 84), (253, 231, 37)),
    "palette.png": palette([0, 0, 0, 128, 0, 0], 1),
    "palette.gif": palette([0, 0, 0, 0, 0, 40], 1),
    "palette-of-three.png": palette([0, 0, 0, 64, 0, 0, 0, 128, 0, 224, 224, 192], 1, 2, 3),
    "palette-on-white.png": palette([255, 255, 255, 128, 0, 0], 1),
    "palette-on-clear.png": palette([255, 255, 255, 0, 0, 90], 1, transparency=0),
    "palette-with-a-hole.png": palette([0, 0, 0, 0, 0, 0], 1, transparency=1),
    "palette-without-colours.png": palette([0] * 6, 1),
    "palette-white-first.png": boxed("L", 1, 0).convert("P"),
    "labels.png": labels(np.uint8, 1, 2, 7),
    "labels-and-ignore.png": labels(np.uint8, 1, 2, 255),
    "labels-outlined.png": outlined(0, 255, 1),
    "labels-round-ignore.png": outlined(0, 1, 255, width=24),
    "labels-scaled.png": labels(np.uint8, 85, 255),
    "labels-times-50.png": labels(np.uint8, 50, 100, 150),
    "trimap.png": outlined(2, 3, 1),
    "trimap-outlined.png": outlined(2, 255, 1),
    "labels-from-1.png": boxed("L", 1, 2),
    "red-on-white.png": boxed("RGB", "white", "red"),
    "yellow-on-white.png": boxed("RGB", "white", "yellow"),
    "dark-green-on-white.png": boxed("RGB", "white", (0, 80, 0)),
    "labels-16-bit.png": labels(np.uint16, 1, 2, 7),
    "labels-32-bit.tif": labels(np.int32, 1),
    "floats.tif": labels(np.float32, 1),
}
FORMS["palette-white-first.png"].putpalette([255, 255, 255, 0, 0, 0])
SOFT_FORMS = {
    "red-on-black.jpg": boxed("RGB", "black", "red"),
    "red-on-white.jpg": boxed("RGB", "white", "red"),
    "soft-red-on-white.png": Image.composite(
        Image.new("RGB", FOX.size, "red"), Image.new("RGB", FOX.size, "white"), SOFT_BOX
    ),
    "dark-red-on-black.jpg": boxed("RGB", "black", (110, 0, 0)),
    "grey-on-black.jpg": SOFT_BOX.point(lambda level: level // 3),
    "soft-red-on-clear.png": with_alpha(Image.new("RGB", FOX.size, "red"), SOFT_BOX),
    "soft-eraser.png": with_alpha(FOX, SOFT_BOX.point(lambda level: 255 - level)),
}


@pytest.mark.parametrize("name", FORMS)
def test_each_form_marks_the_box(name, tmp_path):
    FORMS[name].save(tmp_path / name)
    assert np.array_equal(read(tmp_path / name), WHITE_BOX)


@pytest.mark.parametrize("name", SOFT_FORMS)
def test_soft_edges_and_noise_move_the_edge_by_two_pixels_at_most(name, tmp_path):
    SOFT_FORMS[name].save(tmp_path / name)
    marked = read(tmp_path / name) > 0
    assert marked[50:110, 66:].all()
    assert not marked[np.asarray(boxed("L", 0, 255, (62, 46, 128, 114))) == 0].any()


@pytest.mark.parametrize("box", [HALF, MIDDLE, (0, 0, 128, 120)])
def test_the_share_of_the_picture_does_not_matter_where_the_colours_tell(box):
    expected = boxed("L", 0, 255, box)
    assert np.array_equal(read(erased(NOISE, box), NOISE), expected)
    assert np.array_equal(read(boxed("RGBA", CLEAR, "red", box)), expected)
    assert np.array_equal(read(boxed("RGBA", CLEAR, "white", box)), expected)


def test_a_large_part_inside_a_frame_is_the_marked_one():
    expected = boxed("L", 0, 255, MIDDLE)
    assert np.array_equal(read(boxed("RGBA", "black", CLEAR, MIDDLE)), expected)
    assert np.array_equal(read(boxed("RGBA", CLEAR, "black", MIDDLE)), expected)


def test_a_plain_picture_or_a_drawing_is_told_from_paint():
    plain = Image.new("RGB", (128, 128), "red")
    page = boxed("RGB", "white", "black", (10, 10, 50, 12))
    assert np.array_equal(read(erased(plain), plain), WHITE_BOX)
    assert np.array_equal(read(boxed("RGBA", CLEAR, "red"), plain), WHITE_BOX)
    assert np.array_equal(read(erased(page), page), WHITE_BOX)
    assert np.array_equal(read(erased(FOX), FOX.resize((512, 512))), WHITE_BOX)


def test_a_copy_of_a_cut_out_marks_only_what_was_erased_from_it():
    cut_out = erased(FOX, BAND)
    assert np.array_equal(read(erased(cut_out), cut_out), WHITE_BOX)
    assert np.array_equal(read(cut_out, cut_out), boxed("L", 0, 255, BAND))


@pytest.mark.parametrize("picture", [FOX, Image.new("RGB", FOX.size, "red")])
def test_a_hole_in_a_cut_out_with_a_clear_border_is_marked(picture):
    cut_out = with_alpha(picture, boxed("L", 0, 255, MIDDLE))
    hole = (40, 40, 70, 70)
    assert np.array_equal(read(erased(cut_out, hole), cut_out), boxed("L", 0, 255, hole))


@pytest.mark.parametrize("image", [NOISE, with_alpha(NOISE, boxed("L", 0, 255, MIDDLE))])
def test_a_piece_of_the_image_on_a_clear_layer_is_refused(image):
    with pytest.raises(InputError, match="either the piece or its surroundings"):
        read(with_alpha(NOISE, boxed("L", 0, 255, (40, 40, 70, 70))), image)


@pytest.mark.parametrize("width", [1, 3, 12])
@pytest.mark.parametrize("grey", [40, 85, 127])
def test_a_grey_edge_is_no_label(grey, width):
    assert np.array_equal(read(outlined(0, grey, 255, width)), outlined(0, 0, 255, width))


def test_the_fringe_of_a_tiny_mask_is_no_label():
    mask = boxed("L", 0, 255, (62, 48, 128, 112)).resize((16, 16), Image.Resampling.BOX)
    assert np.array_equal(read(mask), white_region(mask))


def test_a_note_says_that_greys_were_read_as_labels():
    notes = run(EDIT, image=FOX, mask=FORMS["labels-scaled.png"]).notes
    assert any("is read as labels" in note for note in notes)


def test_a_copy_from_which_nothing_was_erased_marks_nothing():
    assert not read(FOX).any()


def test_white_counts_from_half_brightness_on_black_and_on_clear():
    ramp = Image.linear_gradient("L").resize((128, 128))
    expected = 255 * (np.asarray(ramp) >= 128)
    for mask in (ramp, with_alpha(Image.new("L", ramp.size, 255), ramp)):
        assert np.array_equal(read(mask), expected)
    assert np.array_equal(read(boxed("RGBA", "white", CLEAR)), boxed("L", 255, 0))


def test_a_turned_mask_is_read_upright(tmp_path):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    for name in ("erased.png", "palette.png", "palette-on-clear.png"):
        FORMS[name].transpose(Image.Transpose.ROTATE_90).save(tmp_path / name, exif=exif)
        assert np.array_equal(read(tmp_path / name), WHITE_BOX), name


@pytest.mark.parametrize(
    ("mask", "message"),
    [
        (boxed("RGBA", CLEAR, "black", HALF), "either half could be the one to repaint"),
        (boxed("RGBA", "red", CLEAR, MIDDLE), "coloured all round a clear part"),
        (boxed("RGB", "white", "red", HALF), "does not say what to repaint"),
        (boxed("L", 1, 2, HALF), "any could be the background"),
        (erased(FOX).convert("RGB"), "save the file with its transparency"),
        (FOX.resize((256, 256)), "does not say what to repaint"),
        (NOISE, "does not say what to repaint"),
    ],
)
def test_an_ambiguous_mask_is_refused(mask, message):
    with pytest.raises(InputError, match=message):
        read(mask)


def test_a_note_says_which_part_was_taken_where_either_could_be_meant():
    recipe = FlowRecipe(**EDIT, image=FOX, mask=FORMS["clear-in-black.png"]).changed(steps=1)
    assert any("its clear part is repainted" in note for note in run(dict(recipe)).notes)
    mostly_paint = run(EDIT, image=FOX, mask=boxed("RGBA", "blue", CLEAR))
    assert any("its clear part is kept" in note for note in mostly_paint.notes)


def test_an_upload_is_read_beside_its_image(tmp_path):
    plain = Image.new("RGB", (128, 128), "red")
    erased(plain, MIDDLE).save(tmp_path / "mask.png")
    plain.save(tmp_path / "plain.png")
    FOX.save(tmp_path / "fox.png")
    mask = open_mask_file(tmp_path / "mask.png")
    for image in (plain, open_picture_file(tmp_path / "plain.png")):
        assert np.array_equal(read(mask, image), boxed("L", 0, 255, MIDDLE))
    with pytest.raises(InputError, match="is no copy of the image"):
        FlowRecipe(**EDIT, image=open_picture_file(tmp_path / "fox.png"), mask=mask)


def test_a_clear_area_can_be_asked_for_whatever_the_colours(tmp_path):
    boxed("RGBA", "white", CLEAR).save(tmp_path / "hole.png")
    FOX.convert("RGBA").save(tmp_path / "opaque.png")
    assert np.array_equal(read(open_clear_area_file(tmp_path / "hole.png")), WHITE_BOX)
    assert has_clear_area(tmp_path / "hole.png") and not has_clear_area(tmp_path / "opaque.png")


@pytest.mark.parametrize("part", [white_region, transparent_region])
@pytest.mark.parametrize("mask", [erased(FOX), boxed("RGBA", "white", CLEAR)])
def test_a_stored_recipe_reads_its_mask_as_it_did(mask, part, tmp_path):
    mask.save(tmp_path / "mask.png")
    stored = FlowRecipe(**EDIT, image=FOX, mask=part(mask)).to_dict()
    recipe = StoredRecipe.from_fields(stored).to_recipe(image=FOX, mask=tmp_path / "mask.png")
    assert recipe.to_dict()["mask"] == stored["mask"]
    assert recipe.input_paths()[tmp_path / "mask.png"] == "mask"


def soft_cut_out():
    alpha = boxed("L", 255, 0, (0, 0, 128, 56)).filter(ImageFilter.GaussianBlur(3))
    return with_alpha(FOX, alpha)


def test_a_cut_out_keeps_its_alpha_and_its_colours_outside_the_mask(tmp_path):
    soft_cut_out().save(tmp_path / "cut-out.png")
    upload = open_picture_file(tmp_path / "cut-out.png")
    recipe = FlowRecipe(**EDIT, image=upload, mask=WHITE_BOX, count=2)
    events = list(pipelines.stream(pickle.loads(pickle.dumps(recipe))))

    inside = np.asarray(WHITE_BOX) > 0
    for path in pipelines.save(events[-1], tmp_path):
        saved = np.asarray(Image.open(path))
        assert np.array_equal(saved[~inside], np.asarray(soft_cut_out())[~inside])
        assert (saved[inside, 3] == 255).all()
    previews = [image for event in events if isinstance(event, Preview) for image in event.images]
    assert {image.mode for image in previews} == {"RGB"}
    assert run(EDIT, image=FOX.convert("RGBA"), mask=WHITE_BOX).images[0].mode == "RGB"


def test_a_batch_keeps_a_cut_outs_alpha(triptych, tmp_path):
    soft_cut_out().save("cut-out.png")
    WHITE_BOX.save("mask.png")
    with Path("rows.jsonl").open("w") as file:
        json.dump(EDIT | {"image": "cut-out.png", "mask": "mask.png"}, file)
    assert triptych(f"batch rows.jsonl -o {tmp_path / 'out'}")[0] == 0
    (path,) = (tmp_path / "out").rglob("*.png")
    outside = np.asarray(WHITE_BOX) == 0
    saved = np.asarray(Image.open(path))
    assert np.array_equal(saved[outside], np.asarray(soft_cut_out())[outside])


def test_a_cut_out_replays_and_sweeps(triptych):
    soft_cut_out().save("cut-out.png")
    FORMS["palette.png"].save("mask.png")
    inputs = "--image cut-out.png --mask mask.png --device cpu"
    assert triptych(f"flow 'an apple' {inputs} --steps 2 -o first.png")[0] == 0
    code, _, notes = triptych(f"replay first.png {inputs} -o again.png")
    assert code == 0 and "made with another" not in notes
    first = Image.open("first.png")
    assert first.getpixel((100, 5))[3] == 0
    assert_close(Image.open("again.png"), first, 0)

    recipe = pipelines.open_recipe("first.png", image="cut-out.png", mask="mask.png")
    swept = pipelines.sweep(recipe, x="steps=1,2", seeds=2, metrics=["psnr", "diversity"])
    assert FOX.getpixel((0, 0)) == first.getpixel((0, 0))[:3]  # which must not show in the grid
    assert swept.grid.getpixel((swept.grid.width - 120, swept.grid.height - 130)) == (255,) * 3
    on_white = Image.alpha_composite(Image.new("RGBA", first.size, "white"), first).convert("RGB")
    assert psnr(first, on_white) == 100
