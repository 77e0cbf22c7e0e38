"""`python -m lamina` is the `lamina` command."""

from lamina.tools.cli import main

raise SystemExit(main())
