"""Which roles a provider's claims match."""

import pytest

from taxoroute.console.identity import identity

ENTRIES = ["leads", "/support/emea", "Kim@example.com", "@example.com", "*"]
VERIFIED = {"email": "kim@EXAMPLE.com", "email_verified": True}


@pytest.mark.parametrize(
    ("claim", "sources", "matched"),
    [
        ("groups", [{"groups": ["/leads", "/support/emea"]}], ["leads", "/support/emea", "*"]),
        ("groups", [{"groups": ["/other/leads", "//leads", "Leads"]}], ["*"]),
        ("groups", [{"groups": []}], ["*"]),
        ("groups", [{}], []),
        ("groups", [VERIFIED], ["Kim@example.com"]),
        ("groups", [VERIFIED | {"email_verified": "true"}], ["Kim@example.com"]),
        ("groups", [VERIFIED | {"email_verified": "false"}], []),
        ("groups", [VERIFIED | {"email": "\N{KELVIN SIGN}im@example.com"}], []),
        ("groups", [{"email": "kim@example.com"}, VERIFIED | {"email": "own@other.example"}], []),
        ("groups", [{"hd": "example.com"}], ["@example.com"]),
        ("email", [{"email": "Kim@example.com"}], []),
        ("email", [VERIFIED | {"email": "any@other.example"}], []),
        ("hd", [{"hd": "other.example"}], []),
        ("iss", [{"iss": "https://id.example"}], ["*"]),
        ("https://a.example/roles", [{}, {"https://a.example/roles": "leads"}], ["leads", "*"]),
    ],
)
def test_only_what_the_provider_vouches_for_matches(claim, sources, matched):
    assert identity([{"sub": "1"} | each for each in sources], claim, ENTRIES).matched == matched


def test_nobody_writes_under_an_address_that_is_not_verified():
    assert identity([{"sub": "1"} | VERIFIED], "groups", ENTRIES).name == "kim@EXAMPLE.com"
    assert identity([{"sub": "1", "email": "kim@example.com"}], "groups", ENTRIES).name == "1"
