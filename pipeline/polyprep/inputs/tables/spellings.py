"""Words that are one value though they are typed differently, among classes and categories."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from unicodedata import normalize

import numpy as np

from polyprep.inputs.tables.table import shorten

_PLAIN_MARKS = str.maketrans("‘’“”–—", "''\"\"--")
_LONG_FRACTION = re.compile(r"-?\d{1,7}\.\d{4,}(e-\d+)?")


def respellings(words: Iterable[str]) -> dict[str, str]:
    """For words that differ only in letter case or punctuation, the one that stands for all.

    That is the plainest spelling, in the letter case of most of the words, whatever their order.
    """
    alike, cases = defaultdict(list), Counter[int]()
    for word in words:
        alike[folded(word)].append(word)
        cases[_case(word)] += 1

    def oddness(word: str) -> tuple[object, ...]:
        return word.casefold() != folded(word), -cases[_case(word)], _case(word), word

    kept = {key: min(group, key=oddness) for key, group in alike.items() if len(group) > 1}
    return {word: first for key, first in kept.items() for word in alike[key] if word != first}


def folded(word: str) -> str:
    """One spelling for `Card`, `CARD` and `card.`. Codes such as `a`, `A` and `xK9` stay apart.

    0.10000000149011612 is 0.1, since that is how a float32 of it is spelled as a float64.
    """
    if _LONG_FRACTION.fullmatch(word) and str(float(single := np.float32(word))) == word:
        return str(float(str(single)))
    plain = normalize("NFKC", word).translate(_PLAIN_MARKS).removesuffix(".")
    is_word = re.search(r"[^\W\d_]{2}", plain) and _case(plain) < 3
    return plain.casefold() if is_word else word


def lookalikes(words: Iterable[str], where: str, plural: str) -> Iterator[str]:
    """A warning if two of `words` differ only in letter case, spaces or a closing full stop."""
    alike = defaultdict(list)
    for word in words:
        # `A-` is a grade beside `A`, and `-1` a number beside `1`.
        plain = re.sub(r"\s|(?<=[^\W\d])[_-](?=\w)", "", normalize("NFKC", word).casefold())
        alike[plain.rstrip(".") or word].append(shorten(word))
    if group := next((group for group in alike.values() if len(group) > 1), None):
        yield f"{group[0]} and {group[1]} {where} are taken as different {plural}."


def _case(word: str) -> int:
    """0 for lower case, 1 for capitalised words, 2 for upper case, and 3 for a mixture."""
    is_title = not any(map(str.isupper, "".join(re.findall(r"(?<=\w)\w", word))))
    return [word == word.lower(), is_title, word == word.upper(), True].index(True)
