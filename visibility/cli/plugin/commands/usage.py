"""`kubectl queue usage`."""

from visibility.cli.plugin.arguments.options import Options
from visibility.cli.plugin.kube.client import Client, path
from visibility.cli.plugin.kube.errors import DeniedError
from visibility.cli.plugin.printing import records as printing
from visibility.cli.plugin.printing.output import dump
from visibility.cli.plugin.printing.terminal import note, show
from visibility.cli.plugin.reading.records import period
from visibility.cli.plugin.reading.routes import OURS, needing
from visibility.cli.plugin.reading.scopes import require_existing, scope_of
from visibility.cli.plugin.reading.targets import Scope
from visibility.model.document import Document

_RESOURCE = "usagesummaries"
# The API's word for each grouping, and the fields that tell its groups apart.
_GROUPS = {
    "clusterqueue": ("clusterQueue", ["clusterQueueName"]),
    "localqueue": ("localQueue", ["namespace", "localQueueName", "clusterQueueName"]),
    "namespace": ("namespace", ["namespace"]),
    "submitter": ("submitter", ["submitter"]),
}


def run(options: Options) -> int:
    query, client = period(options), Client(options.connection)
    own = scope_of(client, options)
    scope = own if "namespace" in options.connection else own._replace(namespace="")
    try:
        page, keys = _read(client, scope, options, query)
    except DeniedError:
        if scope == own:
            raise
        page, keys = _read(client, scope := own, options, query)
    if not (items := page["items"]):
        require_existing(client, scope)
    if options.structured:
        dump(page, options.output)
    elif options.output == "csv":
        printing.write_csv(printing.usage_rows(items, keys)[options.no_headers :])
    else:
        show(printing.usage_table(items, keys, options))
    where = scope.place if scope.namespace else "the cluster"
    what = "Quota held" if items else "Nothing ran or ended"
    note(f"{what} in {where} from {page['since']} to {page['until']}.")
    note(printing.completeness(page, page["since"]))
    return 0


def _read(
    client: Client, scope: Scope, options: Options, query: dict[str, str]
) -> tuple[Document, list[str]]:
    of_queues = "localqueue" if scope.namespace else "clusterqueue"
    by, keys = _GROUPS[of_queues if options.by == "queue" else options.by]
    with needing(client, _RESOURCE):
        page = client.get(path(OURS, scope.namespace, _RESOURCE), scope.query | query | {"by": by})
    return page, keys[1:] if scope.namespace and by == "localQueue" else keys
