"""Finds the tokens that a vendor's prefix gives away, such as `sk-` or `ghp_`, wherever they stand."""

import bisect
import re
from collections.abc import Iterator

from redrive.engine.secrets.detection.fields import Credential
from redrive.engine.secrets.detection.values import looks_random
from redrive.engine.secrets.placeholders import START
from redrive.engine.secrets.text import compiled

# Followed by letters, digits, "-" and "_", in parts that dots may join.
_PREFIXES = """
    sk- sk_live_ sk_test_ sk_prod_ rk_live_ rk_test_ rk_prod_ whsec_ ghp_ gho_ ghu_ ghs_ ghr_ github_pat_
    glpat- gldt- glrt- glptt- glcbt- glft- glffct- glimt- glagent- gloas- glsoat- GR1348941 glsa_ xoxa-
    xoxb- xoxc- xoxe- xoxe. xoxo- xoxp- xoxr- xoxs- xapp- AIza ya29. GOCSPX- hf_ api_org_ gsk_ xai- pplx-
    r8_ nvapi- csk- tgp_v1_ tvly- lsv2_ pcsk_ jina_ e2b_ npm_ pypi- rubygems_ CLOJARS_ dckr_pat_ dckr_oat_
    SG. xkeysib- xsmtpsib- shpat_ shpca_ shppa_ shpss_ shippo_live_ shippo_test_ sq0atp- sq0csp- FLWSECK
    dop_v1_ doo_v1_ dor_v1_ dp.pt. dp.st. dp.sa. dp.ct. hvs. hvb. hvr. AGE-SECRET-KEY- lin_api_ lin_oauth_
    ntn_ PMAK- pul- pnu_ rdme_ pscale_tkn_ pscale_pw_ pscale_oauth_ sntryu_ sgp_ sbp_ sb_secret_ nfp_ HRKU-
    fo1_ tskey- dt0c01. duffel_live_ duffel_test_ fio-u- p8e- ico- s-s4t2 sm_aat_ sm_pat_ sm_sat_ tk-us-
    sha256~ figd_ NRAK- NRII- ATATT3 ATCTT3 bkua_ CCIPAT_ pat-na1- pat-eu1- CFPAT- apify_api_ rpa_ phx_
    xaat- cfut_ v1.0- scauth_ authress_
"""
# These also begin other things, so one long random run must follow.
_SHORT_PREFIXES = "sk_ secret_ key- fc- pa- fw_ rnd_ dapi LTAI AKCp cmVmd EZAK EZTK EAAM EAAC EAAG API- sl."
# Followed by base64. The last few begin a private key that has lost its PEM lines.
_BASE64_PREFIXES = """
    ABSK bedrock-api-key- ops_eyJ glc_ fm1a_ fm1r_ fm2_ sntrys_ eyJrIjoi xoxd-
    b3BlbnNzaC1rZXktdjE MC4CAQAwBQYDK2V MHcCAQEEI MHQCAQEEI MIGHAgEAMBMGByqGSM49 MIGTAgEAMBMGByqGSM49
"""
# Whole forms, each after the start that a stream holds back for it.
_FORMS = {
    "eyJ": r"eyJ[\w-]{8,}+\.[\w-]*+\.[\w-]{8,}+(?:\.[\w-]+){0,2}=*",
    "AKIA ASIA ABIA ACCA A3T": r"A(?:KIA|SIA|BIA|CCA|3T[A-Z0-9])[A-Z0-9]{16}(?![A-Za-z0-9])",
    "SK": r"SK[0-9a-fA-F]{32}\b",
    "A3-": r"A3-[A-Z0-9]{6}-[A-Z0-9-]{28,30}",
    "re_": r"re_[A-Za-z0-9]{8,9}_[A-Za-z0-9]{20,}",
    "pat sat.": r"pat[A-Za-z0-9]{14}\.[0-9a-f]{64}|[ps]at\.[\w-]{22}\.\w{24}\.\w{20}",
    "EAAA": r"EAAA[\w-]{60}(?![\w+/=-])",
    "1//0": r"1//0[\w-]{40,}",
    "MII": r"MII[A-Za-z0-9+/]{3}IBA(?:DANBgkqhkiG9w0BAQEFAAS|AKC|AKB)[A-Za-z0-9+/]{40,}=*",
    # Azure, Terraform, Discord, MaxMind.
    "": r"[\w~.]{3}\dQ~[\w~.-]{31,34}|[A-Za-z0-9]{14}\.atlasv1\.[\w=-]{60,}"
    r"|[MNO][A-Za-z0-9]{23,25}\.[\w-]{6}\.[\w-]{27,38}(?![\w.-])|[A-Za-z0-9]{6}_[A-Za-z0-9]{29}_mmk",
}


def _all(prefixes: str) -> tuple[bytes, ...]:
    return tuple(prefixes.encode().split())


_USUAL, _SHORT, _BASE64 = _all(_PREFIXES), _all(_SHORT_PREFIXES), _all(_BASE64_PREFIXES)
_PREFIXED = _USUAL + _SHORT + _BASE64
_STARTS = sorted({*_PREFIXED, *_all(" ".join(_FORMS))})
_FORM = compiled("|".join(_FORMS.values()).encode())
# The forms with no prefix, as far as they show what they are.
_BEGUN = compiled(rb"[\w~.]{3}\dQ~|[A-Za-z0-9]{14}\.atlasv1|[MNO][A-Za-z0-9]{23,25}\.")
_TOKEN = compiled(rb"[\w~-]++(?:\.[\w-]{6,}+|(?<!\w{6})\.[\w-]++)*+")
_BASE64_TOKEN = compiled(rb"(?:[\w+/%-]++|\\/)++=*")
# Where a token may begin inside a word: after a slash or a dot, and after an escape.
_INSIDE = compiled(rb"[/.+]|(?<=\\)[nrt]|(?<=%)[0-9A-F]{2}|(?<=\x1b\[)\d*m|(?<=;)\d+m|(?<![\w-])-+")
# A UUID, and one long run of letters.
_ALSO_RANDOM = compiled(rb"-[0-9a-f]{4}-[0-9a-f]{12}$|(?![xX]{4})[A-Za-z]{32}")
# A longer word is data, in which any few letters turn up by chance.
_LONGEST_SEARCHED = 4096


def in_word(data: bytes, start: int, end: int) -> Iterator[Credential]:
    inside = _INSIDE.finditer(data, start, end if end - start <= _LONGEST_SEARCHED else start + 2)
    read_to = 0
    for at in (start, *(match.end() for match in inside)):
        if at >= read_to and end - at >= 16 and (match := _FORM.match(data, at) or _prefixed(data, at)):
            read_to = match.end()
            yield Credential(at, read_to, "key", match[0].replace(b"\\/", b"/"))


def _prefixed(data: bytes, at: int) -> re.Match[bytes] | None:
    if not data.startswith(_PREFIXED, at):
        return None
    match = (_BASE64_TOKEN if data.startswith(_BASE64, at) else _TOKEN).match(data, at)
    if not match or len(token := match[0]) < 20 or START in token:
        return None
    if token.startswith(_USUAL + _BASE64):
        # Its own dashes may cut a short token into pieces that say nothing.
        body = token.translate(None, b"-_") if not token[5:].islower() else token
        return match if looks_random(token) or looks_random(body) or _ALSO_RANDOM.search(token) else None
    # In base64 these turn up by chance.
    is_alone = data[at - 1 : at] not in (b"/", b"+") and data[match.end() : match.end() + 1] not in (
        b"+",
        b"=",
    )
    return match if is_alone and looks_random(token, 20) else None


def may_begin_token(word: bytes) -> bool:
    following = bisect.bisect_left(_STARTS, word)
    is_start = following < len(_STARTS) and _STARTS[following].startswith(word)
    return (
        is_start
        or bool(_BEGUN.match(word))
        or (word.startswith(tuple(_STARTS)) and not word.isalpha())
        or word.startswith(b"eyJ")
    )
