"""A fine-tune's own class names, from a text file beside its weights."""

from collections import Counter
from dataclasses import replace

from pipelines.catalog.listing import Listing
from pipelines.core.entry import ModelEntry
from pipelines.core.errors import InputError
from pipelines.core.knobs import tidy_pasted_text
from pipelines.files.text import read_text

CLASS_LIST = "classes.txt"  # one name a line, in the order of the labels
MAX_NAME_LENGTH = 200


def with_own_classes(entry: ModelEntry, listing: Listing) -> ModelEntry:
    """Give a model that draws only classes the names in its folder, if the folder has any.

    There may be fewer names than labels, since a fine-tune often trains only the first few.
    """
    if not listing.find(CLASS_LIST):
        return entry
    text = tidy_pasted_text(read_text(listing.local_path(CLASS_LIST), "class list"))
    names = [" ".join(line.split()) for line in text.rstrip().split("\n")]
    where = f"{CLASS_LIST} of {listing.name}"

    for number, name in enumerate(names, start=1):
        # Leaving out an empty line would move every later name to another label.
        if not 0 < len(name) <= MAX_NAME_LENGTH:
            raise InputError(
                f"Line {number} in {where} must be a name of 1 to {MAX_NAME_LENGTH} characters."
            )
    # A class is found by its name in any letter case, with spaces or underscores.
    spellings = Counter(name.casefold().replace("_", " ") for name in names)
    commonest, count = spellings.most_common(1)[0]
    if count > 1:
        raise InputError(f"{where} has {commonest!r} {count} times. Give each class its own name.")
    if len(names) > len(entry.classes):
        raise InputError(
            f"{where} has {len(names)} names, but the model has {len(entry.classes)} classes."
        )
    about = f"A LlamaGen with {len(names)} classes of its own."
    return replace(entry, classes=tuple(names), about=about)
