"""Captions with HTML entities. Each right value is what cleaning with BeautifulSoup gives."""

import pytest

from pipelines.tokens.families.llamagen.cleaning import clean_caption


@pytest.mark.parametrize(
    ("caption", "cleaned"),
    [
        ("caf&eacute; terrace", "café terrace"),
        ("CAF&Eacute; &copy; 2020", "café 2020"),
        ("it&#39;s a dog&rsquo;s life", "it's a dog's life"),
        ("a&nbsp;cat &mdash; 20&deg;", "a cat - 20°"),
        ("&#x1F98A; &#29483; fox", "🦊 fox"),
        ("&quot;hi&quot; there", '"hi" there'),
        ("salt &amp;amp; pepper", "salt ; pepper"),
        ("&lt;b&gt;bold&lt;/b&gt; fox", "bold< b> fox"),
        ("&copyright &bogus; owl", "copyright bogus owl"),
    ],
)
def test_entities_come_out_as_upstreams_do(caption, cleaned):
    assert clean_caption(caption) == cleaned
