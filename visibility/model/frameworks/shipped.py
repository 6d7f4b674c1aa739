"""The declarations in shipped.yaml, by their names in `integrations.frameworks`."""

from importlib.resources import files

import msgspec
import yaml

from visibility.model.frameworks.declaration import Declaration
from visibility.model.names import BATCH_FRAMEWORK, POD_FRAMEWORK

_WRITTEN = yaml.load(files(__package__).joinpath("shipped.yaml").read_bytes(), yaml.CSafeLoader)

SHIPPED = {each.served_as.framework: each for each in msgspec.convert(_WRITTEN, list[Declaration])}
FRAMEWORKS = (BATCH_FRAMEWORK, POD_FRAMEWORK, *SHIPPED)
PARENTS = frozenset(name for name, each in SHIPPED.items() if not each.suspend)
"""The kinds that have no suspend field, and are queued by gating their pods."""
