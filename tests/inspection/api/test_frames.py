import gc
import io
import itertools
import weakref
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageSequence

import inspection
from data_pipelines.io.sources import find, gather


@pytest.fixture
def fitted(surface):
    return inspection.fit([surface(number) for number in range(9)])


@pytest.fixture
def camera(surface):
    """It has one buffer for all its frames."""

    def frames(numbers):
        buffer = surface(0)
        for number in numbers:
            buffer[:] = surface(number)
            yield buffer

    return frames


def test_an_endless_stream_gets_each_verdict_before_its_next_frame(fitted, camera, surface):
    numbers = itertools.count(20)
    results = fitted.predict_each(camera(numbers))
    first = list(itertools.islice(results, 4))
    assert next(numbers) == 24
    assert first == fitted.predict([surface(number) for number in range(20, 24)])
    masks = [weakref.ref(next(results).mask) for _ in range(5)]
    gc.collect()
    assert not any(mask() is not None for mask in masks[:-1])


def test_a_reused_buffer_gives_each_frame(fitted, camera, surface):
    assert inspection.fit(camera(range(9))).threshold == fitted.threshold
    assert fitted.predict(camera([20, 21])) == fitted.predict([surface(20), surface(21)])


def test_a_bad_frame_stops_no_stream_and_a_missing_path_stops_a_list(fitted, surface):
    results = fitted.predict_each(iter([None, [[1], []], "absent.png", surface(20)]))
    assert [result.verdict == "error" for result in results] == [True, True, True, False]
    with pytest.raises(inspection.FlawbenchError, match=r"absent\.png does not exist"):
        fitted.predict_each([surface(20), "absent.png"])
    with pytest.raises(inspection.FlawbenchError, match="no images were given"):
        fitted.predict(Path().glob("*.png"))


def test_a_files_bytes_are_one_image_in_any_container(good):
    data, written = good[0].read_bytes(), io.BytesIO()
    written.write(data)
    array = np.frombuffer(data, np.uint8)
    with good[0].open("rb") as file:
        for given in (data, bytearray(data), memoryview(data), written, file, [data], array):
            assert gather(given).images == [(Path("image 0"), data)]
    with good[0].open() as file:
        assert "open it with 'rb'" in find(file).errors[Path("image 0")]


def test_a_files_bytes_get_the_files_score(fitted, good):
    data = good[15].read_bytes()
    for given in (data, io.BytesIO(data)):
        assert [x.score for x in fitted.predict(given)] == [fitted.predict(good[15])[0].score]


def test_a_pillow_image_is_turned_upright(fitted, surface):
    defective, exif = surface(20, spot=(5, 40)), Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(defective)).save("turned.png", exif=exif)
    with Image.open("turned.png") as image:
        assert fitted.predict(image) == fitted.predict(defective)


def test_a_pillow_image_of_several_frames_is_never_judged_by_one(fitted, surface):
    pages = [surface(20), surface(21, spot=(5, 5))]
    first, second = map(Image.fromarray, pages)
    first.save("pages.tif", save_all=True, append_images=[second])
    with Image.open("pages.tif") as image:
        assert "it has 2 frames" in fitted.predict(image)[0].error
        assert fitted.predict(ImageSequence.Iterator(image)) == fitted.predict(pages)
