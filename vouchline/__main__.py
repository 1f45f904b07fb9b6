"""`python -m vouchline`."""

from vouchline.commands import main

raise SystemExit(main())
