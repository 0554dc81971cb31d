"""Text normalisation: from text as people type it to the words that they would say.

`blocks.py` leaves out what is not for a listener, and `markup.py` makes plain lines of the rest.
`english.py` walks along each line, and gives every stretch that is no plain word to the first rule
that matches it. A rule decides what the stretch is, such as a year or a price. The words for its
numbers and units come from wetext, in `number_words.py`.

The published models get whole sentences from `prose.py`, and wetext alone reads their Chinese.
"""
