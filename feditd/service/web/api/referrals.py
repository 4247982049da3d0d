"""Opening a case on someone, such as when HR calls."""

from typing import Annotated

from fastapi import APIRouter
from pydantic import BaseModel, Field

from feditd.alerts.incidents.incidents import kind_of
from feditd.alerts.investigation.referrals import refer
from feditd.alerts.privacy.masking import without_name
from feditd.alerts.subjects import is_subject
from feditd.dates import day_at, to_date
from feditd.errors import InputError
from feditd.service.web.api.fields import Name, Reasoned
from feditd.service.web.auth import RequestContext, needs

router = APIRouter(tags=["incidents"])


class Referring(Reasoned):
    person: Name = Field(description="A pseudonym. A privacy officer who was never an analyst may give an account.")


class Referral(BaseModel):
    id: int  # of the incident
    subject: str


@router.post("/incidents", status_code=201)
def refer_person(
    context: Annotated[RequestContext, needs("cases:write", "privacy:manage")], given: Referring
) -> Referral:
    """Someone has one incident, so the referral joins or reopens theirs if there is one.

    Analysts read the reason, so a referral by account has the person's name taken out of it.
    """
    runtime, reason = context.runtime, given.reason
    person = context.ids_of(context.named(given.person)[0])[0]
    seal = runtime.people.seals([person])[person]
    if not is_subject(given.person):
        entry = runtime.identities.entry(person, to_date(day_at(context.now)))
        reason = without_name(reason, given.person, runtime.people.name(person) or "", (entry and entry.name) or "")
    with runtime.database.write() as connection:
        if not (kind := kind_of(connection, person)).has_days:
            raise InputError("only a person or a service account can be referred")
        number = refer(connection, runtime.site, person, context.now)
        context.log_person(connection, person, seal, "incident.referred", "referred them", reason, incident=number)
    return Referral(id=number, subject=kind.pseudonym(person))
