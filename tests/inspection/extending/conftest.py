from pathlib import Path

import pytest


@pytest.fixture
def photos(write_image, surface):
    for number in range(10):
        write_image(Path(f"good/{number}.png"), surface(number, shape=(40, 48)))
    write_image(Path("bad/0.png"), surface(50, shape=(40, 48), spot=(20, 20)))
