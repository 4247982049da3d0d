"""What vendors' operations mean. Each case is a record, its behaviours, and fields that its event must have."""

import json

import pytest

from feditd.config import Site
from feditd.stream.days.classifier import Classifier
from feditd.stream.identity.resolver import Identities
from feditd.stream.vocabulary.behaviours import BEHAVIOURS
from tests.stream import samples
from tests.stream.samples import ADDRESS, GUID, SAMPLES, STAMP, TIME, read

SITE = Site(internal_domains=["corp.example"], competitor_domains=["rival.example"], syslog_until="2026-06-01")


def read_all(*records):
    return read("\n".join(one if isinstance(one, str) else json.dumps(one) for one in records), SITE)


def behaviours(batch):
    classified, _ = Classifier(SITE, Identities(SITE)).classify(batch.events)
    return [" ".join(BEHAVIOURS[number].name for number in shown) for shown in classified["behaviours"]]


def office(operation, **fields):
    record = {"CreationTime": STAMP, "Id": GUID, "Operation": operation, "UserId": "ana@corp.example", "UserType": 0}
    return record | fields


def command(operation, **parameters):
    return office(operation, Parameters=[{"Name": name, "Value": value} for name, value in parameters.items()])


def directory(operation, name, old, new):
    return office(operation, RecordType=8, ModifiedProperties=[{"Name": name, "NewValue": new, "OldValue": old}])


def sign_in(code, **fields):
    record = {"id": GUID, "createdDateTime": STAMP, "userPrincipalName": "ana@corp.example"}
    return record | {"status": {"errorCode": code}} | fields


def steps(*methods):
    return [{"authenticationMethod": method, "succeeded": True} for method in methods]


def okta(kind, result="SUCCESS", **debug):
    record = SAMPLES["okta"][0] | {"eventType": kind, "outcome": {"result": result}}
    return record | {"debugContext": {"debugData": debug}}


def google(application, name, **parameters):
    listed = [
        {"name": key, "multiValue" if isinstance(value, list) else "value": value} for key, value in parameters.items()
    ]
    record = {"id": {"time": STAMP, "applicationName": application}, "actor": {"email": "ana@corp.example"}}
    return record | {"events": [{"type": "x", "name": name, "parameters": listed}]}


def aws(name, /, **parameters):
    return samples.CLOUDTRAIL | {"eventName": name, "requestParameters": parameters}


def github(action, **fields):
    return SAMPLES["github"][0] | {"action": action} | fields


def windows(code, time=TIME, provider="Microsoft-Windows-Security-Auditing", task="", **data):
    system = {"event_id": code, "provider_name": provider, "computer_name": "pc-7", "task": task}
    return {"@timestamp": time, "winlog": system | {"event_data": {"SubjectUserName": "ana"} | data}}


def syslog(message, program="sshd[7]", second=0):
    return f"Mar  2 09:30:{second:02} web-1 {program}: {message}"


def sudo(line):
    return syslog(f"ana : TTY=pts/0 ; PWD=/ ; USER=root ; COMMAND={line}", "sudo")


def cloud(method, **payload):
    return samples.GOOGLE_CLOUD | {
        "protoPayload": samples.GOOGLE_CLOUD["protoPayload"] | {"methodName": method} | payload
    }


def bindings(role, whom):
    return {"policyDelta": {"bindingDeltas": [{"action": "ADD", "role": role, "member": whom}]}}


def fortigate(pairs):
    return f'Mar  2 09:30:00 fw-1 date=2026-03-02 time=09:30:00 logid="0101039426" type="event" user="ana" {pairs}'


def case(record, shown, **fields):
    return pytest.param(record, shown, fields, id=shown)


OWN_DRIVE = "https://corp-my.sharepoint.com/personal/ana_corp_example/Documents/a.docx"
LICENCE = "[SkuName=E5, DisabledPlans=[{}]]"
ANYONE = {"Statement": [{"Effect": "Allow", "Principal": "*", "Action": "s3:GetObject"}]}
EVERYTHING = json.dumps({"Statement": [{"Effect": "Allow", "Action": "*", "Resource": "*"}]}, indent=1)
FORWARDS, PRIVILEGED = "mailbox_rule forwarding_rule", "permission_change privileged_role"
SIGNED_IN, AUDIT = "logon remote_logon", "tampering audit_weakened"
# fmt: off
CASES = [
    case(command("New-InboxRule", Name="\\", ForwardTo='"Me" [SMTP:me@gmail.com]', DeleteMessage="True"),
         f"{FORWARDS} forwarding_outside hiding_rule", grantee="me@gmail.com"),
    case(command("Set-Mailbox", ForwardingSmtpAddress="smtp:bo@corp.example"), FORWARDS, grantee="bo@corp.example"),
    case(command("Set-Mailbox", ForwardingSmtpAddress=""), "mailbox_rule"),
    case(command("New-InboxRule", MoveToFolder="RSS Feeds"), "mailbox_rule hiding_rule"),
    case(command("New-InboxRule", MoveToFolder="Invoices", DeleteMessage="False"), "mailbox_rule"),
    case(command("New-TransportRule", BlindCopyTo="x@rival.example"), f"{FORWARDS} forwarding_outside"),
    case(office("UpdateInboxRules", OperationProperties=[
        {"Name": "RuleActions", "Value": '[{"ActionType":"Forward","Recipients":["me@gmail.com"]}]'}]),
         f"{FORWARDS} forwarding_outside", grantee="me@gmail.com"),
    case(command("Add-MailboxPermission", User="bo", AccessRights="FullAccess"),
         "permission_change mailbox_delegation", grantee="bo", detail="User=bo; AccessRights=FullAccess"),
    case(command("Add-MailboxFolderPermission", Identity="ana:\\Calendar", User="bo"), "permission_change"),
    case(command("New-ManagementRoleAssignment", Role="ApplicationImpersonation"), PRIVILEGED),
    case(command("Set-AdminAuditLogConfig", UnifiedAuditLogIngestionEnabled="False"), AUDIT),
    case(command("Set-AdminAuditLogConfig", UnifiedAuditLogIngestionEnabled="True"), "config_change"),
    case(command("Set-Mailbox", AuditLogAgeLimit="00:00:00"), AUDIT),
    case(command("Set-Mailbox", AuditLogAgeLimit="365.00:00:00"), "account_change"),
    case(command("New-Mailbox", Name="bo", Password="hunter2"), "account_change", detail="Name=bo"),
    case(command("Set-CASMailbox", ImapEnabled="True"), "config_change", operation="Set-CASMailbox"),
    case(office("Set-DlpCompliancePolicy", Parameters='-Identity "a b" -Mode "Disable"'),
         "tampering dlp_weakened", detail="Identity=a b; Mode=Disable"),
    case(directory("Add member to role.", "Role.DisplayName", "", "Exchange Administrator"), PRIVILEGED),
    case(directory("Add member to role.", "Role.DisplayName", "", "Reports Reader"), "permission_change"),
    case(directory("Update user.", "StrongAuthenticationMethod", '[\r\n {"MethodType": 6}\r\n]', "[]"),
         "account_change mfa_removed"),
    case(directory("Update user.", "AssignedLicense", LICENCE.format(""), LICENCE.format("M365_ADVANCED_AUDITING")),
         AUDIT),
    case(directory("Update user.", "AssignedLicense", "[]", LICENCE.format("M365_ADVANCED_AUDITING")),
         "account_change"),
    case(directory("Update application \u2013 Certificates and secrets management ", "KeyDescription", "[]",
                   '["[KeyIdentifier=1a,KeyType=Password]"]'), "account_change app_secret"),
    case(directory("Consent to application.", "ConsentAction.Permissions", "", "Scope: Mail.Read"),
         "permission_change oauth_consent", detail="ConsentAction.Permissions=Scope: Mail.Read"),
    case(directory("Set domain authentication.", "LiveType", "Managed", "Federated"), "config_change"),
    case(office("FileSyncDownloadedFull", ObjectId=OWN_DRIVE), "sync"),
    case(office("FileSyncDownloadedFull", ObjectId=OWN_DRIVE.replace("ana_", "joana_")), "download"),
    case(office("FileDownloaded", ObjectId=OWN_DRIVE, SensitivityLabelId=GUID), "download sensitive_read"),
    case(office("FileUploadedToCloud", TargetDomain="files.example", EnforcementMode=4), "blocked_transfer"),
    case(office("PastedToBrowser", TargetDomain="claude.ai", EnforcementMode=1), "paste web_ai ai_upload"),
    case(office("FilePrinted"), "print"),
    case(office("SensitivityLabelUpdated", SensitivityLabelEventData={"LabelEventType": 2}),
         "label_change label_removed"),
    case(office("ExportReport"), "download report_export"),
    case(office("SharingPolicyChanged"), "config_change"),
    case(office("FileAccessed", UserType=6, AppAccessContext={"ClientAppName": "Backup"}),
         "file_read", user="service:Backup"),
    case(office("UserLoggedIn", ErrorNumber="0", ExtendedProperties=[
        {"Name": "UserAgent", "Value": "curl/8"}, {"Name": "RequestType", "Value": "SAS:EndAuth"}]),
         f"{SIGNED_IN} mfa", client="curl/8"),
    case(sign_in(0, authenticationDetails=steps("Password", "Text message")),
         f"{SIGNED_IN} mfa", factor="Text message"),
    case(sign_in(0, authenticationDetails=steps("Password", "Previously satisfied")), SIGNED_IN),
    case(sign_in(0, riskLevelDuringSignIn="high", autonomousSystemNumber=64500, location={"countryOrRegion": "NL"}),
         f"{SIGNED_IN} risky_logon", country="NL", network="AS64500"),
    case(sign_in(50126), "failed_logon", blocked=None),
    case(sign_in(53003), "failed_logon", blocked=True),
    case(sign_in(0, signInEventTypes=["servicePrincipal"], servicePrincipalName="Payroll"),
         SIGNED_IN, user="service:Payroll"),
    case({"TimeGenerated": STAMP, "OperationName": "Add user", "Result": "success",
          "InitiatedBy": json.dumps({"user": {"userPrincipalName": "ana@corp.example", "ipAddress": ADDRESS}})},
         "account_change", user="ana@corp.example", address=ADDRESS),
    case(okta("user.authentication.auth_via_mfa", "FAILURE", factor="PASSWORD_AS_FACTOR"), "failed_logon"),
    case(okta("user.session.start", risk="{reasons=Anomalous Device, level=HIGH}"),
         f"{SIGNED_IN} risky_logon", country="GB"),
    case(okta("user.account.privilege.grant", privilegeGranted="Super administrator"), PRIVILEGED,
         detail="privilegeGranted=Super administrator", grantee="ana@corp.example"),
    case(okta("user.mfa.factor.reset_all"), "account_change mfa_removed"),
    case(okta("system.idp.lifecycle.create"), "config_change"),
    case(google("drive", "change_document_access_scope", new_value=["can_view"], target_domain="all"),
         "share anonymous_share"),
    case(google("drive", "change_user_access", new_value=["can_edit"], target_user="x@rival.example"),
         "share external_share"),
    case(google("drive", "change_document_visibility", new_value=["private"]), "permission_change"),
    case(google("drive", "download", owner="ana@corp.example", originating_app_id="947318989803"), "sync"),
    case(google("drive", "download", owner="ana@corp.example", doc_title="a"), "download", target="a"),
    case(google("takeout", "STARTED_USER_TAKEOUT"), "download report_export"),
    case(google("admin", "ASSIGN_ROLE", ROLE_NAME="_SEED_ADMIN_ROLE", USER_EMAIL="bo@corp.example"), PRIVILEGED,
         operation="ASSIGN_ROLE", grantee="bo@corp.example"),
    case(google("admin", "CHANGE_APPLICATION_SETTING", NEW_VALUE="false"), "config_change", detail="NEW_VALUE=false"),
    case(google("token", "authorize", scope=["openid", "https://mail.google.com/"]), "permission_change oauth_consent"),
    case(google("login", "login_success", login_challenge_method=["password", "google_prompt"]), f"{SIGNED_IN} mfa"),
    case(google("login", "login_challenge", login_challenge_method=["password"],
         login_challenge_status="Challenge Failed"),
         "failed_logon"),
    case(aws("StopLogging", name="trail"), AUDIT, target="trail"),
    case(aws("ModifySnapshotAttribute", createVolumePermission={"add": {"items": [{"group": "all"}]}}),
         "share anonymous_share made_public"),
    case(aws("ModifySnapshotAttribute", createVolumePermission={"add": {"items": [{"userId": "4444"}]}}),
         "share external_share", grantee="4444"),
    case(aws("ModifySnapshotAttribute", createVolumePermission={"remove": {"items": [{"group": "all"}]}}),
         "permission_change"),
    case(aws("ModifyDBSnapshotAttribute", valuesToAdd=["all"]), "share anonymous_share made_public"),
    case(aws("PutBucketPolicy", bucketPolicy=ANYONE), "share anonymous_share made_public"),
    case(aws("AttachUserPolicy", userName="bo", policyArn="arn:aws:iam::aws:policy/AdministratorAccess"), PRIVILEGED),
    case(aws("PutUserPolicy", userName="bo", policyDocument=EVERYTHING), PRIVILEGED, grantee="bo"),
    case(aws("RunInstances", userData="hunter2"), "config_change", detail="service=s3; identity=AssumedRole"),
    case(aws("GetObject", bucketName="b", key="k") | {"errorCode": "AccessDenied"}, "blocked_transfer"),
    case(aws("GetSecretValue", secretId="payroll"), "privilege_use secret_read", target="payroll"),
    case(github("repo.access", visibility="public"), "share anonymous_share made_public", country="GB"),
    case(github("org.update_member", permission="admin", user="bo"), PRIVILEGED, grantee="bo"),
    case(github("hook.create"), "config_change"),
    case(github("git.push", actor="ci[bot]", external_identity_nameid=None), "file_write", user="service:ci[bot]"),
    case(windows(4728, TargetUserName="Domänen-Admins", TargetSid="S-1-5-21-1-2-3-512", MemberName="CN=bo"),
         PRIVILEGED),
    case(windows(4728, TargetUserName="Sales", TargetSid="S-1-5-21-1-2-3-1512"), "permission_change"),
    case(windows(4663, task="Stockage amovible", ObjectType="File", AccessMask="0x2"), "copy_to_removable"),
    case(windows(4688, NewProcessName="wevtutil.exe", CommandLine="wevtutil.exe cl Security"),
         AUDIT, detail="Command=log cleared"),
    case(windows(4624, TargetUserName="ana", TargetDomainName="lab.example", LogonType=3), "network_logon",
         user="ana", user_domain="lab.example", host=None, target="pc-7"),
    case(windows(307, provider="Microsoft-Windows-PrintService", SubjectUserName=None, Param3="ana", Param7="9"),
         "print", size=9),
    case(sudo("/usr/sbin/usermod -aG docker,sudo bo"), PRIVILEGED, detail="as=root; group=sudo"),
    case(sudo("/usr/sbin/auditctl -e 0"), AUDIT),
    case(sudo("/usr/bin/cat /var/log/syslog"), "privilege_use", target="/usr/bin/cat"),
    case(syslog(f"error: PAM: Authentication failure for ana from {ADDRESS}"), "failed_logon", address=ADDRESS),
    case(syslog("Disconnected from authenticating user ana 2001:db8::1 port 5 [preauth]"),
         "failed_logon", address="2001:db8::1"),
    case(syslog(f"User ana from {ADDRESS} not allowed because not listed in AllowUsers"), "failed_logon", blocked=True),
    case(SAMPLES["zscaler flat"][0] | {"url": "chatgpt.com/backend", "requestsize": "30000", "urlcategory": "Other"},
         "paste web_ai ai_upload", size=30_000),
    case(SAMPLES["zscaler flat"][0] | {"action": "Blocked", "urlcategory": "Other"}, "blocked_transfer"),
    case(samples.DEFENDER | {"ActionType": "LogonFailed", "LogonType": "RemoteInteractive", "AccountName": "bo"},
         "failed_logon", user="bo"),
    case({"Timestamp": STAMP, "ActionType": "UsbDriveMounted",
          "AdditionalFields": json.dumps({"LoggedOnUsers": json.dumps([{"UserName": "ana"}])})},
         "removable_drive", user="ana"),
    case({"Timestamp": STAMP, "ActionType": "Set-Mailbox", "RawEventData": command("Set-Mailbox",
         AuditEnabled="False")}, AUDIT),
    case({"Timestamp": STAMP, "NetworkMessageId": GUID, "SenderFromAddress": "ana@corp.example", "AttachmentCount": 1,
          "RecipientEmailAddress": "me@gmail.com", "EmailDirection": "Outbound"},
         "mail_outside mail_personal mail_attachment mail_attachment_out"),
    case(samples.DEFENDER | {"FileSize": "25,830"}, "file_write archive", size=25_830),
    case(samples.CROWDSTRIKE | {"event_simpleName": "PdfFileWritten", "IsOnRemovableDisk": "1",
         "TargetFileName": "a.pdf"},
         "copy_to_removable"),
    case({"metadata": {"eventType": "RemoteResponseSessionStartEvent", "eventCreationTime": TIME * 1000},
          "event": {"UserName": "ana@corp.example"}}, "privilege_use"),
    case(samples.NETSKOPE | {"activity": "Post", "appcategory": "Generative AI", "url": "ai.example"},
         "paste web_ai ai_upload"),
    case(samples.NETSKOPE | {"activity": "Share", "to_user": "x@rival.example"}, "share external_share"),
    case(samples.NETSKOPE | {"action": "block"}, "web_cloud_storage blocked_transfer"),
    case(samples.SALESFORCE | {"Operation": "ReportRunFromLightning"}, "file_read"),
    case(samples.DUO | {"result": "success", "reason": "user_approved"}, "mfa"),
    case(samples.DUO | {"result": "success", "reason": "remembered_device"}, SIGNED_IN),
    case({"isotimestamp": STAMP, "action": "bypass_create", "username": "Ana"}, "account_change mfa_removed"),
    case(cloud("SetIamPolicy", serviceData=bindings("roles/owner", "user:me@gmail.com")),
         PRIVILEGED, grantee="me@gmail.com"),
    case(cloud("storage.setIamPermissions", serviceData=bindings("roles/viewer", "allUsers")),
         "share anonymous_share made_public"),
    case(cloud("google.logging.v2.ConfigServiceV2.DeleteSink"), AUDIT),
    case(cloud("storage.objects.get", status={"code": 7}), "archive blocked_transfer"),
    case(samples.PALO_ALTO_URL.replace("THREAT,url", "THREAT,file").replace("job-search", "any"), "upload"),
    case(samples.PALO_ALTO_VPN.replace("success", "failure"), "failed_logon"),
    case({"TimeGenerated": STAMP, "LogType": "THREAT", "Subtype": "url", "SourceUser": "corp\\ana",
         "Action": "block-url",
          "URL": "a.example/", "URLCategory": "hacking"}, "web_visit web_hacking", product="palo-alto", blocked=True),
    case(fortigate(f'subtype="vpn" action="ssl-login-fail" remip={ADDRESS} srccountry="Russian Federation"'),
         "failed_logon", country="RU"),
    case(fortigate('subtype="system" action="Edit" cfgpath="log.syslogd.setting" cfgattr="status[enable->disable]"'),
         AUDIT),
    case({"date": "2026-03-02", "time": "09:30:00", "logid": "0101039947", "subtype": "vpn", "action": "tunnel-up",
          "user": "ana"}, SIGNED_IN),
    case({"@timestamp": STAMP, "event": {"action": "New-InboxRule"}, "source": {"geo": {"country_iso_code": "NL"}},
          "o365": {"audit": {"RecordType": "1", "UserId": "ana@corp.example",
         "Parameters": {"RedirectTo": "me@gmail.com"}}}},
         f"{FORWARDS} forwarding_outside", product="microsoft-365", country="NL"),
    case({"@timestamp": STAMP, "event": {"action": "user.authentication.auth_via_mfa", "outcome": "failure"},
          "okta": {"actor": {"alternate_id": "ana"},
                   "debug_context": {"debug_data": {"factor": "PASSWORD_AS_FACTOR"}}}},
         "failed_logon"),
    case({"class_uid": 6003, "time": TIME, "api": {"operation": "StopLogging"},
          "actor": {"user": {"name": "ana", "uid": "arn:aws:sts::1:assumed-role/ci/ana"}}}, AUDIT, user="service:ci"),
    case({"time": STAMP, "user": "ana", "action": "logon", "actor_type": "user", "country": "Norway"},
         "logon", user="ana", country="NO"),
]
# fmt: on


@pytest.mark.parametrize(("record", "shown", "fields"), CASES)
def test_an_operation_shows_its_behaviours(record, shown, fields):
    batch = read_all(record)

    assert (batch.rejected["reason"].to_list(), batch.ignored["reason"].to_list()) == ([], [])
    assert behaviours(batch) == [shown]
    assert {name: batch.events[name].item() for name in fields} == fields


def test_operations_mean_the_same_in_one_batch():
    together = read_all(*(one.values[0] for one in CASES if not isinstance(one.values[0], str)))

    assert behaviours(together) == [one.values[1] for one in CASES if not isinstance(one.values[0], str)]


@pytest.mark.parametrize(
    ("record", "reason"),
    [
        *((sign_in(code), "a prompt") for code in (50074, 50076, 50079, 50125, 50140, 65001)),
        (office("UserLoginFailed", LogonError="UserStrongAuthClientAuthNRequiredInterrupt"), "a prompt"),
        (office("UserLoginFailed", ErrorNumber="50034"), "an account that does not exist"),
        (command("Get-Mailbox"), "'Get-Mailbox' is not"),
        (okta("user.account.lock"), "'user.account.lock' is not"),
        (okta("user.authentication.auth_via_mfa", "CHALLENGE"), "a prompt"),
        (google("token", "authorize", scope=["openid", "email"]), "'authorize' is not"),
        (google("calendar", "create"), "'create' is not"),
        (aws("DescribeInstances"), "'DescribeInstances' is not"),
        (windows(4672, SubjectUserSid="S-1-5-19", SubjectUserName="Lokaler Dienst"), "a service account"),
        (windows(4672, SubjectUserName="Netzwerkdienst", SubjectDomainName="NT-AUTORITÄT"), "a service account"),
        (windows(4634, TargetUserName="ana", LogonType=3), "the end of a logon over the network"),
        (windows(6416, ClassName="DiskDrive", DeviceId="SCSI\\Disk&Ven_NVMe"), "'event 6416' is not"),
        (syslog(f"Connection closed by invalid user x {ADDRESS} port 5 [preauth]"), "an account that does not exist"),
        (samples.DEFENDER | {"InitiatingProcessAccountSid": "S-1-5-18"}, "a service account"),
        ({"category": "AdvancedHunting-DeviceInfo", "properties": {"Timestamp": STAMP}}, "'inventory or alert' is not"),
        ({"event_simpleName": "SensorHeartbeat", "aid": "1"}, "'SensorHeartbeat' is not"),
        ({"timestamp": TIME, "type": "network", "ccl": "unknown"}, "'network' is not"),
        ({"EVENT_TYPE": "ApexTrigger", "ORGANIZATION_ID": "00D5e"}, "'ApexTrigger' is not"),
        ({"logName": "projects/corp/logs/stdout", "insertId": "1"}, "'log entry' is not"),
        (
            cloud("io.k8s.core.v1.pods.create", authenticationInfo={"principalEmail": "system:node"}),
            "a service account",
        ),
        (samples.PALO_ALTO_URL.replace("THREAT,url", "TRAFFIC,end"), "'traffic' is not"),
        (fortigate('subtype="ha"'), "'event ha' is not"),
    ],
)
def test_a_valid_record_that_is_nobodys_act_is_ignored(record, reason):
    assert read_all(record).ignored["reason"].item().startswith(reason)


def test_a_mail_gateway_is_not_taken_for_a_proxy():
    click = {"datetime": STAMP, "action": "Block", "urlCategory": "Phishing", "recipient": "ana@corp.example"}

    assert read_all(click).rejected["reason"].item().startswith("is in no known format")
