import pytest

from tests.support.recordings import RECORDINGS
from tests.support.world import World, name_of


def test_every_recording_is_present():
    assert (len(RECORDINGS), sum(len(r["steps"]) for r in RECORDINGS.values())) == (39, 639)


@pytest.mark.parametrize("restarts", [False, True], ids=["steady", "restarting"])
@pytest.mark.parametrize("name", RECORDINGS)
def test_decides_as_kueue_did(name, restarts):
    world = World(*RECORDINGS[name]["objects"], settings=RECORDINGS[name]["settings"])
    for index, step in enumerate(RECORDINGS[name]["steps"]):
        if restarts:
            world.restart()
        take(world, step)
        seen = {
            "running": running(world),
            "pending": {queue: world.pending(queue) for queue in step["expect"]["pending"]},
        }
        assert seen == step["expect"], f"step {index}"


def take(world, step):
    world.now += 1
    if "submit" in step:
        world.submit(step["submit"])
    elif "finish" in step:
        world.finish(step["finish"])
    else:
        target = step["patch"]
        name = "/".join(filter(None, (target.get("namespace"), target["name"])))
        world.patch(target["kind"], name, target["merge"])
        world.settle()


def running(world):
    admitted = [workload for workload in world.store.workloads.values() if workload.admitted]
    specs = {name_of(workload): world.start_patch(workload)["spec"] for workload in admitted}
    return {
        name: {
            "parallelism": spec["parallelism"],
            "nodeSelector": spec["template"]["spec"].get("nodeSelector", {}),
        }
        for name, spec in specs.items()
    }
