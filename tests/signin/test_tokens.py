"""Which tokens are believed, against an issuer that the test runs."""

import asyncio
import logging
import traceback
from datetime import timedelta

import jwt
import pytest

from shared.domain.problems import Rejected
from shared.signin.keys import MAX_AGE, PAUSE
from tests.support.issuer import AUDIENCE, CLIENT, TENANT, USER, USER_NAME

STRANGER = "eeeeeeee-0000-0000-0000-000000000005"


def with_another_payload(issuer):
    header, _, signature = issuer.token().split(".")
    return ".".join([header, issuer.token(oid=STRANGER).split(".")[1], signature])


BAD_TOKENS = {
    "expired": (lambda i: i.token(exp=i.claims()["iat"] - 61), "has expired"),
    "early": (lambda i: i.token(nbf=i.claims()["iat"] + 90), "not valid yet"),
    "no expiry": (lambda i: i.token(exp=None), "well-formed"),
    "endless": (lambda i: i.token(exp=float("nan")), "well-formed"),
    "infinite": (lambda i: i.token(exp=float("inf")), "well-formed"),
    "no audience": (lambda i: i.token(aud=None), "well-formed"),
    "no issuer": (lambda i: i.token(iss=None), "well-formed"),
    "no subject": (lambda i: i.token(oid=None), "well-formed"),
    "foreign v2 issuer": (lambda i: i.token(iss=f"{i.url}/{STRANGER}/v2.0"), "not issued by"),
    "foreign v1 issuer": (
        lambda i: i.token(iss=f"https://sts.windows.net/{STRANGER}/"),
        "not issued by",
    ),
    "foreign audience": (lambda i: i.token(aud=STRANGER), "another application"),
    "ID token": (lambda i: i.token(azp=None, scp=None), "ID token"),
    "bad signature": (lambda i: i.forged_token(), "signature"),
    "altered": (with_another_payload, "signature"),
    "unknown key": (lambda i: i.forged_token("unknown"), "key that the tenant publishes"),
    "alg none": (lambda i: i.unsigned_token(), "RS256"),
    "shared secret": (
        lambda i: jwt.encode(i.claims(), "s" * 32, "HS256", {"kid": i.key_id}),
        "RS256",
    ),
    "not JSON": (lambda _: "bm90.anNvbg.c2lnbmF0dXJl", "well-formed"),
}


async def identify(sign_in, token):
    return await sign_in.identify(f"Bearer {token}")


async def refusal_of(sign_in, token):
    with pytest.raises(Rejected) as refusal:
        await identify(sign_in, token)
    return refusal.value


async def test_both_versions_of_token_name_the_same_caller(issuer, start):
    sign_in = start()
    version_1 = issuer.token(
        iss=f"https://sts.windows.net/{TENANT}/",
        aud=f"api://{AUDIENCE.upper()}",
        azp=None,
        appid=CLIENT,
        preferred_username=None,
        upn=USER_NAME,
    )

    caller = await identify(sign_in, issuer.token())

    assert (caller.id, caller.name, caller.type) == (USER, USER_NAME, "User")
    assert await sign_in.identify(f"bearer  {version_1} ") == caller


@pytest.mark.parametrize(
    "header", [None, "", "Bearer", "Basic a.b.c", "Bearer a.b", "Bearer é.é.é"]
)
async def test_a_request_without_a_bearer_token_is_told_to_send_one(issuer, start, header):
    with pytest.raises(Rejected, match="Authorization: Bearer") as refusal:
        await start().identify(header)

    assert (refusal.value.status, issuer.fetches) == (401, 0)


@pytest.mark.parametrize("case", BAD_TOKENS)
async def test_a_bad_token_is_refused_with_its_reason_and_never_repeated(
    issuer, start, caplog, case
):
    caplog.set_level(logging.DEBUG)
    make, reason = BAD_TOKENS[case]
    token = make(issuer)

    refusal = await refusal_of(start(), token)

    assert refusal.status == 401
    assert reason in refusal.problem.message
    said = "".join(traceback.format_exception(refusal)) + caplog.text
    assert not any(part in said for part in token.split(".") if part)


@pytest.mark.parametrize(
    "audience", ["https://management.azure.com", "https://management.core.windows.net/"]
)
async def test_a_token_meant_for_arm_is_refused_with_the_fix(issuer, start, audience):
    refusal = await refusal_of(start(), issuer.token(aud=audience))

    assert refusal.status == 401
    assert "Azure Resource Manager" in refusal.problem.message
    assert f'credential_scopes=["api://{AUDIENCE}/.default"]' in refusal.problem.message


@pytest.mark.parametrize("unset", ["POOLWRIGHT_TENANT_ID", "POOLWRIGHT_AUDIENCE"])
async def test_unconfigured_sign_in_serves_no_one(issuer, start, unset):
    refusal = await refusal_of(start(**{unset: ""}), issuer.token())

    assert (refusal.status, refusal.problem.code) == (503, "SignInNotConfigured")
    assert unset in refusal.problem.message


async def test_many_callers_share_one_fetch_of_the_keys(issuer, start):
    sign_in, token = start(), issuer.token()

    await asyncio.gather(*(identify(sign_in, token) for _ in range(20)))

    assert issuer.fetches == 1


async def test_a_rotated_key_is_picked_up_at_once(issuer, start):
    sign_in, old = start(), issuer.token()
    await identify(sign_in, old)

    issuer.rotate()

    assert (await identify(sign_in, issuer.token())).id == USER
    assert (await refusal_of(sign_in, old)).status == 401


async def test_a_withdrawn_key_stops_working_though_no_new_one_is_seen(issuer, start, time):
    sign_in, old = start(), issuer.token(exp=(time.now + timedelta(days=1)).timestamp())
    await identify(sign_in, old)

    issuer.rotate()
    time.now += MAX_AGE

    assert "key that the tenant publishes" in str(await refusal_of(sign_in, old))


async def test_unknown_keys_cannot_make_us_hammer_the_issuer(issuer, start, time):
    sign_in = start()
    await identify(sign_in, issuer.token())

    for number in range(10):
        await refusal_of(sign_in, issuer.forged_token(f"unknown-{number}"))
    assert issuer.fetches == 2

    issuer.rotate()
    time.now += PAUSE
    assert (await identify(sign_in, issuer.token())).id == USER


@pytest.mark.parametrize(
    "outage",
    [
        {"status": 500},
        {"text": "<html>"},
        *(
            {"text": text, "content_type": "application/json"}
            for text in ("{", "[]", '{"keys": []}', '{"keys": [1]}')
        ),
    ],
)
async def test_old_keys_outlast_an_outage_and_unknown_ones_are_503(issuer, start, time, outage):
    warm, cold = start(), start()
    await identify(warm, issuer.token())
    issuer.outage = outage
    time.now += MAX_AGE

    for _ in range(3):
        assert (await identify(warm, issuer.token())).id == USER
        assert (await refusal_of(cold, issuer.token())).status == 503
    assert issuer.fetches == 3

    issuer.outage = None
    time.now += PAUSE
    assert (await identify(cold, issuer.token())).id == USER
