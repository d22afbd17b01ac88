"""``python -m ggdbayes``."""

from ggdbayes._cli.main import main

raise SystemExit(main())
