"""Where a command's result goes, and in what form."""

import codecs
import os
import shlex
import sys
from collections.abc import Iterable
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Parameter

import logitlab as ll
from logitlab.cli.spelling import tell
from logitlab.errors import Note, OptionError
from logitlab.files import as_path, check_model_path, refuse_overwrite, writing
from logitlab.wording import printable, quoted

Format = Literal["text", "json", "csv", "html"]
_FORMAT_OF_SUFFIX: dict[str, Format] = {".json": "json", ".csv": "csv", ".txt": "text", ".html": "html", ".htm": "html"}
ARGUMENTS: ContextVar[tuple[str, ...]] = ContextVar("arguments", default=())


@Parameter(name="*", group="The output")
@dataclass(frozen=True, kw_only=True)
class Output:
    format: Annotated[Format | None, Parameter(help="By default, as the output file's suffix says.")] = None
    output: Annotated[Path | None, Parameter(name=["--output", "-o"], help="Write here, not to the screen.")] = None

    def guard(self, *inputs: Any, also: Iterable[Path | None] = (), save: Path | None = None) -> None:
        """Refuse, before any work, to write over an input, twice to one file, or under a misleading name."""
        targets = [path for path in (self.output, save, *also) if path is not None]
        for path in targets:
            refuse_overwrite(path, [as_path(source) for source in inputs if source])
        if len({os.path.realpath(as_path(path)) for path in targets}) < len(targets):
            raise OptionError("Two outputs have the same name. Give each its own.")
        if self.output and self.output.suffix and self.output.suffix.lower() not in _FORMAT_OF_SUFFIX:
            raise OptionError(
                f"-o cannot write {quoted(self.output.suffix)} files. Use .csv, which spreadsheets open, .html, which "
                "has the pictures too, .txt or .json."
            )
        if save is not None:
            check_model_path(save)
        if self.format == "html" and self.output is None:
            raise OptionError("A web page needs a file. Give its name with -o, as in -o result.html.")

    def chosen(self, default: Format = "text") -> Format:
        return self.format or _FORMAT_OF_SUFFIX.get(self.output.suffix.lower() if self.output else "", default)

    def show(self, result: Any, default: Format = "text", *, fields: Any = None, blocks: Any = None) -> None:
        """Send out a result. `fields` and `blocks` replace it in JSON and in text; CSV gets its first table."""
        import logitlab.present.results  # noqa: F401
        from logitlab.present import document, export, text

        form, blocks = self.chosen(default), blocks or document.describe(result)
        tell_facts(getattr(result, "notes", ()))
        if form == "html" and self.output is not None:
            from logitlab.present.report.page import write_result

            write_result(result, self.output, blocks, command_line())
        elif form == "csv":
            table = getattr(result, "table", None)
            grids = (block.frame for block in blocks if isinstance(block, document.TableBlock))
            self._write(export.as_csv(next(grids) if table is None else table), form)
        else:
            content = export.as_json(fields or result) if form == "json" else text.as_text(blocks)
            self._write(f"{content}\n".encode(), form)

    def _write(self, content: bytes, form: Format) -> None:
        if self.output is None:
            # What is for a reader must not steer the terminal, and is in its encoding. Programs always get UTF-8.
            if form == "text" or sys.stdout.isatty():
                lines = map(printable, content.decode().split("\n"))
                content = "\n".join(lines).encode(sys.stdout.encoding or "utf-8", "backslashreplace")
            sys.stdout.flush()
            sys.stdout.buffer.write(content)
            return
        # Without the byte-order mark Excel misreads accents.
        mark = codecs.BOM_UTF8 if form == "csv" and not content.isascii() else b""
        with writing(self.output) as draft:
            draft.write_bytes(mark + content)


def show_rows(rows: Any, out: Output) -> None:
    """Send out a table of data whole, by default as CSV."""
    from logitlab.present.document import TableBlock

    out.show(rows, "csv", blocks=[TableBlock(rows, most=len(rows), hides_empty_flags=False)])


def command_line() -> str:
    """The running command, with each file by its name alone, since a page may be shared."""
    words = (Path(word).name if os.path.isabs(word) else word for word in ARGUMENTS.get())
    return shlex.join(["logitlab", *words])


def tell_facts(notes: Iterable[Any]) -> None:
    """Print the notes that were not already issued as warnings."""
    for note in notes:
        if not (isinstance(note, Note) and note.doubt):
            tell("Note", note)


@Parameter(name="*", group="The output")
@dataclass(frozen=True, kw_only=True)
class PicturedOutput(Output):
    """The output of a command whose result has pictures."""

    plot: Annotated[Path | None, Parameter(help="Save the picture here, as .png, .svg or .pdf.")] = None
    picture: Annotated[str | None, Parameter(help="Which picture, where the result has several.")] = None

    def guard(self, *inputs: Any, also: Iterable[Path | None] = (), save: Path | None = None) -> None:
        super().guard(*inputs, also=[self.plot, *also], save=save)
        if self.plot and self.plot.suffix.lower() not in (".png", ".svg", ".pdf"):
            raise OptionError(f"--plot needs a name that ends in .png, .svg or .pdf, not {self.plot}.")

    def show(
        self,
        result: Any,
        default: Format = "text",
        *,
        fields: Any = None,
        blocks: Any = None,
        drawn: Any = None,
        **drawing: Any,
    ) -> None:
        """Also save the picture of the result, or of `drawn`, with those options of the `drawing` that were given."""
        drawing = {name: value for name, value in drawing.items() if value is not None}
        if drawing and self.plot is None:
            raise OptionError(f"--{next(iter(drawing))} chooses what the picture shows. Add --plot FILE.")
        if self.plot is not None:
            figure = ll.plot(result if drawn is None else drawn, self.picture, **drawing)
            with writing(self.plot) as draft:
                figure.savefig(draft, dpi=200)
        super().show(result, default, fields=fields, blocks=blocks)
