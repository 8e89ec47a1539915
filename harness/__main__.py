import sys

try:
    from harness.cli.main import main

    sys.exit(main())
except KeyboardInterrupt:  # Before `main` could see to it.
    sys.exit(130)
