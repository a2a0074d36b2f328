"""Users' text in LaTeX, such that any engine compiles it with no package but amsmath."""

import re
import unicodedata

_ESCAPES = {special: "\\" + special for special in "#$%&_{}"} | {
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    "|": r"\textbar{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "`": r"\textasciigrave{}",
    '"': "''",
}

_GREEK = {
    "α": "alpha", "β": "beta", "γ": "gamma", "δ": "delta", "ε": "varepsilon", "ϵ": "epsilon", "ζ": "zeta", "η": "eta",
    "θ": "theta", "ι": "iota", "κ": "kappa", "λ": "lambda", "μ": "mu", "ν": "nu", "ξ": "xi", "π": "pi", "ρ": "rho",
    "ς": "varsigma", "σ": "sigma", "τ": "tau", "υ": "upsilon", "φ": "varphi", "ϕ": "phi", "χ": "chi", "ψ": "psi",
    "ω": "omega", "Γ": "Gamma", "Δ": "Delta", "Θ": "Theta", "Λ": "Lambda", "Ξ": "Xi", "Π": "Pi", "Σ": "Sigma",
    "Υ": "Upsilon", "Φ": "Phi", "Ψ": "Psi", "Ω": "Omega",
}  # fmt: skip
_SIGNS = {
    "≤": "leq", "≥": "geq", "≠": "neq", "≈": "approx", "±": "pm", "×": "times", "÷": "div", "·": "cdot", "∞": "infty",
    "→": "to", "∼": "sim", "√": "surd", "∆": "Delta",
}  # fmt: skip
_MATH = {char: "\\" + name for char, name in (_GREEK | _SIGNS).items()} | {"−": "-", "°": r"^\circ", "′": "'"}

# The Greek letters that TeX has no name for, since they look like Latin ones, and punctuation.
_TEXT = dict(zip("ΑΒΕΖΗΙΚΜΝΟΡΤΧο", "ABEZHIKMNOPTXo", strict=True))
_TEXT |= {"–": "--", "—": "---", "‘": "`", "’": "'", "“": "``", "”": "''", "⁄": "/"}
_LETTERS = {"ß": "ss", "æ": "ae", "Æ": "AE", "œ": "oe", "Œ": "OE", "ø": "o", "Ø": "O", "ł": "l", "Ł": "L", "ı": "i"}
# TeX's default font lacks these and the ogonek, but its T1 fonts need no package.
_IN_T1 = {
    "þ": "th", "Þ": "TH", "ð": "dh", "Ð": "DH", "đ": "dj", "Đ": "DJ", "ŋ": "ng", "Ŋ": "NG", "«": "guillemotleft",
    "»": "guillemotright", "‹": "guilsinglleft", "›": "guilsinglright", "‚": "quotesinglbase", "„": "quotedblbase",
}  # fmt: skip
_OGONEK = "\u0328"
# Unicode's combining accents. The last, Romanian's comma below, is set as a cedilla.
_ACCENTS = {
    "\u0300": "`", "\u0301": "'", "\u0302": "^", "\u0303": "~", "\u0304": "=", "\u0306": "u", "\u0307": ".",
    "\u0308": '"', "\u030a": "r", "\u030b": "H", "\u030c": "v", "\u0323": "d", "\u0327": "c", "\u0326": "c",
}  # fmt: skip

# A letter of another script is set if the document has fonts for it, and is otherwise shown by its number.
_UNICODE = r"\unicodeletter"
_UNICODE_DEFINITION = (
    r"\providecommand{\unicodeletter}[2]{\ifdefined\Umathchar #1\else"
    r"\ifcsname u8:\detokenize{#1}\endcsname #1\else\mbox{[U+#2]}\fi\fi}"
)

# A longer run without a space may be broken across lines.
_LONGEST_RUN = 24
# Generous widths in ems of Computer Modern.
_WIDE, _CAPITAL, _USUAL = 1.05, 0.8, 0.54


def escaped(text: str) -> str:
    """For text mode, in one piece."""
    return _without_ligatures(text, list(map(_spelled, text)))


def breakable(text: str) -> str:
    """For a paragraph, in which a long name must not run off the page."""
    pieces, run = [], 0
    for char in text:
        run = 0 if char == " " else run + 1
        piece = _spelled(char)
        if run > _LONGEST_RUN or piece.startswith(_UNICODE):
            piece, run = r"\allowbreak{}" + piece, 0
        pieces.append(piece)
    return _without_ligatures(text, pieces)


def with_definitions(source: str) -> str:
    """The source, after any command of ours that it needs."""
    return f"{_UNICODE_DEFINITION}\n{source}" if _UNICODE + "{" in source else source


def width(source: str) -> float:
    """About how many ems this markup takes on the page, and rather more than fewer."""
    shown = re.sub(r"\\unicodeletter\{.\}", "[U+]", source)
    shown = re.sub(r"\\(text|operatorname|ensuremath)\b|\\fontencoding\{T1\}\\selectfont", "", shown)
    shown = re.sub(r"\\[A-Za-z]+", "X", shown)
    shown = re.sub(r"[\\{}^]|(?<!\\)_", "", shown)
    return sum(
        _WIDE if char in "MW" else _CAPITAL if char.isupper() or char in "mw%&+=#@" else _USUAL for char in shown
    )


def _without_ligatures(text: str, pieces: list[str]) -> str:
    """TeX would set two hyphens as a dash."""
    return "".join(piece + "{}" if text[at : at + 2] == "--" else piece for at, piece in enumerate(pieces))


def _spelled(char: str) -> str:
    if char.isascii():
        return _ESCAPES.get(char, char)
    if char in _MATH:
        return rf"\ensuremath{{{_MATH[char]}}}"
    if char in _TEXT:
        return _TEXT[char]
    if char in _LETTERS:
        return rf"\{_LETTERS[char]}{{}}"
    if char in _IN_T1:
        return _in_t1("\\" + _IN_T1[char])
    return _accented(char) or _simplified(char) or rf"{_UNICODE}{{{char}}}{{{ord(char):04X}}}"


def _in_t1(source: str) -> str:
    return rf"{{\fontencoding{{T1}}\selectfont{source}}}"


def _accented(char: str) -> str | None:
    """A Latin letter with its accents."""
    letter, *marks = list(unicodedata.normalize("NFD", char))
    if not (marks and letter.isascii() and letter.isalpha()):
        return None
    if marks == [_OGONEK]:
        return _in_t1(rf"\k{{{letter}}}")
    accent = _ACCENTS.get(marks[0])
    return rf"\{accent}{{{letter}}}" if accent and len(marks) == 1 else None


def _simplified(char: str) -> str | None:
    """A raised or lowered character, or one that stands for others, such as ℃."""
    simple = unicodedata.normalize("NFKC", char)
    if simple == char:
        return None
    kind = unicodedata.decomposition(char).partition(" ")[0]
    command = {"<super>": r"\textsuperscript", "<sub>": r"\textsubscript"}.get(kind)
    return escaped(simple) if command is None else f"{command}{{{escaped(simple)}}}"
