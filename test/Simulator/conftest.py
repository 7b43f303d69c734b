import pytest
from harness import Card


@pytest.fixture
def card():
    card = Card()
    yield card
    card.handle.gpufuseSimClearFaults()
    card.configure(deviceCount=1, lastBlocks=0)
