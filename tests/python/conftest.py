import graphs
import pytest
from devices import OPTIONS, leave_to_thorough, open_device


@pytest.fixture(autouse=True)
def same_numbers_in_any_order():
    graphs.reseed()


@pytest.fixture(params=[name for name in OPTIONS if OPTIONS[name] is not None])
def device(request):
    """Under the least limits, a software GPU compiles every kernel over again."""
    opened = open_device(request.param)
    is_spared = request.node.get_closest_marker("at_every_limit") is None
    leave_to_thorough(opened.software and "-" in request.param and is_spared)
    return opened


@pytest.fixture(params=[name for name in OPTIONS if "-" not in name])
def kind(request):
    """One device of each kind, for what optional features and limits do not change."""
    return open_device(request.param)
