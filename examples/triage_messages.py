"""Made-up messages for the triage app, written and labelled by a language model. Run it to print examples to fit on.

They are built from a few phrases, so they are far easier than real ones. No figure should be quoted from them.
"""

import json
import random
import re
import sys
from collections.abc import Iterator, Sequence

NEW_TEAM = "insurance"
PHRASES = {
    "cards": [
        "my {new |replacement |debit |}card {has not arrived|never came|is still not here}",
        "the {chip|stripe|contactless} on my card {is damaged|stopped working|will not read}",
        "how do I {activate|unblock|renew} my {debit |credit |}card",
        "I {forgot|need to change|cannot remember} {my PIN|the PIN of my card}",
        "the {cash machine|ATM} {kept|swallowed|did not return} my card",
    ],
    "fraud": [
        "there is a {payment|charge|withdrawal} that I {did not make|do not recognise|never approved}",
        "I think {someone|a thief|a stranger} {is using|got into|has emptied} my account",
        "my {wallet|phone|bag} was stolen {today|on the train|last night}",
        "I {gave my code to|sent money to|was tricked by} a {scammer|fake caller|false website}",
        "I got a suspicious {text|email|call} {asking for my password|claiming to be you}",
    ],
    "transfers": [
        "my {transfer|bank transfer|wire} to {my landlord|my sister|a supplier} {is pending|has not arrived|failed}",
        "how long does {an international|a SEPA|a domestic} transfer take",
        "I {typed|entered|used} the wrong {IBAN|account number|sort code} for a transfer",
        "how do I {set up|cancel|change} a {standing order|recurring transfer}",
        "what {is the limit|does it cost} to send money {abroad|to Spain|in dollars}",
    ],
    "loans": [
        "can I {borrow|get a loan of|apply for} {2,000|five thousand|10,000} for {a car|a kitchen|my studies}",
        "what {interest rate|APR} {do you offer|would I pay} on a {loan|mortgage}",
        "I want to {repay|pay off|refinance} my {loan|mortgage} {early|this year}",
        "I {will miss|cannot afford|need to delay} {this month's|the next} {instalment|loan repayment}",
        "why was my {loan|mortgage|overdraft} application {declined|refused|turned down}",
    ],
    "access": [
        "I cannot {log in|sign in} to {the app|online banking|the website}",
        "the app {crashes|freezes|shows an error} {when I open it|since the update|on my tablet}",
        "how do I {reset|change|recover} my {password|passcode|username}",
        "the {verification|login|two-factor} code {never arrives|is rejected|has expired}",
        "{face|fingerprint} login {stopped working|fails} on my {new |}phone",
    ],
    "details": [
        "I {have moved|am moving|just moved} and need to {update|change} my address",
        "how do I change my {surname|name} after {getting married|a divorce}",
        "please {send|post|email} me {a statement|last year's statements|proof of my balance}",
        "I would like to {close|shut|terminate} my {savings |joint |}account",
        "can I add my {partner|wife|husband} {to the account|as a joint holder}",
    ],
    NEW_TEAM: [
        "does your {travel |holiday |}insurance cover {skiing|a cancelled flight|a hospital stay}",
        "the airline {lost|damaged|delayed} my {luggage|suitcase} and I want to {claim|make a claim}",
        "I {fell ill|broke my arm|needed a doctor} {on holiday|in Greece|on a cruise}, am I {insured|covered}",
        "what is the {excess|premium|deductible} on the {travel|trip} insurance policy",
        "my flight was {cancelled|delayed by six hours|overbooked}, {can I claim|will the policy pay}",
    ],
}
KNOWN_TEAMS = [team for team in PHRASES if team != NEW_TEAM]
_AROUND = "{|||Hi, |Hello, |Good morning, |Sorry, but |Quick question: }%s{|.|?|. Thanks|. Please help|. It is urgent}"


def messages(count: int, teams: Sequence[str] = KNOWN_TEAMS, seed: int = 0) -> Iterator[dict[str, str]]:
    """Each with the `team` that should get it."""
    chance = random.Random(seed)
    for number in range(count):
        team = chance.choice(teams)
        pattern = _AROUND % chance.choice(PHRASES[team])
        text = re.sub(r"\{(.*?)\}", lambda choices: chance.choice(choices[1].split("|")), pattern)
        yield {"id": f"m{seed}-{number + 1}", "text": text, "team": team}


if __name__ == "__main__":
    for message in messages(int(sys.argv[1]) if sys.argv[1:] else 900):
        print(json.dumps(message))
