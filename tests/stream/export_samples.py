"""Records as shippers, Sentinel and Windows' tools give them, written from their references. See `samples.py`."""

import json

from tests.stream.samples import ADDRESS, BROWSER, GUID, STAMP, TIME

ACCEPTED = f"Accepted publickey for ana from {ADDRESS} port 50000 ssh2: ED25519 SHA256:{'q' * 43}"
SSH = {"action": "logon", "category": "remote", "address": ADDRESS, "host": "web-1", "failed": False}
SQUID = f"{TIME}.123 45 {ADDRESS} TCP_MISS/200 512 GET http://pastebin.com/ ana HIER_DIRECT/203.0.113.9 text/html"
SECURITY = "Microsoft-Windows-Security-Auditing"
LOGON_DATA = {
    "SubjectUserSid": "S-1-5-18",
    "SubjectUserName": "PC-7$",
    "SubjectDomainName": "CORP",
    "SubjectLogonId": "0x3e7",
    "TargetUserSid": "S-1-5-21-1-2-3-1104",
    "TargetUserName": "ana",
    "TargetDomainName": "CORP",
    "TargetLogonId": "0x8dcdc",
    "LogonType": 10,
    "LogonProcessName": "User32",
    "WorkstationName": "PC-7",
    "AuthenticationPackageName": "Negotiate",
    "LogonGuid": GUID,
    "KeyLength": 0,
    "ProcessId": "0x2a4",
    "ProcessName": "C:\\Windows\\System32\\svchost.exe",
    "IpAddress": ADDRESS,
    "IpPort": "0",
}
LOGON_TEXT = "\r\n".join(
    [
        *("An account was successfully logged on.", "", "Subject:", "\tSecurity ID:\t\tS-1-5-18"),
        *("\tAccount Name:\t\tPC-7$", "\tAccount Domain:\t\tCORP", "\tLogon ID:\t\t0x3E7", ""),
        *("Logon Information:", "\tLogon Type:\t\t10", "\tElevated Token:\t\tNo", ""),
        *(
            "New Logon:",
            "\tSecurity ID:\t\tS-1-5-21-1-2-3-1104",
            "\tAccount Name:\t\tana",
            "\tAccount Domain:\t\tCORP",
            "",
        ),
        *("Network Information:", "\tWorkstation Name:\tPC-7", f"\tSource Network Address:\t{ADDRESS}", ""),
        "\tName:\t\tCN=a,OU=b,OU=c,OU=d,DC=e,DC=f",
        *(['Windows explains the fields here, in many lines, some with "quotes".', ""] * 20),
    ]
)
RDP = {
    "action": "logon",
    "category": "remote",
    "address": ADDRESS,
    "user": "ana",
    "user_domain": "CORP",
    "failed": False,
}
WINEVTLOG = {
    "date": TIME + 2.5,
    "ProviderName": SECURITY,
    "ProviderGuid": GUID,
    "Qualifiers": "",
    "EventID": 4624,
    "Version": 2,
    "Level": 0,
    "Task": 12544,
    "Opcode": 0,
    "Keywords": "0x8020000000000000",
    "EventRecordID": 5,
    "TimeCreated": "2026-03-02 10:30:00 +0100",
    "ActivityID": GUID,
    "ProcessID": 716,
    "ThreadID": 4012,
    "Channel": "Security",
    "Computer": "pc-7",
    "UserID": "",
    "Message": LOGON_TEXT,
}
BEAT = {
    "@timestamp": STAMP,
    "@metadata": {"beat": "filebeat", "type": "_doc", "version": "9.1.0"},
    "agent": {"type": "filebeat", "version": "9.1.0", "id": GUID, "ephemeral_id": GUID, "name": "web-1"},
    "ecs": {"version": "8.0.0"},
    "host": {"hostname": "web-1", "id": GUID},
}
ROW = {"TenantId": GUID, "SourceSystem": "OpsManager", "TimeGenerated": STAMP, "MG": GUID, "_ResourceId": ""}
SYSMON_DATA = {"UtcTime": "2026-03-02 09:30:00.123", "Image": "C:\\R&amp;D\\7z.exe", "User": "CORP\\ana"}

EXPORTS = {
    "linux-auth Fluent Bit journal": (
        {"@timestamp": TIME + 0.1, "_BOOT_ID": GUID, "_MACHINE_ID": GUID, "_HOSTNAME": "web-1", "_TRANSPORT": "syslog"}
        | {"PRIORITY": "6", "SYSLOG_FACILITY": "4", "SYSLOG_IDENTIFIER": "sshd", "_PID": "7", "_UID": "0", "_GID": "0"}
        | {"_COMM": "sshd", "_EXE": "/usr/sbin/sshd", "_SYSTEMD_UNIT": "ssh.service", "MESSAGE": ACCEPTED},
        SSH,
    ),
    "linux-auth Fluent Bit syslog": (
        {"date": TIME + 0.0, "pri": "38", "time": "Mar  2 09:30:00", "host": "web-1", "ident": "sshd", "pid": "7"}
        | {"message": ACCEPTED},
        SSH | {"zoned": False},
    ),
    "linux-auth Filebeat journal": (
        BEAT
        | {"event": {"kind": "event", "created": STAMP}, "input": {"type": "journald"}, "user": {"id": "0"}}
        | {"log": {"syslog": {"appname": "sshd", "procid": "7", "priority": 6}}, "message": ACCEPTED},
        SSH,
    ),
    "linux-auth Sentinel": (
        ROW
        | {"Computer": "web-1", "EventTime": STAMP, "Facility": "auth", "HostName": "web-1", "SeverityLevel": "info"}
        | {"SyslogMessage": ACCEPTED, "ProcessID": 7, "HostIP": "10.0.0.4", "ProcessName": "sshd", "Type": "Syslog"},
        SSH,
    ),
    "squid in Vector's syslog": (
        {"appname": "squid", "facility": "local4", "host": "proxy", "hostname": "proxy", "severity": "info"}
        | {"source_ip": "10.0.0.3", "source_type": "syslog", "procid": 7, "timestamp": STAMP, "message": SQUID},
        {"action": "web_visit", "target": "http://pastebin.com/"},
    ),
    "windows Fluent Bit": (WINEVTLOG | {"EventData": LOGON_DATA}, RDP | {"host": "pc-7"}),
    "windows Fluent Bit's text": (WINEVTLOG | {"StringInserts": [*LOGON_DATA.values()]}, RDP | {"host": "pc-7"}),
    "windows Get-WinEvent": (
        {"Id": 4624, "Version": 2, "Level": 0, "Task": 12544, "Keywords": -9214364837600034816, "RecordId": 5}
        | {"ProviderName": SECURITY, "LogName": "Security", "MachineName": "pc-7", "TimeCreated": f"/Date({TIME}123)/"}
        | {"Message": LOGON_TEXT},
        RDP | {"id": "pc-7/4624/5"},
    ),
    "windows Sentinel SecurityEvent": (
        ROW
        | {"Account": "CORP\\ana", "AccountType": "User", "Computer": "pc-7", "EventSourceName": SECURITY}
        | {"Channel": "Security", "Task": 12544, "Level": "8", "EventData": "", "EventID": 4624, "AccountName": ""}
        | {"Activity": "4624 - An account was successfully logged on.", "Type": "SecurityEvent", **LOGON_DATA},
        RDP | {"host": "pc-7"},
    ),
    "windows Sentinel WindowsEvent": (
        ROW | {"Computer": "pc-7", "Provider": SECURITY, "EventID": 4624, "Task": 12544, "EventData": LOGON_DATA},
        RDP,
    ),
    "windows Sentinel Event": (
        ROW
        | {"Source": "Microsoft-Windows-Sysmon", "Computer": "pc-7", "EventID": 1, "UserName": "NT AUTHORITY\\SYSTEM"}
        | {"EventData": "".join(f'<Data Name="{name}">{value}</Data>' for name, value in SYSMON_DATA.items())},
        {"action": "process_start", "target": "C:\\R&D\\7z.exe"},
    ),
    "microsoft-365 Sentinel": (
        ROW
        | {"RecordType": "SharePointFileOperation", "Operation": "FileDownloaded", "OrganizationId": GUID}
        | {"UserType": "Regular", "UserKey": "i:0h.f|membership|10032001@live.com", "OfficeWorkload": "SharePoint"}
        | {"OfficeObjectId": "https://corp.sharepoint.com/sites/hr/plans.docx", "UserId": "ana@corp.com"}
        | {"ClientIP": ADDRESS, "Site_": GUID, "ItemType": "File", "EventSource": "SharePoint", "UserAgent": BROWSER}
        | {"Site_Url": "https://corp.sharepoint.com/sites/hr/", "SourceFileName": "plans.docx", "OfficeId": GUID}
        | {"Parameters": "", "Item": "", "ResultStatus": "", "Type": "OfficeActivity"},
        {"action": "download", "target": "https://corp.sharepoint.com/sites/hr/plans.docx", "id": GUID},
    ),
    "cloudtrail Sentinel": (
        ROW
        | {"AwsEventId": GUID, "EventVersion": "1.09", "EventSource": "s3.amazonaws.com", "EventName": "GetObject"}
        | {"EventTypeName": "AwsApiCall", "UserIdentityType": "IAMUser", "UserIdentityUserName": "ana"}
        | {"UserIdentityArn": "arn:aws:iam::111122223333:user/ana", "UserIdentityInvokedBy": "", "ErrorCode": ""}
        | {"SessionIssuerUserName": "", "AWSRegion": "eu-west-1", "SourceIpAddress": ADDRESS, "UserAgent": BROWSER}
        | {"RequestParameters": json.dumps({"bucketName": "plans", "key": "a.pdf"}, separators=(",", ":"))}
        | {"ResponseElements": "", "AdditionalEventData": '{"bytesTransferredOut":2048}', "Type": "AWSCloudTrail"},
        {"action": "download", "target": "s3://plans/a.pdf", "size": 2048, "failed": False, "actor_type": None},
    ),
    "okta Sentinel": (
        ROW
        | {"actor_id_s": "00u1", "actor_type_s": "User", "actor_alternateId_s": "ana@corp.com", "published_t": STAMP}
        | {"client_ipAddress_s": ADDRESS, "client_userAgent_rawUserAgent_s": BROWSER, "outcome_result_s": "FAILURE"}
        | {"displayMessage_s": "User login to Okta", "eventType_s": "user.session.start", "uuid_g": GUID}
        | {"severity_s": "INFO", "transaction_type_s": "WEB", "transaction_id_s": GUID, "Type": "Okta_CL"},
        {"action": "logon", "failed": True, "address": ADDRESS},
    ),
    "common-security-log Sentinel": (
        ROW
        | {"DeviceVendor": "Proxy Inc", "DeviceProduct": "Web", "Activity": "Allowed", "DeviceAction": "Allowed"}
        | {
            "SourceUserName": "ana@corp.com",
            "SourceIP": ADDRESS,
            "RequestURL": "files.example/up",
            "SentBytes": 900_000,
        }
        | {"RequestMethod": "POST", "ReceivedBytes": 20, "RequestClientApplication": BROWSER},
        {"action": "upload", "size": 900_000, "failed": False},
    ),
}
