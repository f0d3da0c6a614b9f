"""Tells a random token from a name that a person or a camera's maker chose."""

import re

_SHORTEST_TOKEN = 10
_CERTAIN = re.compile(r"[0-9a-f]{16}|[0-9a-f]{8}(-[0-9a-f]{4}){3}", re.IGNORECASE)
# Terms of the trade that cannot be pronounced.
_JARGON = re.compile(
    r"h\.?26[45]|hevc|m?jpe?g|mpe?g[24]?|mp4|m3u8|rts?ps?|rtmp|https?|hls|sdp|f?cgi|onvif|cctv|ptz"
    r"|[nd]vr|[0-9]{3,4}x[0-9]{3,4}|(?:360|480|720|1080)p|[0-9]{1,2}fps",
    re.IGNORECASE,
)
_PART = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[0-9]+")
# An abbreviation, a number or a model, such as `ch01`, `NW`, `2nd` or `HDW5231R`.
_SHORT_FORM = re.compile(
    r"([A-Z]?[a-z]{0,3}|[A-Z]{0,3})[0-9]{0,8}|[0-9]{1,4}[A-Za-z]{1,2}|[A-Z]{1,3}[0-9]{3,4}[A-Z]"
)
# Letters that stand for one sound, or that often go together.
_CLUSTER = re.compile(
    r"t?sch|[cgpstwz]h|ck|n[dgkt]|s[ptz]|[cr]z|[bcdfgpt]r|[bcfp]l|qu|(?<=[eo])[jx]|(.)\1"
)
_UNPRONOUNCEABLE = re.compile(
    r"^[^aeiouy]*$|^[^aeiouy]{3}|[^aeiouy]{4}|[aeiou]{4}|q(?!i)|[jxv][^aeiouyd]"
)


def is_token(text: str) -> bool:
    """Whether much of it is neither words nor their numbers, as in `k3J9xQ2mTzLw8RbV`."""
    if _CERTAIN.search(text):
        return True
    text = re.sub(r"%[0-9a-fA-F]{2}", "-", text)
    length = len(re.findall(r"[0-9A-Za-z]", text))
    groups = re.findall(r"[0-9A-Za-z]+", _JARGON.sub("-", text))
    odd = list(map(_odd_characters, groups))
    # Chance makes syllables too, so less is asked of a long run that keeps changing its kind.
    is_jumble = any(
        len(group) >= 16 and len(_PART.findall(group)) >= 5 and count >= 4
        for group, count in zip(groups, odd, strict=True)
    )
    return is_jumble or (length >= _SHORTEST_TOKEN and sum(odd) >= max(6, min(0.4 * length, 16)))


def _odd_characters(group: str) -> int:
    """How many of a run of letters and digits belong to no word."""
    if _SHORT_FORM.fullmatch(group):
        return 0
    odd, follows_word = 0, False
    for part in _PART.findall(group):
        is_word = _is_word(part)
        if not (is_word or (part.isdigit() and follows_word)):
            odd += len(part)
        follows_word = is_word
    return odd


def _is_word(part: str) -> bool:
    sounds = _CLUSTER.sub(lambda cluster: cluster[1] or "t", part.lower())
    return part.isalpha() and len(part) >= 3 and not _UNPRONOUNCEABLE.search(sounds)
