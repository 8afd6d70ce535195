import pytest

from tests.samples import RECORD
from tests.service.records import AS_OF, OTHER_OBX, PID, obx, oru, parsed

GLUCOSE, OLDER = "2339-0^Glucose^LN", "20240101"
USUAL = obx(GLUCOSE, 148.5, "mg/dL")
pytestmark = pytest.mark.usefixtures("mapped")


@pytest.fixture
def post(server):
    def send(content, accept="*/*", ref="mapped", **query):
        headers = {"content-type": "x-application/hl7-v2+er7", "accept": accept}
        return server.post(f"/hl7/{ref}", content=content, params={"as_of": AS_OF} | query, headers=headers)

    return send


@pytest.mark.parametrize(
    ("results", "form"),
    [
        ([USUAL], {}),
        ([USUAL], {"end": "\n", "version": "2.4"}),
        ([obx("GLU^Sugar^99X^15074-8^^LN", 148.5 / 18.0156, "MMOL/L")], {"end": "\r\n", "version": "2.3.1"}),
        ([obx(GLUCOSE, "^148.5", "mg/dl", kind="SN", when="")], {}),
        ([obx(GLUCOSE, 90, "mg/dL"), obx(GLUCOSE, 148.5, "mg/dL", "C", kind="ST")], {}),
        (
            [
                USUAL,
                *(obx(GLUCOSE, 300, "mg/dL", status, "20240521") for status in "FWDX"),
                obx(GLUCOSE, "", when="20240521"),
            ],
            {},
        ),
    ],
)
def test_the_answer_is_a_valid_oru_with_the_probability_of_the_plain_record(server, post, results, form):
    answer = parsed(post(b"\xef\xbb\xbf" + oru(*results, *OTHER_OBX, **form)))
    probability, label, review = answer["OBX"]
    assert float(probability.obx_5.value) == pytest.approx(server.answer("mapped", RECORD)["probabilities"]["Yes"])
    assert (label.obx_5.value, review.obx_5.value, review.obx_11.value) == ("Yes", "N", "F")
    assert probability.obx_3.value == "PROBABILITY^Diabetes \\F\\ within <b>a year</b>^L"
    assert (answer["PID"][0].to_er7(), answer["MSH"][0].msh_5.value) == (PID, "LAB")


def test_json_and_a_plain_ack_can_be_asked_for(post):
    message = oru(obx(GLUCOSE, 148.5, "mg/dL", "P"), *OTHER_OBX[1:])
    [answer] = post(message, "application/json").json()["predictions"]
    assert (answer["review"], answer["missing"], answer["used"][1]["from"]) == (True, ["BMI"], "segment 4")
    assert parsed(post(message, reply="ack"))["MSA"][0].to_er7() == "MSA|AA|42"
    assert post(oru(), "application/json").status_code == 422


@pytest.mark.parametrize("version", ["2.4", "2.5.1"])
@pytest.mark.parametrize(
    ("segments", "form", "code", "cause"),
    [
        ([obx(GLUCOSE, "<5", "mg/dL"), obx(GLUCOSE, 99, "mg/dL", when=OLDER)], {}, "AE", "only a bound"),
        ([obx(GLUCOSE, ">^500", "mg/dL", kind="SN")], {}, "AE", "only a bound"),
        ([obx(GLUCOSE, "^100^-^200", "mg/dL", kind="SN")], {}, "AE", "a range"),
        ([obx(GLUCOSE, "\\.sp999999999\\", "mg/dL", kind="ST")], {}, "AE", "not a number"),
        ([obx(GLUCOSE, 8)], {}, "AE", "no unit"),
        ([obx(GLUCOSE, 99, "mg/dL", when="yesterday")], {}, "AE", "OBX-14"),
        ([USUAL, PID.replace("77", "78")], {}, "AE", "more than one patient"),
        ([USUAL], {"patient": PID[:-1] + "M"}, "AE", "only to female"),
        ([USUAL], {"kind": "ADT^A01"}, "AR", "Only ORU"),
    ],
)
def test_a_message_that_cannot_be_used_gets_an_ack_that_says_why(post, version, segments, form, code, cause):
    response = post(oru(*OTHER_OBX, *segments, version=version, **form))
    answer = parsed(response)
    assert (response.status_code, answer["MSA"][0].msa_1.value, answer["MSA"][0].msa_2.value) == (200, code, "42")
    assert cause in answer["ERR"][0].to_er7()


def test_errors_around_the_message_are_acks_too(server, post):
    responses = (
        post(b"{}"),
        post(b"MSH|"),
        post(oru(), ref="absent"),
        server.post("/hl7/mapped", headers={"Authorization": ""}),
    )
    assert [(each.status_code, parsed(each)["MSA"][0].msa_1.value) for each in responses] == [
        (200, "AR"),
        (200, "AR"),
        (404, "AR"),
        (401, "AR"),
    ]
