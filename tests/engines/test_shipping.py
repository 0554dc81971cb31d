"""Plug-ins on their way to Ray's workers. This process stands in for one on another machine."""

import shutil
import subprocess
import sys
from importlib.util import find_spec

import pytest

from pipelines import GenerationError
from tests.plugin_files import write_plugin
from tests.support import ROOT, run, unavailable

TOKENS = {"kind": "tokens", "model": "fashion-tokens", "class": "bag", "seed": 1}
TROUBLE = """
import threading
import types

LOCK = threading.Lock()
library = __import__("sys").modules["host_only"] = types.ModuleType("host_only")


@pipelines.cut
def locked(input_ids, scores, *, lock: bool = pipelines.knob(False)):
    with LOCK:
        return scores


@pipelines.cut
def needy(input_ids, scores, *, need: bool = pipelines.knob(False)):
    return library.cut(scores)
"""
# It declares a method of its own in `__main__`, with no file, as a notebook does.
HOST = """
import sys
from ray import cloudpickle
import pipelines
from pipelines.engines.ray_cluster.shipping import pack_plugins
from pipelines.methods.plugins import load_file

load_file(sys.argv[1])

def only(scores, token):
    scores[:, token] += 1000
    return scores

@pipelines.cut
def constant(input_ids, scores, *, token: int = pipelines.knob(-1)):
    return only(scores, token)

sys.stdout.buffer.write(cloudpickle.dumps(pack_plugins()))
"""


def test_methods_arrive_without_their_files_and_one_that_cannot_fails_alone(tmp_path):
    if not find_spec("ray"):
        unavailable("needs Ray")
    from ray import cloudpickle

    from pipelines.engines.ray_cluster.shipping import unpack_plugins

    plugin = write_plugin(tmp_path / "host", TROUBLE)
    sent = subprocess.check_output([sys.executable, "-c", HOST, plugin], cwd=ROOT)
    shutil.rmtree(plugin.parent)
    unpack_plugins(cloudpickle.loads(sent))

    assert "plugin_helpers" not in sys.modules
    with pytest.raises(GenerationError, match=r"cut locked cannot be sent .*_thread\.lock"):
        run(TOKENS, lock=True)
    with pytest.raises(GenerationError, match=r"cut needy cannot be sent .*host_only"):
        run(TOKENS, need=True)
    assert run(TOKENS, keep=1).tokens == run(TOKENS, greedy=True).tokens != run(TOKENS).tokens
    assert set(run(TOKENS, token=7).tokens[0]) == {7}
    assert run(TOKENS, guidance="fading", fade=0).tokens == run(TOKENS).tokens
