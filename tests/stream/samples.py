"""One record of each format, written from its vendor's documentation, and the event that it is.

All happen at 09:30:00 UTC on 2 March 2026, and are Ana's.
"""

from feditd.config import Site
from feditd.stream.parsing.parser import Parser

TIME = 1_772_443_800
STAMP = "2026-03-02T09:30:00.123Z"
ADDRESS = "198.51.100.7"
BROWSER = "Mozilla/5.0 (Windows NT 10.0; Win64; x64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/130.0 Safari/537.36"
GUID = "5d3c1f0e-7b42-4c59-9d1a-2f6e8a90b7c4"
SITE = Site(syslog_until="2026-06-01")


def read(text, site=SITE):
    return Parser(site).read_body(text if isinstance(text, bytes) else text.encode())


def windows_data(**fields):
    subject = {"SubjectUserSid": "S-1-5-18", "SubjectUserName": "PC-7$", "SubjectDomainName": "CORP"}
    return subject | {"SubjectLogonId": "0x3e7", "ProcessId": "0x2a4"} | fields


_LOGON = windows_data(
    TargetUserSid="S-1-5-21-1004336348-1177238915-682003330-1105",
    TargetUserName="ana",
    TargetDomainName="CORP",
    TargetLogonId="0x8dcdc",
    LogonType="10",
    LogonProcessName="User32 ",
    AuthenticationPackageName="Negotiate",
    WorkstationName="PC-7",
    LogonGuid=GUID,
    KeyLength="0",
    ProcessName="C:\\Windows\\System32\\svchost.exe",
    IpAddress=f"::ffff:{ADDRESS}",
    IpPort="0",
)
_REMOTE_LOGON = {"action": "logon", "category": "remote", "host": "pc-7.corp.example", "address": ADDRESS}
_AUDITING = "Microsoft-Windows-Security-Auditing"
_SIGN_IN = {
    "id": GUID,
    "createdDateTime": STAMP,
    "userDisplayName": "Ana",
    "userPrincipalName": "ana@corp.example",
    "userId": GUID,
    "appId": GUID,
    "appDisplayName": "Office 365",
    "ipAddress": ADDRESS,
    "clientAppUsed": "Browser",
    "userAgent": BROWSER,
    "correlationId": GUID,
    "conditionalAccessStatus": "failure",
    "isInteractive": True,
    "riskDetail": "none",
    "riskState": "none",
    "status": {"errorCode": 500121, "failureReason": "Authentication failed during strong authentication request."},
    "deviceDetail": {"deviceId": "", "displayName": "PC-7", "operatingSystem": "Windows 10", "browser": "Chrome 130"},
    "location": {"city": "Leeds", "countryOrRegion": "GB", "geoCoordinates": {"latitude": 53.8, "longitude": -1.5}},
}
_DENIED_MFA = {"action": "mfa", "failed": True, "address": ADDRESS}
_ZSCALER = {
    "datetime": "2026-03-02 09:30:00",
    "reason": "Allowed",
    "event_id": "7301245",
    "protocol": "HTTPS",
    "action": "Allowed",
    "transactionsize": "5000400",
    "responsesize": "400",
    "requestsize": "5000000",
    "urlcategory": "FileHost",
    "serverip": "203.0.113.9",
    "requestmethod": "POST",
    "refererURL": "None",
    "useragent": BROWSER,
    "product": "NSS",
    "location": "Road Warrior",
    "ClientIP": ADDRESS,
    "status": "200",
    "user": "ana@corp.example",
    "url": "files.example/upload",
    "vendor": "Zscaler",
    "hostname": "files.example",
    "threatname": "None",
    "appname": "General Browsing",
    "department": "Sales",
    "urlsupercategory": "Internet Communication",
    "urlclass": "Business Use",
    "devicehostname": "PC-7",
}
_UPLOAD = {"action": "upload", "size": 5_000_000, "category": "filehost", "target": "files.example/upload"}

MICROSOFT_365 = {
    "CreationTime": "2026-03-02T09:30:00",
    "Id": GUID,
    "Operation": "FileDownloaded",
    "OrganizationId": GUID,
    "RecordType": 6,
    "UserKey": "i:0h.f|membership|10032000aa11bb22@live.com",
    "UserType": 0,
    "Version": 1,
    "Workload": "SharePoint",
    "ClientIP": f"[::ffff:{ADDRESS}]:443",
    "UserId": "ana@corp.example",
    "CorrelationId": GUID,
    "EventSource": "SharePoint",
    "ItemType": "File",
    "ListId": GUID,
    "Site": GUID,
    "UserAgent": BROWSER,
    "WebId": GUID,
    "FileSizeBytes": 2048,
    "SourceFileExtension": "docx",
    "SiteUrl": "https://corp.sharepoint.com/sites/plans/",
    "SourceFileName": "q3.docx",
    "ObjectId": "https://corp.sharepoint.com/sites/plans/q3.docx",
}
CLOUDTRAIL = {
    "eventVersion": "1.09",
    "userIdentity": {
        "type": "AssumedRole",
        "principalId": "AROAEXAMPLE:ana@corp.example",
        "arn": "arn:aws:sts::111122223333:assumed-role/AWSReservedSSO_Admin_1f/ana@corp.example",
        "accountId": "111122223333",
        "sessionContext": {
            "sessionIssuer": {"type": "Role", "arn": "arn:aws:iam::111122223333:role/Admin", "userName": "Admin"},
            "attributes": {"creationDate": "2026-03-02T09:00:00Z", "mfaAuthenticated": "false"},
        },
    },
    "eventTime": "2026-03-02T09:30:00Z",
    "eventSource": "s3.amazonaws.com",
    "eventName": "GetObject",
    "awsRegion": "eu-west-2",
    "sourceIPAddress": ADDRESS,
    "userAgent": BROWSER,
    "requestParameters": {"bucketName": "plans", "key": "q3.zip"},
    "responseElements": None,
    "additionalEventData": {"bytesTransferredIn": 0.0, "bytesTransferredOut": 2048.0},
    "requestID": GUID,
    "eventID": GUID,
    "readOnly": True,
    "eventType": "AwsApiCall",
    "recipientAccountId": "111122223333",
}
SSH = f"Mar  2 09:30:00 build-1 sshd[812]: Accepted publickey for ana from {ADDRESS} port 50412 ssh2: ED25519 SHA256:x"
_SSH_LOGON = {"action": "logon", "category": "remote", "host": "build-1", "address": ADDRESS, "failed": False}

SAMPLES = {
    "ecs proxy": (
        {
            "@timestamp": STAMP,
            "ecs": {"version": "8.11.0"},
            "agent": {"id": GUID, "name": "shipper-1", "type": "filebeat", "version": "8.15.0"},
            "event": {"kind": "event", "category": ["network", "web"], "type": ["allowed"], "dataset": "proxy.web"},
            "user": {"name": "ana", "domain": "CORP"},
            "source": {"ip": ADDRESS, "port": 50412},
            "destination": {"ip": "203.0.113.9", "port": 443},
            "url": {"original": "/jobs", "domain": "work.example"},
            "http": {"request": {"method": "get"}, "response": {"bytes": 900, "status_code": 200}},
            "user_agent": {"original": BROWSER},
            "rule": {"category": "Job Search"},
        },
        {"action": "web_visit", "target": "work.example/jobs", "category": "job_search", "size": 900},
    ),
    "ocsf": (
        {
            "class_uid": 4009,
            "class_name": "Email Activity",
            "category_uid": 4,
            "category_name": "Network Activity",
            "activity_id": 1,
            "type_uid": 400901,
            "severity_id": 1,
            "time": TIME * 1000,
            "action": "Allowed",
            "direction_id": 2,
            "metadata": {"uid": GUID, "version": "1.4.0", "product": {"name": "Mail", "vendor_name": "Example"}},
            "actor": {"user": {"name": "Ana Lopes", "email_addr": "ana@corp.example", "type_id": 1, "uid": GUID}},
            "email": {
                "from": "ana@corp.example",
                "to": ["home@gmail.com"],
                "cc": ["bo@corp.example"],
                "size": 2048,
                "files": [{"name": "q3.docx", "type_id": 1}],
            },
            "src_endpoint": {"ip": ADDRESS, "port": 50412},
            "status": "Success",
            "status_id": 1,
        },
        {"action": "mail_send", "target": "home@gmail.com;bo@corp.example", "attachments": 1, "size": 2048},
    ),
    "windows Winlogbeat": (
        {
            "@timestamp": STAMP,
            "event": {"code": "4624", "kind": "event", "action": "Logon", "outcome": "success", "provider": _AUDITING},
            "agent": {"id": GUID, "name": "pc-7", "type": "winlogbeat", "version": "8.15.0"},
            "host": {"name": "pc-7.corp.example"},
            "log": {"level": "information"},
            "message": "An account was successfully logged on.",
            "winlog": {
                "event_id": "4624",
                "channel": "Security",
                "provider_name": _AUDITING,
                "computer_name": "pc-7.corp.example",
                "record_id": 88,
                "keywords": ["Audit Success"],
                "task": "Logon",
                "event_data": _LOGON,
            },
        },
        _REMOTE_LOGON,
    ),
    "windows EVTX": (
        {
            "Event": {
                "#attributes": {"xmlns": "http://schemas.microsoft.com/win/2004/08/events/event"},
                "System": {
                    "Provider": {"#attributes": {"Name": _AUDITING, "Guid": GUID}},
                    "EventID": 4663,
                    "Version": 1,
                    "Level": 0,
                    "Task": 12812,
                    "Keywords": "0x8020000000000000",
                    "TimeCreated": {"#attributes": {"SystemTime": "2026-03-02T09:30:00.123456Z"}},
                    "EventRecordID": 88,
                    "Execution": {"#attributes": {"ProcessID": 4, "ThreadID": 60}},
                    "Channel": "Security",
                    "Computer": "pc-7.corp.example",
                },
                "EventData": windows_data(
                    SubjectUserSid=_LOGON["TargetUserSid"],
                    SubjectUserName="ana",
                    ObjectServer="Security",
                    ObjectType="File",
                    ObjectName="E:\\q3.zip",
                    HandleId="0x1bc",
                    AccessList="%%4417",
                    AccessMask="0x2",
                    ProcessName="C:\\Windows\\explorer.exe",
                ),
            }
        },
        {"action": "file_write", "category": "to_removable", "target": "E:\\q3.zip"},
    ),
    "windows NXLog": (
        {
            "EventTime": "2026-03-02 09:30:00",
            "Hostname": "pc-7.corp.example",
            "Keywords": -9214364837600034816,
            "EventType": "AUDIT_SUCCESS",
            "Severity": "INFO",
            "EventID": 4624,
            "SourceName": _AUDITING,
            "ProviderGuid": GUID,
            "Task": 12544,
            "RecordNumber": 88,
            "Channel": "Security",
            "Message": "An account was successfully logged on.",
            "Category": "Logon",
            **_LOGON,
            "SourceModuleType": "im_msvistalog",
        },
        _REMOTE_LOGON,
    ),
    "windows Sysmon by NXLog": (
        {
            "EventTime": "2026-03-02 10:30:00",
            "Hostname": "pc-7.corp.example",
            "EventType": "INFO",
            "EventID": 1,
            "SourceName": "Microsoft-Windows-Sysmon",
            "ProviderGuid": GUID,
            "RecordNumber": 88,
            "Channel": "Microsoft-Windows-Sysmon/Operational",
            "Domain": "NT AUTHORITY",
            "AccountName": "SYSTEM",
            "UserID": "S-1-5-18",
            "UtcTime": "2026-03-02 09:30:00.123",
            "ProcessGuid": GUID,
            "ProcessId": "4410",
            "Image": "C:\\Tools\\7z.exe",
            "CommandLine": "7z.exe a q3.7z plans",
            "CurrentDirectory": "C:\\Tools\\",
            "User": "CORP\\ana",
            "LogonGuid": GUID,
            "LogonId": "0x8dcdc",
            "IntegrityLevel": "Medium",
            "Hashes": "SHA256=" + "0f" * 32,
            "ParentProcessGuid": GUID,
            "ParentImage": "C:\\Windows\\System32\\cmd.exe",
            "SourceModuleType": "im_msvistalog",
        },
        {"action": "process_start", "target": "C:\\Tools\\7z.exe"},
    ),
    "windows Splunk": (
        f"03/02/2026 09:30:00 AM\nLogName=Security\nSourceName={_AUDITING}\nEventCode=4624\n"
        "ComputerName=pc-7.corp.example\nRecordNumber=88\nKeywords=Audit Success\nMessage=An account was logged on.\n\n"
        "Subject:\n\tAccount Name:\t\tPC-7$\n\nLogon Type:\t\t10\n\nNew Logon:\n\tSecurity ID:\t\tCORP\\ana\n"
        f"\tAccount Name:\t\tana\n\nNetwork Information:\n\tSource Network Address:\t{ADDRESS}",
        _REMOTE_LOGON,
    ),
    "microsoft-365 SharePoint": (MICROSOFT_365, {"action": "download", "size": 2048, "address": ADDRESS}),
    "microsoft-365 message trace": (
        "Received,SenderAddress,RecipientAddress,Subject,Status,Size,MessageTraceId\n"
        f"2026-03-02T09:30:00.1234567,ana@corp.example,home@gmail.com,Plans,Delivered,2048,{GUID}",
        {"action": "mail_send", "target": "home@gmail.com"},
    ),
    "entra diagnostics": (
        {"time": STAMP, "operationName": "Sign-in activity", "category": "SignInLogs", "properties": _SIGN_IN},
        _DENIED_MFA | {"host": "PC-7"},
    ),
    "entra Graph": (_SIGN_IN, _DENIED_MFA),
    "entra download": (
        '"Date (UTC)","Request ID","User","Username","Application","IP address","Status","Sign-in error code"\n'
        f'"2026-03-02T09:30:00Z","{GUID}","Ana","ana@corp.example","Office 365","{ADDRESS}","Failure","500121"',
        _DENIED_MFA,
    ),
    "okta": (
        {
            "uuid": GUID,
            "published": STAMP,
            "eventType": "user.authentication.auth_via_mfa",
            "version": "0",
            "severity": "INFO",
            "displayMessage": "Authentication of user via MFA",
            "actor": {"id": "00u1example", "type": "User", "alternateId": "ana@corp.example", "displayName": "Ana"},
            "client": {
                "userAgent": {"rawUserAgent": BROWSER, "os": "Windows 10", "browser": "CHROME"},
                "device": "Computer",
                "ipAddress": ADDRESS,
                "geographicalContext": {"city": "Leeds", "country": "UK", "geolocation": {"lat": 53.8, "lon": -1.5}},
            },
            "outcome": {"result": "FAILURE", "reason": "INVALID_CREDENTIALS"},
            "target": [{"id": "00u1example", "type": "User", "alternateId": "ana@corp.example", "displayName": "Ana"}],
            "transaction": {"type": "WEB", "id": GUID},
            "debugContext": {"debugData": {"requestUri": "/api/v1/authn/factors", "factor": "OKTA_VERIFY_PUSH"}},
            "authenticationContext": {"authenticationStep": 0, "externalSessionId": GUID},
        },
        _DENIED_MFA,
    ),
    "google-workspace": (
        {
            "kind": "admin#reports#activity",
            "id": {"time": STAMP, "uniqueQualifier": "-41", "applicationName": "drive", "customerId": "C01"},
            "etag": GUID,
            "actor": {"email": "ana@corp.example", "profileId": "1045"},
            "ipAddress": ADDRESS,
            "events": [
                {"type": "access", "name": "edit", "parameters": [{"name": "primary_event", "boolValue": False}]},
                {
                    "type": "acl_change",
                    "name": "change_document_visibility",
                    "parameters": [
                        {"name": "primary_event", "boolValue": True},
                        {"name": "visibility_change", "value": "external"},
                        {"name": "new_value", "multiValue": ["people_with_link"]},
                        {"name": "doc_id", "value": GUID},
                        {"name": "doc_title", "value": "Q3 plans"},
                    ],
                },
            ],
        },
        {"action": "share", "category": "anonymous", "target": "Q3 plans"},
    ),
    "cloudtrail": (CLOUDTRAIL, {"action": "download", "target": "s3://plans/q3.zip", "size": 2048}),
    "github": (
        {
            "@timestamp": TIME * 1000,
            "_document_id": GUID,
            "action": "git.clone",
            "actor": "octo-a",
            "actor_id": 51,
            "actor_ip": ADDRESS,
            "actor_location": {"country_code": "GB"},
            "business": "corp",
            "external_identity_nameid": "ana@corp.example",
            "org": "corp",
            "repo": "corp/plans",
            "repository_public": False,
            "transport_protocol_name": "ssh",
            "user_agent": "git/2.47.0",
        },
        {"action": "download", "target": "https://github.com/corp/plans"},
    ),
    "zscaler Cloud NSS": ({"sourcetype": "zscalernss-web", "event": _ZSCALER}, _UPLOAD | {"host": "PC-7"}),
    "zscaler flat": (_ZSCALER | {"time": "Mon Mar  2 09:30:00 2026"}, _UPLOAD),
    "zscaler CSV": (
        '"Mon Mar  2 09:30:00 2026","ana@corp.example","HTTPS","files.example/upload","Allowed","General Browsing",'
        '"General Browsing","5000000","400","0","0","Business Use","Internet Communication","FileHost","None","None",'
        f'"0","None","None","Road Warrior","Sales","{ADDRESS}","203.0.113.9","POST","200","curl/8","None"',
        _UPLOAD | {"address": ADDRESS},
    ),
    "squid": (
        f"{TIME}.123     84 {ADDRESS} TCP_MISS/200 2048 GET http://x.example/a.exe CORP%5cana DIRECT/203.0.113.9 -",
        {"action": "download", "size": 2048, "address": ADDRESS},
    ),
    "linux-auth sshd": (SSH, _SSH_LOGON),
    "linux-auth RFC 5424": (
        f"<38>1 {STAMP} build-1 sshd-session 812 - - Failed password for ana from {ADDRESS} port 50412 ssh2",
        _SSH_LOGON | {"failed": True},
    ),
    "linux-auth sudo": (
        "2026-03-02T10:30:00.123456+01:00 build-1 sudo:   ana : user NOT in sudoers ; TTY=pts/0 ; PWD=/home/ana ; "
        "USER=root ; COMMAND=/usr/bin/mysql -psecret",
        {"action": "privilege_use", "failed": True, "target": "/usr/bin/mysql"},
    ),
    "linux-auth journal": (
        {
            "__CURSOR": f"s={GUID};i=4ece7;b={GUID};m=4fc72436e;t=4c508a72423d9;x=d3e5610681098c10",
            "__REALTIME_TIMESTAMP": f"{TIME}123456",
            "__MONOTONIC_TIMESTAMP": "21415215982",
            "_BOOT_ID": GUID,
            "_MACHINE_ID": GUID,
            "_TRANSPORT": "syslog",
            "PRIORITY": "5",
            "SYSLOG_FACILITY": "10",
            "SYSLOG_IDENTIFIER": "sudo",
            "_UID": "1000",
            "_GID": "1000",
            "_PID": "812",
            "_COMM": "sudo",
            "_EXE": "/usr/bin/sudo",
            "_CMDLINE": "sudo systemctl stop auditd",
            "_SYSTEMD_CGROUP": "/user.slice/user-1000.slice/session-4.scope",
            "_SYSTEMD_UNIT": "session-4.scope",
            "_HOSTNAME": "build-1",
            "MESSAGE": "  ana : TTY=pts/0 ; PWD=/home/ana ; USER=root ; COMMAND=/usr/bin/systemctl stop auditd",
        },
        {"action": "tamper", "failed": False, "host": "build-1"},
    ),
}

DEFENDER = {
    "Timestamp": STAMP,
    "DeviceId": "4f1c" * 10,
    "DeviceName": "pc-7.corp.example",
    "ActionType": "FileCreated",
    "FileName": "q3.zip",
    "FolderPath": "C:\\Temp\\q3.zip",
    "SHA1": "0f" * 20,
    "SHA256": "0f" * 32,
    "MD5": "0f" * 16,
    "FileSize": 2048,
    "FileOriginUrl": None,
    "InitiatingProcessAccountDomain": "corp",
    "InitiatingProcessAccountName": "ana",
    "InitiatingProcessAccountSid": _LOGON["TargetUserSid"],
    "InitiatingProcessAccountUpn": "ana@corp.example",
    "InitiatingProcessAccountObjectId": GUID,
    "InitiatingProcessSHA1": "1e" * 20,
    "InitiatingProcessSHA256": "1e" * 32,
    "InitiatingProcessFolderPath": "c:\\windows\\explorer.exe",
    "InitiatingProcessFileName": "explorer.exe",
    "InitiatingProcessId": 4410,
    "InitiatingProcessCommandLine": "Explorer.EXE",
    "InitiatingProcessCreationTime": STAMP,
    "InitiatingProcessIntegrityLevel": "Medium",
    "InitiatingProcessTokenElevation": "TokenElevationTypeDefault",
    "InitiatingProcessParentFileName": "userinit.exe",
    "InitiatingProcessParentId": 4100,
    "RequestProtocol": "Local",
    "SensitivityLabel": "Confidential",
    "ReportId": 5120,
    "MachineGroup": "Laptops",
}
CROWDSTRIKE = {
    "event_simpleName": "ProcessRollup2",
    "name": "ProcessRollup2V19",
    "event_platform": "Win",
    "timestamp": f"{TIME}123",
    "id": GUID,
    "aid": "4f1c" * 8,
    "cid": "9a2b" * 8,
    "aip": ADDRESS,
    "ComputerName": "PC-7",
    "ConfigBuild": "1007.3.0019011.1",
    "ConfigStateHash": "518095218",
    "EffectiveTransmissionClass": "3",
    "Entitlements": "15",
    "AuthenticationId": "581084",
    "CommandLine": "7z.exe a q3.7z plans",
    "ImageFileName": "\\Device\\HarddiskVolume3\\Tools\\7z.exe",
    "IntegrityLevel": "8192",
    "MD5HashData": "0f" * 16,
    "SHA256HashData": "0f" * 32,
    "ParentBaseFileName": "cmd.exe",
    "ParentProcessId": "4415814628770",
    "ProcessStartTime": f"{TIME}.101",
    "RawProcessId": "4410",
    "SessionId": "1",
    "TargetProcessId": "4415814630112",
    "TokenType": "1",
    "UserName": "ana",
    "UserSid": _LOGON["TargetUserSid"],
}
NETSKOPE = {
    "_id": "5d3c1f0e7b424c599d1a2f6e",
    "timestamp": TIME,
    "type": "nspolicy",
    "access_method": "Client",
    "activity": "Upload",
    "alert": "no",
    "app": "Dropbox",
    "app_session_id": 4415814630112,
    "appcategory": "Cloud Storage",
    "browser": "Chrome",
    "cci": 86,
    "ccl": "high",
    "count": 1,
    "device": "Windows Device",
    "dst_country": "US",
    "dst_location": "San Jose",
    "dstip": "203.0.113.9",
    "file_size": 5_000_000,
    "file_type": "application/zip",
    "hostname": "PC-7",
    "instance_id": "personal",
    "managed_app": "no",
    "object": "q3.zip",
    "object_type": "File",
    "organization_unit": "corp.example/Sales",
    "os": "Windows 11",
    "protocol": "HTTPS/2",
    "site": "Dropbox",
    "src_country": "GB",
    "src_latitude": 53.8,
    "src_location": "Leeds",
    "src_longitude": -1.5,
    "srcip": ADDRESS,
    "traffic_type": "CloudApp",
    "transaction_id": 7301245,
    "url": "www.dropbox.com/upload",
    "user": "ana@corp.example",
    "useragent": BROWSER,
    "userip": "10.0.0.7",
}
SALESFORCE = {
    "attributes": {"type": "ReportEvent", "url": f"/services/data/v62.0/sobjects/ReportEvent/{GUID}"},
    "EventDate": "2026-03-02T09:30:00.000+0000",
    "EventIdentifier": GUID,
    "ColumnHeaders": "[ACCOUNT.NAME, OWNER, TYPE, RATING, LAST_ACTIVITY, LAST_UPDATE, BILLING_STATE]",
    "DisplayedFieldEntities": "Account,Owner",
    "EventSource": "Lightning",
    "ExecutionIdentifier": GUID,
    "ExportFileFormat": "CSV",
    "Format": "Tabular",
    "IsScheduled": False,
    "LoginHistoryId": "0Ya5e00000AbCdECAV",
    "LoginKey": "lUqjLPQTWRdvRG4",
    "Name": "All accounts",
    "NumberOfColumns": 7,
    "Operation": "ReportExported",
    "OwnerId": "0055e000001AbCdAAK",
    "QueriedEntities": "Account",
    "ReportId": "00O5e000008XyZaEAK",
    "RowsProcessed": 52000,
    "Scope": "organization",
    "SessionKey": "vMASKIU6AxEr+Op5",
    "SessionLevel": "STANDARD",
    "SourceIp": ADDRESS,
    "UserId": "0055e000001AbCdAAK",
    "Username": "ana@corp.example",
}
DUO = {
    "access_device": {
        "browser": "Chrome",
        "browser_version": "130.0",
        "epkey": "EP18JX1A10AB102M2T2X",
        "hostname": None,
        "ip": ADDRESS,
        "is_encryption_enabled": "unknown",
        "is_firewall_enabled": "unknown",
        "location": {"city": "Leeds", "country": "United Kingdom", "state": "England"},
        "os": "Windows",
        "os_version": "11",
    },
    "alias": "",
    "application": {"key": "DIY231J8BR23QK4UKBY8", "name": "VPN"},
    "auth_device": {"ip": "203.0.113.9", "key": "DP5BJ05HI4WRBVI4Q7JF", "name": "Phone", "location": {"city": "Leeds"}},
    "email": "ana@corp.example",
    "event_type": "authentication",
    "factor": "duo_push",
    "isotimestamp": "2026-03-02T09:30:00.123456+00:00",
    "reason": "no_response",
    "result": "denied",
    "timestamp": TIME,
    "trusted_endpoint_status": "unknown",
    "txid": GUID,
    "user": {"groups": ["Staff"], "key": "DU3KC77WJ06Y5HIV7XKQ", "name": "ana"},
}
GOOGLE_CLOUD = {
    "protoPayload": {
        "@type": "type.googleapis.com/google.cloud.audit.AuditLog",
        "status": {},
        "authenticationInfo": {"principalEmail": "ana@corp.example"},
        "requestMetadata": {
            "callerIp": ADDRESS,
            "callerSuppliedUserAgent": BROWSER,
            "requestAttributes": {"time": STAMP},
        },
        "serviceName": "storage.googleapis.com",
        "methodName": "storage.objects.get",
        "authorizationInfo": [
            {
                "resource": "projects/_/buckets/plans/objects/q3.zip",
                "permission": "storage.objects.get",
                "granted": True,
            }
        ],
        "resourceName": "projects/_/buckets/plans/objects/q3.zip",
        "resourceLocation": {"currentLocations": ["europe-west2"]},
    },
    "insertId": "1x9k2pf3c7d8",
    "resource": {"type": "gcs_bucket", "labels": {"project_id": "corp", "bucket_name": "plans", "location": "eu"}},
    "timestamp": STAMP,
    "severity": "INFO",
    "logName": "projects/corp/logs/cloudaudit.googleapis.com%2Fdata_access",
    "receiveTimestamp": STAMP,
}
ENTRA_AUDIT = {
    "id": f"Directory_{GUID}",
    "category": "RoleManagement",
    "correlationId": GUID,
    "result": "success",
    "resultReason": "",
    "activityDisplayName": "Add member to role",
    "activityDateTime": STAMP,
    "loggedByService": "Core Directory",
    "operationType": "Assign",
    "initiatedBy": {"user": {"id": GUID, "userPrincipalName": "ana@corp.example", "ipAddress": ADDRESS, "roles": []}},
    "targetResources": [
        {
            "id": GUID,
            "displayName": None,
            "type": "User",
            "userPrincipalName": "bo@corp.example",
            "modifiedProperties": [
                {"displayName": "Role.ObjectID", "oldValue": None, "newValue": f'"{GUID}"'},
                {"displayName": "Role.DisplayName", "oldValue": None, "newValue": '"Global Administrator"'},
            ],
        }
    ],
    "additionalDetails": [{"key": "User-Agent", "value": BROWSER}],
}
_ROLE = {"action": "permission_change", "category": "privileged", "grantee": "bo@corp.example", "address": ADDRESS}
_PALO_ALTO = "<14>Mar  2 09:30:01 fw-1 1,2026/03/02 09:30:01,013201000001,{},2817,2026/03/02 09:30:00,"
PALO_ALTO_URL = _PALO_ALTO.format("THREAT,url") + (
    f"{ADDRESS},203.0.113.9,0.0.0.0,0.0.0.0,web,corp\\ana,,ssl,vsys1,trust,untrust,ethernet1/2,ethernet1/1,default,"
    '2026/03/02 09:30:00,4410,1,50412,443,0,0,0x40b000,tcp,alert,"work.example/jobs?a,b",(9999),job-search,'
    "informational,client-to-server,7301245,0x0,10.0.0.0-10.255.255.255,United States,0,,0,,,0,curl/8,,,"
)
PALO_ALTO_VPN = _PALO_ALTO.format("GLOBALPROTECT,0") + (
    f"vsys1,gateway-auth,login,SAML,,ana,GB,PC-7,{ADDRESS},0.0.0.0,0.0.0.0,0.0.0.0,{GUID},PF3K9Z2A,6.2.4,Windows,"
    '"Microsoft Windows 11 Pro , 64-bit",1,,,"",success,,0,user-logon,0,gateway-1,7301246,0x0'
)
FORTIGATE = (
    f'<189>date=2026-03-02 time=10:30:00 devname="fw-1" devid="FG100F0000000001" eventtime={TIME}123456789 tz="+0100" '
    f'logid="0317013312" type="utm" subtype="webfilter" srcip={ADDRESS} hostname="work.example" action="passthrough" '
    'url="/jobs? user=bo" user="ana" sentbyte=400 rcvdbyte=900 catdesc="Job Search"'
)
_JOBS = {"action": "web_visit", "category": "job_search", "address": ADDRESS, "failed": False}
_WRITTEN = {"action": "file_write", "target": "C:\\Temp\\q3.zip", "label": "Confidential", "size": 2048}

SAMPLES |= {
    "entra audit log": (ENTRA_AUDIT, _ROLE),
    "entra audit log by diagnostics": ({"time": STAMP, "category": "AuditLogs", "properties": ENTRA_AUDIT}, _ROLE),
    "entra audit log download": (
        "Date (UTC),Activity,Result,ActorType,ActorUserPrincipalName,IPAddress,Target1UserPrincipalName,"
        "Target1ModifiedProperty1Name,Target1ModifiedProperty1NewValue\n"
        f"{STAMP},Add member to role,Success,User,ana@corp.example,{ADDRESS},bo@corp.example,Role.DisplayName,"
        '"""User Administrator"""',
        _ROLE,
    ),
    "defender-xdr hunting": (DEFENDER, _WRITTEN),
    "defender-xdr streamed": (
        {"time": STAMP, "tenantId": GUID, "category": "AdvancedHunting-DeviceFileEvents", "properties": DEFENDER},
        _WRITTEN,
    ),
    "crowdstrike": (CROWDSTRIKE, {"action": "process_start", "host": "PC-7", "detail": None}),
    "netskope": (NETSKOPE, {"action": "upload", "category": "cloud_storage", "coordinates": "53.8,-1.5"}),
    "salesforce real-time": (SALESFORCE, {"action": "download", "category": "export", "detail": "rows=52000"}),
    "salesforce log file": (
        '"EVENT_TYPE","TIMESTAMP","REQUEST_ID","ORGANIZATION_ID","USER_ID","USER_NAME","LOGIN_STATUS","CLIENT_IP"\n'
        f'"Login","20260302093000.123","4b1","00D5e","0055e000001AbCd","ana@corp.example","LOGIN_NO_ERROR","{ADDRESS}"',
        {"action": "logon", "category": "remote", "failed": False, "zoned": True},
    ),
    "duo": (DUO, _DENIED_MFA | {"country": "GB", "factor": "duo_push"}),
    "google-cloud": (GOOGLE_CLOUD, {"action": "download", "address": ADDRESS, "failed": False}),
    "palo-alto URL": (PALO_ALTO_URL, _JOBS | {"target": "work.example/jobs?a,b", "client": "curl/8"}),
    "palo-alto GlobalProtect": (
        PALO_ALTO_VPN,
        {"action": "logon", "category": "remote", "country": "GB", "host": "PC-7"},
    ),
    "fortigate": (FORTIGATE, _JOBS | {"target": "work.example/jobs? user=bo", "size": 900}),
}
