"""Decide whether a plugin is what some words ask for: by name, language or description."""

import re
from collections.abc import Sequence

# ISO 639-1. Any other language is found by its code.
_LANGUAGES = """
af afrikaans am amharic ar arabic az azerbaijani be belarusian bg bulgarian bn bengali bs bosnian
ca catalan cs czech cy welsh da danish de german el greek en english eo esperanto es spanish
et estonian eu basque fa persian fi finnish fr french ga irish gl galician gu gujarati ha hausa
he hebrew hi hindi hr croatian hu hungarian hy armenian id indonesian ig igbo is icelandic
it italian ja japanese ka georgian kk kazakh km khmer kn kannada ko korean ku kurdish la latin
lo lao lt lithuanian lv latvian mk macedonian ml malayalam mn mongolian mr marathi ms malay
mt maltese my burmese ne nepali nl dutch no norwegian pa punjabi pl polish ps pashto pt portuguese
ro romanian ru russian si sinhala sk slovak sl slovenian so somali sq albanian sr serbian sv swedish
sw swahili ta tamil te telugu th thai tl tagalog tr turkish uk ukrainian ur urdu uz uzbek
vi vietnamese xh xhosa yo yoruba zh chinese zu zulu
"""
_CODES = {name: code for code, name in re.findall(r"(\w+) (\w+)", _LANGUAGES)}
_PAIR = re.compile(r".*/([a-z]{2,3})-([a-z]{2,3})")


def matches(query: str, name: str, description: str = "", languages: Sequence[str] = ()) -> bool:
    """Whether every word of `query` fits. A name such as corpus/de-en gives its own languages."""
    name, description = name.casefold(), description.casefold()
    codes = [code.casefold().partition("-")[0] for code in languages]
    if pair := _PAIR.fullmatch(name):
        codes = list(pair.groups())
        description = f"{description} translation"

    def fits(word: str) -> bool:
        if _CODES.get(word, word) in codes:
            return True
        # Within other words, or as "it" and "is" in a sentence, a code is no language.
        if word in _CODES.values():
            return word in re.split(r"[\W_]", name)
        # A family's description names the languages of all its members.
        is_other_language = word in _CODES and bool(codes)
        starts_word = re.search(rf"(?<!\w){re.escape(word)}", description)
        return word in name or (bool(starts_word) and not is_other_language)

    return all(map(fits, query.casefold().split()))
