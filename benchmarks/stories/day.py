"""One account's day, written as each product would log it. Times are hours of the day, in UTC."""

import json
import random
from dataclasses import dataclass, field, replace
from datetime import date, datetime, timedelta

DOMAIN = "corp.example"


@dataclass(frozen=True)
class Place:
    address: str
    country: str = "DE"
    network: int = 64500
    device: str | None = None
    client: str = "Mozilla/5.0 (Windows NT 10.0; Win64; x64) Chrome/131.0"


@dataclass
class Logs:
    rng: random.Random
    files: dict[str, list[str]] = field(default_factory=dict)

    def write(self, folder):
        for name, lines in self.files.items():
            (folder / name).write_text("\n".join(lines) + "\n")


@dataclass(frozen=True)
class Day:
    logs: Logs
    user: str
    date: date
    place: Place

    @property
    def rng(self):
        return self.logs.rng

    @property
    def mailbox(self):
        return f"{self.user}@{DOMAIN}"

    def at(self, place=None, **changes):
        return replace(self, place=replace(place or self.place, **changes))

    def hours(self, count, first=9, last=17):
        return sorted(self.rng.uniform(first, last) for _ in range(count))

    def _time(self, hour):
        midnight = datetime.combine(self.date, datetime.min.time())
        return (midnight + timedelta(hours=hour)).isoformat(timespec="seconds") + "Z"

    def _id(self):
        return f"{self.rng.getrandbits(60):015x}"

    def _log(self, name, record):
        self.logs.files.setdefault(name, []).append(record if isinstance(record, str) else json.dumps(record))

    def entra_sign_in(self, hour, error=0, **more):
        place = self.place
        record = {"id": self._id(), "createdDateTime": self._time(hour), "userPrincipalName": self.mailbox}
        record |= {"appDisplayName": "Office 365", "ipAddress": place.address, "status": {"errorCode": error}}
        record |= {"location": {"countryOrRegion": place.country}, "autonomousSystemNumber": place.network}
        record |= {"deviceDetail": {"deviceId": place.device or ""}, "userAgent": place.client}
        if error in (0, 500121):
            record["authenticationDetails"] = [
                {"authenticationMethod": "Mobile app notification", "succeeded": not error}
            ]
        self._log("entra-sign-ins.jsonl", record | more)

    def entra_audit(self, hour, activity, target, **changed):
        properties = [{"displayName": name.replace("_", "."), "newValue": value} for name, value in changed.items()]
        record = {"id": self._id(), "activityDateTime": self._time(hour), "activityDisplayName": activity}
        record |= {"result": "success", "initiatedBy": {"user": {"userPrincipalName": self.mailbox}}}
        resources = [{"userPrincipalName": target, "modifiedProperties": properties}]
        self._log("entra-audit.jsonl", record | {"targetResources": resources})

    def microsoft(self, hour, operation, **more):
        record = {"CreationTime": self._time(hour)[:-1], "Id": self._id(), "Operation": operation, "UserType": 0}
        self._log("microsoft-365.jsonl", record | {"UserId": self.mailbox, "ClientIP": self.place.address} | more)

    def exchange(self, hour, command, **parameters):
        self.microsoft(hour, command, Parameters=[{"Name": name, "Value": value} for name, value in parameters.items()])

    def file(self, hour, operation, path, **more):
        self.microsoft(hour, operation, ObjectId=f"https://corp.sharepoint.com/{path}", **more)

    def mail(self, hour, to, attached_bytes=0):
        item = {"Recipients": [{"Address": to}], "SizeInBytes": 20_000 + attached_bytes}
        self.microsoft(
            hour, "Send", Item=item | ({"Attachments": f"a.docx ({attached_bytes}b)"} if attached_bytes else {})
        )

    def web(self, hour, url, sent=0, action="Allowed"):
        record = {"datetime": self._time(hour), "login": self.mailbox, "recordid": self._id(), "url": url}
        record |= {"urlcat": "None", "action": action, "reqmethod": "POST" if sent else "GET"}
        self._log("zscaler.jsonl", record | {"reqsize": sent or 600, "respsize": 9000})

    def okta(self, hour, kind, result="SUCCESS", **debug):
        place = self.place
        client = {"ipAddress": place.address, "geographicalContext": {"country": place.country}}
        record = {"uuid": self._id(), "published": self._time(hour), "eventType": kind, "outcome": {"result": result}}
        record |= {"actor": {"type": "User", "alternateId": self.mailbox}, "device": {"id": place.device}}
        record |= {"client": client | {"userAgent": {"rawUserAgent": place.client}}}
        self._log(
            "okta.jsonl",
            record | {"securityContext": {"asNumber": place.network}, "debugContext": {"debugData": debug}},
        )

    def google(self, hour, application, name, **parameters):
        key = {"time": self._time(hour), "uniqueQualifier": self._id(), "applicationName": application}
        events = [{"name": name, "parameters": [{"name": key, "value": value} for key, value in parameters.items()]}]
        self._log(
            "google.jsonl",
            {"id": key, "actor": {"email": self.mailbox}, "ipAddress": self.place.address, "events": events},
        )

    def aws(self, hour, name, /, **parameters):
        record = {"eventVersion": "1.09", "eventTime": self._time(hour), "eventID": self._id(), "eventName": name}
        record |= {"userIdentity": {"type": "IAMUser", "userName": self.user}, "sourceIPAddress": self.place.address}
        self._log("cloudtrail.jsonl", record | {"requestParameters": parameters})

    def github(self, hour, action, **more):
        record = {"@timestamp": self._time(hour), "_document_id": self._id(), "action": action, "actor": self.user}
        self._log("github.jsonl", record | {"org": "corp"} | more)

    def windows(self, hour, code, machine=None, **data):
        record = {"EventTime": self._time(hour), "EventID": code, "Hostname": machine or f"pc-{self.user}"}
        record |= {"Channel": "Security", "RecordNumber": self.rng.getrandbits(40)}
        self._log("windows.jsonl", record | {"TargetUserName" if code == 4624 else "SubjectUserName": self.user} | data)

    def ssh(self, hour, result="Accepted"):
        origin = f"from {self.place.address} port {self.rng.randrange(1024, 65536)} ssh2"
        self._syslog(hour, f"sshd[{self.rng.randrange(65536)}]: {result} password for {self.user} {origin}")

    def sudo(self, hour, command):
        self._syslog(hour, f"sudo: {self.user} : TTY=pts/0 ; PWD=/home/{self.user} ; USER=root ; COMMAND={command}")

    def _syslog(self, hour, message):
        self._log("auth.log", f"{self._time(hour)} build-1 {message}")
