"""A Kubernetes extension API server on aiohttp, for any API."""

from apiservice.api import Column, GroupVersion, Model, Parameter, Resource, Route, Subresource
from apiservice.auth.access import PathAccess, ResourceAccess
from apiservice.auth.authorization import Authorizer
from apiservice.auth.reviews import Post, ReviewPolicy
from apiservice.auth.trust import AUTHENTICATION_CONFIG_MAP, AUTHENTICATION_NAMESPACE
from apiservice.auth.user import User
from apiservice.discovery.openapi import openapi_v2, openapi_v3
from apiservice.errors import ConfigurationError, ListenError
from apiservice.fields import FieldRequirement, FieldSelector
from apiservice.http.limits import Limits
from apiservice.in_process import InProcess
from apiservice.meta import ListMeta, ObjectMeta, OwnerReference
from apiservice.pipeline import Served
from apiservice.query import Query
from apiservice.request import Event, Handler, Request, Result, WatchHandler
from apiservice.server import Server
from apiservice.status import StatusError

__all__ = [
    "AUTHENTICATION_CONFIG_MAP",
    "AUTHENTICATION_NAMESPACE",
    "Authorizer",
    "Column",
    "ConfigurationError",
    "Event",
    "FieldRequirement",
    "FieldSelector",
    "GroupVersion",
    "Handler",
    "InProcess",
    "Limits",
    "ListMeta",
    "ListenError",
    "Model",
    "ObjectMeta",
    "OwnerReference",
    "Parameter",
    "PathAccess",
    "Post",
    "Query",
    "Request",
    "Resource",
    "ResourceAccess",
    "Result",
    "ReviewPolicy",
    "Route",
    "Served",
    "Server",
    "StatusError",
    "Subresource",
    "User",
    "WatchHandler",
    "openapi_v2",
    "openapi_v3",
]
