"""Models of standard metadata, for use in an API's own models."""

from typing import Annotated

from msgspec import Meta, Struct, field


class OwnerReference(Struct, rename="camel", omit_defaults=True):
    """An object that this one belongs to."""

    api_version: Annotated[str, Meta(description="The owner's group and version.")]
    kind: Annotated[str, Meta(description="The owner's kind.")]
    name: Annotated[str, Meta(description="The owner's name.")]
    uid: Annotated[str, Meta(description="The owner's UID.")]
    controller: Annotated[bool, Meta(description="Whether the owner manages it.")] = False
    block_owner_deletion: Annotated[
        bool, Meta(description="Whether foreground deletion of the owner waits for it.")
    ] = False


class ObjectMeta(Struct, rename="camel", omit_defaults=True):
    """What identifies an object."""

    name: Annotated[str, Meta(description="Unique for its kind within a namespace.")] = ""
    generate_name: Annotated[str, Meta(description="A prefix to make a name from.")] = ""
    namespace: Annotated[str, Meta(description="Absent for a cluster-scoped object.")] = ""
    uid: Annotated[str, Meta(description="Tells it from earlier objects of the same name.")] = ""
    resource_version: Annotated[str, Meta(description="An opaque version to watch from.")] = ""
    creation_timestamp: Annotated[
        str, Meta(description="When it was created.", extra_json_schema={"format": "date-time"})
    ] = ""
    labels: Annotated[dict[str, str], Meta(description="What label selectors match.")] = {}
    annotations: Annotated[dict[str, str], Meta(description="Notes for tools and people.")] = {}
    owner_references: Annotated[list[OwnerReference], Meta(description="Its owners.")] = []


class ListMeta(Struct, rename="camel", omit_defaults=True):
    """Where a list stands in time, and how it goes on."""

    resource_version: Annotated[str, Meta(description="An opaque version to watch from.")] = ""
    continue_: Annotated[
        str, Meta(description="Pass it as `continue` for the next page. Absent on the last.")
    ] = field(default="", name="continue")
    remaining_item_count: Annotated[
        int | None, Meta(description="How many items follow this page, if known.")
    ] = None
