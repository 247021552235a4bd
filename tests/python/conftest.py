import graphs
import pytest
from devices import OPTIONS, open_device


@pytest.fixture(autouse=True)
def same_numbers_in_any_order():
    graphs.reseed()


@pytest.fixture(params=[name for name in OPTIONS if OPTIONS[name] is not None])
def device(request):
    return open_device(request.param)


@pytest.fixture(params=[name for name in OPTIONS if "-" not in name])
def kind(request):
    """One device of each kind, for what optional features and limits do not change."""
    return open_device(request.param)
