"""``python -m ggdbayes``."""

from ggdbayes._app.cli.main import main

raise SystemExit(main())
