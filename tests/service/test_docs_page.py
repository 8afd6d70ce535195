import json

from playwright.sync_api import expect

from tests.samples import RECORD, clinic, to_csv
from tests.service.browser import browsing
from tests.service.server import KEY


def test_a_person_can_authorize_upload_and_predict_with_no_other_host(server, trained, tmp_path):
    (tmp_path / "ward.csv").write_bytes(to_csv(clinic(33)))
    with browsing(server) as page:
        page.goto("/docs")
        page.get_by_role("button", name="Authorize").first.click()
        page.locator(".modal-ux input").fill(KEY)
        page.locator(".modal-ux button.authorize").click()
        page.locator(".modal-ux button.btn-done").click()

        upload = page.locator("#operations-Datasets-upload_dataset")
        upload.locator(".opblock-summary-control").click()
        upload.locator("input[type=file]").set_input_files(tmp_path / "ward.csv")
        upload.get_by_role("button", name="Execute").click()
        expect(upload.locator(".live-responses-table")).to_contain_text('"rows": 33')

        predict = page.locator("#operations-Predictions-predict")
        predict.locator(".opblock-summary-control").click()
        predict.get_by_placeholder("ref").fill("clinic")
        predict.locator("textarea").fill(json.dumps({"records": [RECORD]}))
        predict.get_by_role("button", name="Execute").click()
        expect(predict.locator(".live-responses-table")).to_contain_text('"label": "Yes"')
        page.screenshot(path=tmp_path / "docs.png", full_page=True)
