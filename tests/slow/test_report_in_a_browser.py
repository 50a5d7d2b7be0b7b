import dataclasses
import os
import shutil
from pathlib import Path

import numpy as np
import pytest

import inspection
from inspection.api.results import Inspection, Result
from inspection.report.page import Report

pytestmark = pytest.mark.slow

HOSTILE = "<script>document.title = 'taken'</script><img src=x onerror=alert(1)>.png"
SHAPE = (256, 256)


@pytest.fixture
def page():
    from playwright.sync_api import sync_playwright

    assert shutil.which("chromium"), "these tests need Chromium on the PATH"
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), chromium_sandbox=os.getuid() != 0
        )
        yield browser.new_page()
        browser.close()


def test_a_report_of_5000_images_stands_alone_and_stays_usable(page, surface):
    model = inspection.fit([surface(n, shape=SHAPE) for n in range(9)], budget="quick")
    images = [surface(20, shape=SHAPE), surface(21, shape=SHAPE, spot=(99, 99))]
    results, report = model.predict(images), Report(model)
    scores = model.threshold * np.random.default_rng(0).uniform(0.5, 1.1, 4999)
    for number, score in enumerate(scores):
        is_flagged = int(score > model.threshold)
        verdict = ("good", "defective")[is_flagged]
        result = dataclasses.replace(results[is_flagged], score=score, verdict=verdict)
        name = HOSTILE if number == scores.argmax() else f"part {number}.png"
        report.add(name, Inspection(result, images[is_flagged][..., None]), label=number % 2 == 1)
    report.add("cut.png", Inspection(Result(Path(), "error", np.nan, 0, error="cut short"), None))
    metrics = {"tp": 1, "fp": 1, "fn": 1, "tn": 1, "seen_in_fitting": 0, "image_auroc": 0.5}
    metrics |= {"seen_in_fitting_names": [], "empty_masks": []}
    Path("report.html").write_text(report.render(metrics, ()), encoding="utf-8")
    assert Path("report.html").stat().st_size < 40e6

    faults, requests = [], []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda message: faults.append(message.text))
    page.on("request", lambda request: requests.append(request.url[:5]))
    page.goto(Path("report.html").resolve().as_uri())
    names = page.locator("article:visible h2")
    worst = [f"part {number}.png" for number in np.argsort(-scores)[1:59]]
    assert names.all_inner_texts() == ["cut.png", HOSTILE, *worst]
    assert page.title() == "Inspection report"
    for picture in ("#roc", "#distribution", "article img:visible"):
        assert page.locator(picture).first.evaluate("x => x.decode().then(() => x.naturalWidth)")

    page.click("#more")
    assert names.count() == 120
    page.click("[data-show=missed]")
    missed = (scores[1::2] <= model.threshold).sum()
    assert page.inner_text("#shown") == f"Showing 60 of {missed}."
    assert page.locator("img.marked:visible").count() == 60
    page.uncheck("#heat")
    assert page.locator("img.marked:visible").count() == 0
    assert page.locator("img.plain:visible").count() == 60
    page.click("[data-show='']")
    page.fill("[type=search]", f"PART {scores.argmin()}.")
    assert names.count() == page.locator("article img:visible").count() == 1
    assert not faults
    assert [kind for kind in requests if kind != "data:"] == ["file:"]
