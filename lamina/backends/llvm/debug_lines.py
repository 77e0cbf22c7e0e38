"""Carries the locations of ops through LLVM, as debug lines: each distinct location has a line number."""

import re

from xdsl.dialects.builtin import UNKNOWN_LOC, LocationAttr

Listing = list[tuple[str, LocationAttr]]


class DebugLines:
    def __init__(self) -> None:
        self._lines: dict[LocationAttr, int] = {UNKNOWN_LOC: 0}
        self._scope = 0
        self.metadata = [
            "!0 = distinct !DICompileUnit(language: DW_LANG_C, file: !1, emissionKind: DebugDirectivesOnly)",
            '!1 = !DIFile(filename: "lamina", directory: "")',
            '!2 = !{i32 2, !"Debug Info Version", i32 3}',
            "!llvm.dbg.cu = !{!0}",
            "!llvm.module.flags = !{!2}",
        ]

    def function(self) -> str:
        """What ends the heading of the next function."""
        self._scope = len(self.metadata)
        parts = "file: !1, unit: !0, type: !DISubroutineType(types: !{}), spFlags: DISPFlagDefinition"
        self.metadata.append(f"!{self._scope} = distinct !DISubprogram({parts})")
        return f" !dbg !{self._scope}"

    def instruction(self, location: LocationAttr) -> str:
        line = self._lines.setdefault(location, len(self._lines))
        return f", !dbg !DILocation(line: {line}, scope: !{self._scope})"

    def in_llvm_ir(self, text: str) -> Listing:
        """The text without its debug information. An instruction that has no line goes with the one before."""
        locations, current, listing = list(self._lines), UNKNOWN_LOC, Listing()
        numbers = dict(re.findall(r"^!(\d+) = (?:distinct )?!DILocation\(line: (\d+)", text, re.MULTILINE))
        for line in text.rstrip().split("\n"):
            if found := re.search(r",? !dbg !(\d+)", line):
                number = int(numbers.get(found[1], 0))
                line, current = line.replace(found[0], ""), locations[number] if number else current
            if line.startswith(("define", "}")):
                current = UNKNOWN_LOC
            if not line.startswith("!"):
                listing.append((line, current))
        return listing

    def in_assembly(self, text: str) -> Listing:
        """The same for assembly, whose `.loc` directives hold until the next."""
        locations, current, listing = list(self._lines), UNKNOWN_LOC, Listing()
        for line in text.rstrip().split("\n"):
            if found := re.match(r"\s*\.loc\s+\d+ (\d+)", line):
                current = locations[int(found[1])] if int(found[1]) else current
            elif line.startswith((".Lfunc_begin", ".Lfunc_end")):
                current = UNKNOWN_LOC
            elif not re.match(r"\.Ltmp\d+:|\s*\.(file|cfi_|size)", line):
                listing.append((line, current))
        return listing
