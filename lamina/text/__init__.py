"""IR as text: a parser whose every failure is a diagnostic at a source line, and a printer that it can read."""

from lamina.text.document import Document, TextError, parse_module
from lamina.text.parser import MAX_NESTING
from lamina.text.printer import located_lines, print_module
from lamina.text.weights import WeightsOutput

__all__ = ["MAX_NESTING", "Document", "TextError", "WeightsOutput", "located_lines", "parse_module", "print_module"]
