"""Start the plugin from the krew archive. The first argument is empty, or `=` and the user's LC_CTYPE."""

import os
import sys

# In the C locale Python sets LC_CTYPE for itself, which credential plugins would inherit.
if users_locale := sys.argv.pop(1):
    os.environ["LC_CTYPE"] = users_locale.removeprefix("=")
else:
    os.environ.pop("LC_CTYPE", None)

sys.path.append(os.path.join(os.path.dirname(__file__), "lib"))

from kubectl_consolidate.cli.main import main

main()
