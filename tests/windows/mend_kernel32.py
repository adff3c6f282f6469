"""Gives Wine 10 the one function that interactive Claude Code misses in it: ReadConsoleInputExW.

An export that points at text inside the export table is a forwarder. The name of the function's unused twin becomes that
text, "ReadConsoleInputE.W", which keeps the names in order. read_console.c is the library that it names.
"""

import sys

import pefile

library = pefile.PE(data=open(sys.argv[1], "rb").read())
exports = {export.name: export for export in library.DIRECTORY_ENTRY_EXPORT.symbols}
text = exports[b"ReadConsoleInputExA"].name_offset
library.set_bytes_at_offset(text, b"ReadConsoleInputE.W")
library.set_dword_at_offset(exports[b"ReadConsoleInputExW"].address_offset, library.get_rva_from_offset(text))
library.write(sys.argv[1])
