"""The spelling of R, without any package."""

from typing import ClassVar

from logitlab.present.standalone.script import Script

# With local(), the file defines nothing but the one function, and several models can be used side by side.
_FILE = """# A model as a function. It needs no package.

{description}

predict <- local({{

{constants}
{helpers}
function({arguments}) {{
    frame <- as.data.frame(frame, check.names = FALSE)
    if (nrow(frame) == 0) return(numeric(0))
{body}
    rep_len(ifelse(is.na(result), NA_real_, result), nrow(frame))
}}
}})
"""

_HELPERS = {
    "read_column": """
read_column <- function(frame, name) {
    if (!name %in% names(frame)) {
        stop("The rows have no column ", name, ". If R changed that name, read them with check.names = FALSE.")
    }
    frame[[name]]
}
""",
    "read_number": """
read_number <- function(frame, name) {
    column <- read_column(frame, name)
    if (!is.numeric(column) && !is.logical(column)) column <- as.character(column)
    suppressWarnings(as.numeric(column))
}
""",
    "read_level": """
read_level <- function(frame, name, levels, places) {
    c(0, places)[match(trimws(as.character(read_column(frame, name))), levels, nomatch = 0) + 1]
}
""",
    "read_day": """
read_day <- function(frame, name) {
    column <- read_column(frame, name)
    if (is.numeric(column)) return(ifelse(column >= 1 & column <= 366, column, NA))
    texts <- gsub("/", "-", trimws(as.character(column)))
    texts[!grepl("^[0-9]{4}-[0-9]{1,2}-[0-9]{1,2}([T ]|$)", texts)] <- NA
    as.POSIXlt(as.Date(texts, "%Y-%m-%d"))$yday + 1
}
""",
    "read_interval": """
read_interval <- function(frame, interval, own_column) {
    if (is.null(interval)) interval <- if (any(own_column %in% names(frame))) own_column else 1
    if (is.character(interval)) return(read_number(frame, interval))
    stopifnot(is.numeric(interval), length(interval) %in% c(1, nrow(frame)))
    rep_len(interval, nrow(frame))
}
""",
    "look_up": """
look_up <- function(x, starts, values) values[findInterval(x, starts)]
""",
    "where": """
where <- function(test, yes, no) ifelse(rep_len(test, max(length(test), length(yes), length(no))), yes, no)
""",
    "greatest": """
greatest <- function(counts) max(1, counts[is.finite(counts)])
""",
    "batches": """
batches <- function(count, rows) split(seq_len(count) - 1, (seq_len(count) - 1) %/% max(50000 %/% rows, 1))
""",
}
_AS_IN_R = ("log", "log2", "log10", "log1p", "exp", "expm1", "sqrt", "abs", "sin", "cos", "tanh", "ceiling")
_KEYWORDS = "repeat while next break TRUE FALSE NULL Inf NaN NA NA_integer_ NA_character_ NA_complex_"


class R(Script):
    operators: ClassVar = {}
    not_finite: ClassVar = {"nan": "NA", "inf": "Inf"}
    functions: ClassVar = {name: f"{name}({{}})" for name in _AS_IN_R} | {
        "number": "read_number(frame, {})",
        "level": "read_level(frame, {}, {}, {})",
        "day_of_year": "read_day(frame, {})",
        "lookup": "look_up({}, {}, {})",
        "logistic": "stats::plogis({})",
        "normal": "stats::pnorm({})",
        "indicator": "as.numeric({})",
        "finite": "is.finite({})",
        "where": "where({}, {}, {})",
        "pmin": "pmin({}, {})",
        "pmax": "pmax({}, {})",
        "modulo": "(({}) %% ({}))",
        "&": "({} & {})",
        "|": "({} | {})",
    }
    forms: ClassVar = {
        "file": _FILE,
        "arguments": "frame",
        "timed arguments": "frame, interval = NULL",
        "interval": "read_interval(frame, interval, {})",
        "none": "NULL",
        "assignment": "{} <- {}",
        "loop": "for ({index} in seq_len(greatest({count})) - 1) {{\n{body}\n}}",
        "batches": "for (batch in batches({count}, nrow(frame))) {{\n"
        "    {index} <- rep(batch, each = nrow(frame))\n{body}\n}}",
        "batch sum": "rowSums(matrix({}, nrow(frame)))",
        "entry": "{}[{} + 1]",
        "numbers": "c({})",
        "texts": "c({})",
    }
    helpers = _HELPERS
    keywords = _KEYWORDS.split()

    def quoted(self, text: str) -> str:
        """In ASCII, so that it means the same in every locale."""
        return '"' + "".join(map(_escaped, text)) + '"'


def _escaped(char: str) -> str:
    if char in '"\\':
        return "\\" + char
    return char if " " <= char <= "~" else f"\\U{{{ord(char):x}}}"
