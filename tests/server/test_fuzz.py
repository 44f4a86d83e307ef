"""schemathesis sends each route what its description allows, and what it does not."""

import pytest
import schemathesis
from hypothesis import given, settings
from schemathesis import GenerationMode
from schemathesis.checks import not_a_server_error

from support.neighbours import every_route


@pytest.mark.parametrize("scope", [{"admin": True}, {"username": "qmarie"}], ids=["admin", "user"])
def test_no_request_gets_a_server_error(street, scope):
    headers = {"Authorization": f"Bearer {street.token(**scope)}"}
    schema = schemathesis.openapi.from_dict(every_route())
    statuses = set()
    for found in schema.get_all_operations():
        operation = found.ok()
        allowed = operation.as_strategy(generation_mode=GenerationMode.POSITIVE)
        cases = allowed
        if operation.query or operation.body:
            cases |= operation.as_strategy(generation_mode=GenerationMode.NEGATIVE)

        @settings(max_examples=settings().max_examples // 4)
        @given(cases)
        def ask(case):
            reply = case.call(base_url=street.url, headers=headers)
            case.validate_response(reply, checks=[not_a_server_error])
            statuses.add(reply.status_code)

        ask()
    assert {200, 400} <= statuses


def test_the_published_description_is_valid(street):
    schemathesis.openapi.from_dict(street.client().get("/openapi.json").json()).validate()
