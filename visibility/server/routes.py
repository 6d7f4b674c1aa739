"""The webhook's routes on the server's one port."""

from collections.abc import Awaitable, Callable

from apiservice import Request, Route, StatusError
from visibility.controllers.webhook.handler import JobWebhook
from visibility.controllers.webhook.review import MalformedReviewError
from visibility.kube.errors import ClusterError
from visibility.model import names
from visibility.model.document import Document


def webhook_routes(webhook: JobWebhook, is_synced: Callable[[], bool]) -> list[Route]:
    def route(path: str, answer: Callable[[Document], Awaitable[Document]]) -> Route:
        async def handle(request: Request) -> Document:
            if not is_synced():
                raise StatusError.unavailable("the server does not know the cluster's rules yet")
            try:
                return await answer(request.body)
            except MalformedReviewError as error:
                raise StatusError.bad_request(str(error)) from None
            except ClusterError as error:
                raise StatusError.unavailable(
                    "its namespace or its owner cannot be read"
                ) from error

        # kube-apiserver presents no credentials to a webhook. An answer changes nothing by itself.
        return Route(path, handle, method="POST", public=True)

    return [
        route(names.MUTATE_JOBS_PATH, webhook.mutate),
        route(names.VALIDATE_JOBS_PATH, webhook.validate),
    ]
