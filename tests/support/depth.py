"""`make test` runs a share of the costliest cases, to stay short. `make test-all` runs them all."""

import os

THOROUGH = bool(os.environ.get("THOROUGH"))


def share(cases, one_in):
    return list(cases)[:: 1 if THOROUGH else one_in]
