"""AWS CloudTrail."""

import re

import polars as pl

from feditd.stream.formats.base import Format, act, first, label, listed, map_distinct, only, whole
from feditd.stream.formats.parameters import Act, as_detail, interpret, interpreted, member, members
from feditd.stream.formats.values import details

_ACTS = listed(
    {
        "logon remote": "ConsoleLogin, UserAuthentication, Federate",
        "privilege_use": """AssumeRole, AssumeRoleWithSAML, AssumeRoleWithWebIdentity, AssumeRoot, SwitchRole,
            GetFederationToken, StartSession, SendCommand, SendSSHPublicKey, SendSerialConsoleSSHPublicKey""",
        "privilege_use secret": "GetSecretValue, BatchGetSecretValue, GetPasswordData",
        "account_change": """CreateUser, DeleteUser, UpdateUser, ChangePassword, CreateLoginProfile, UpdateLoginProfile,
            DeleteLoginProfile, UpdateAccessKey, DeleteAccessKey, CreateVirtualMFADevice, UpdateSSHPublicKey,
            DeleteSSHPublicKey, CreateKeyPair, ImportKeyPair, UpdateAccountPasswordPolicy""",
        "account_change credential": "CreateAccessKey, UploadSSHPublicKey, CreateServiceSpecificCredential",
        "account_change mfa_added": "EnableMFADevice",
        "account_change mfa_removed": "DeactivateMFADevice, DeleteVirtualMFADevice, DeleteMfaDeviceForUser",
        "permission_change": """AddUserToGroup, RemoveUserFromGroup, CreateGroup, UpdateGroup, DeleteGroup, CreateRole,
            DeleteRole, AttachUserPolicy, DetachUserPolicy, AttachRolePolicy, DetachRolePolicy, AttachGroupPolicy,
            DetachGroupPolicy, PutUserPolicy, PutRolePolicy, PutGroupPolicy, DeleteUserPolicy, DeleteRolePolicy,
            CreatePolicy, CreatePolicyVersion, SetDefaultPolicyVersion, UpdateAssumeRolePolicy, PutBucketPolicy,
            DeleteBucketPolicy, PutBucketAcl, PutObjectAcl, PutBucketPublicAccessBlock, DeleteBucketPublicAccessBlock,
            AuthorizeSecurityGroupIngress, PutKeyPolicy, CreateAccountAssignment, SetRepositoryPolicy,
            AttachManagedPolicyToPermissionSet, DeleteUserPermissionsBoundary, DeleteRolePermissionsBoundary""",
        "tamper": """UpdateTrail, PutEventSelectors, DeleteDetector, DisableSecurityHub, DeleteAlarms, DeleteAnalyzer,
            DisassociateFromMasterAccount, DisassociateFromAdministratorAccount, LeaveOrganization""",
        "tamper audit": """StopLogging, DeleteTrail, DeleteEventDataStore, StopEventDataStoreIngestion, DeleteFlowLogs,
            DeleteLogGroup, DeleteLogStream, StopConfigurationRecorder, DeleteConfigurationRecorder,
            DeleteDeliveryChannel, DeleteModelInvocationLoggingConfiguration""",
        "tamper dlp": "DisableMacie",
        "share external": """ModifySnapshotAttribute, ModifyImageAttribute, ModifyDBSnapshotAttribute,
            ModifyDBClusterSnapshotAttribute""",
        "download": "GetObject",
        "download export": "StartExportTask, ExportTableToPointInTime, CreateInstanceExportTask, ExportImage",
        "upload": "PutObject, CompleteMultipartUpload",
        "file_copy": "CopyObject",
        "file_delete": "DeleteObject, DeleteObjects, DeleteBucket",
    }
)
_CHANGE = re.compile(
    "create|delete|update|put|modify|attach|detach|(?:dis)?associate|authorize|revoke|enable|disable|(?:de)?register"
    "|add|remove|set|run|terminate|stop|start|restore|import|copy|share|schedule|reset|replace|close|request"
)
# Writes of data, and what programs do all day.
_ROUTINE = re.compile(
    "create(?:logstream|multipartupload|grant|token|session|tags|oauth2token)|deletetags|start(?:query|livetail)"
    "|put(?:logevents|metricdata|item|record|events|evaluations|inventory|objecttagging)|(?:delete|update)(?:item|message)"
    "|updateinstance"
)
_OF_IDENTITY_CENTER = "AWSReservedSSO_"
_ON_OBJECTS = ["download", "upload", "file_copy", "file_delete"]
# Others may hold a command, a script or a password.
_TELLING = re.compile(
    r"(?i)(?:user|role|group|policy|bucket|trail|function|roleSession)Name|name|.*arn|(?:snapshot|image|instance|secret"
    r"|detector|group|user|key)Id|dB\w*Identifier|cidrIp(?:v6)?|(?:from|to)Port|group|enabled?|attribute(?:Type|Name)"
    r"|valuesToAdd|instanceType|x-amz-acl|(?:Block|Ignore|Restrict)Public\w+|publiclyAccessible|status|isMultiRegionTrail"
    r"|includeManagementEvents|readWriteType"
)
_ADMINISTRATOR = re.compile(r"policy/(?:AdministratorAccess|IAMFullAccess)\b|groupName=[\w-]{0,128}[Aa]dmin")
_ANY_ACTION = re.compile(r"Effect: ?Allow, ?Action: ?\[?(?:iam:)?\*|Action: ?\[?(?:iam:)?\*\]?, ?Effect: ?Allow")
_ANYONE = re.compile(r"Principal: ?(?:\{ ?AWS: ?)?\[?\*")
_OPEN_LIST = re.compile(r"global/(?:All|Authenticated)Users|x-amz-acl: ?\[?public-read")


def act_of(name: str) -> str | None:
    return _ACTS.get(name) or ("config_change" if _CHANGE.match(name) and not _ROUTINE.match(name) else None)


def _refined(listed_act: str, name: str, parameters: str) -> Act:
    """Say what a call did with these parameters."""
    said = [(key, value) for key, value in members(parameters) if _TELLING.fullmatch(key)]
    detail, text = as_detail(said) or "", " ".join(re.sub(r'\\++[nrt]?|"', "", parameters).split())
    given, done = dict(said), listed_act
    if listed_act == "share external":
        added = re.search(r"\b(?:add|valuesToAdd): ?[\[{]+[^\]}]", text)
        is_public = added and re.search(r"group: ?all\b|valuesToAdd: ?\[[\d, ]*+all\b", text)
        done = "share public" if is_public else listed_act if added or not text else "permission_change"
    elif name in ("PutBucketPolicy", "SetRepositoryPolicy", "PutBucketAcl", "PutObjectAcl"):
        statements = re.split(r"\}, ?\{", text)
        is_open = any(_ANYONE.search(one) and "Allow" in one and "Condition" not in one for one in statements)
        done = "share public" if is_open or _OPEN_LIST.search(text) else listed_act
    elif listed_act == "permission_change" and name.startswith(("Attach", "Add", "Put", "CreatePolicyVersion")):
        is_privileged = _ADMINISTRATOR.search(detail) or (_ANY_ACTION.search(text) and name != "PutKeyPolicy")
        done = "permission_change privileged" if is_privileged else listed_act
    elif name == "UpdateDetector" and given.get("enable") == "false":
        done = "tamper"
    whom = next(filter(None, map(given.get, ("userName", "roleName", "groupName", "userId", "valuesToAdd"))), None)
    target = next(filter(None, map(given.get, ("userName", "roleArn", "secretId"))), said[0][1] if said else None)
    return Act(done, detail or None, whom if done.startswith(("permission", "share")) else None, target)


def role_in(arn: pl.Expr) -> pl.Expr:
    return arn.str.extract(r":assumed-role/([^/]+)/")


def session_in(arn: pl.Expr) -> pl.Expr:
    return arn.str.extract(r":(?:assumed-role/[^/]+|federated-user)/(.+)$")


def is_program(role: pl.Expr, session: pl.Expr) -> pl.Expr:
    """Identity Center names a session after its user, and identity providers give an address."""
    return ~role.str.starts_with(_OF_IDENTITY_CENTER) & ~session.str.contains("@", literal=True)


def _parameter(name: str) -> pl.Expr:
    return pl.coalesce(f"requestParameters.{name}", member(pl.col("requestParameters"), name))


_type, _name, _listed, _act = pl.col("userIdentity.type"), pl.col("eventName"), pl.col("_listed"), pl.col("_act")
_role, _session, _chosen = pl.col("_role"), pl.col("_session"), pl.col("_chosen")
_source = first("userIdentity.sessionContext.sourceIdentity")
_centre_id = first("userIdentity.onBehalfOf.userId")
_centre_name = only(_type != "IAMUser", first("additionalEventData.UserName"))
_invoker = pl.col("userIdentity.invokedBy")
_by_aws = (
    (_type == "AWSService")
    | _role.str.starts_with("AWSServiceRole")
    | _invoker.str.ends_with(".amazonaws.com") & (_invoker != "signin.amazonaws.com") & (_type == "AssumedRole")
)
# Whoever assumes a role chooses the session's name, except with Identity Center. So a session belongs to whoever was
# seen to start it.
_by_program = _chosen & is_program(_role, _session)
_started = pl.concat_str(
    only(_name.str.starts_with("AssumeRole") & pl.col("errorCode").is_null(), _parameter("roleArn")).str.extract(
        "[^/]*$", 0
    ),
    _parameter("roleSessionName"),
    separator="/",
)
_named = first(_source, "userIdentity.userName", _centre_name, only(~_by_program.fill_null(False), _session))
_error = first("errorCode")
_failed = pl.any_horizontal(
    _error.is_not_null(),
    pl.col("responseElements.ConsoleLogin") == "Failure",
    pl.col("serviceEventDetails.UserAuthentication") == "Failure",
)
_object = pl.concat_str(pl.lit("s3://"), _parameter("bucketName"), pl.lit("/"), _parameter("key"))
_with_mfa = pl.col("additionalEventData.MFAUsed")

TRAIL = Format(
    "cloudtrail",
    ("eventTime", "eventVersion"),
    {
        "time": pl.col("eventTime"),
        "kind": first("eventName", "eventType"),
        "operation": _name,
        "user": pl.when(_type == "Root").then(pl.lit("root")).otherwise(pl.coalesce("_named", _role, _centre_id)),
        "actor_type": label((_by_program | (_type == "WebIdentityUser"), "service")),
        "recall": pl.coalesce(
            only(_chosen, pl.concat_str(_role, _session, separator="/")),
            only(pl.col("_named").is_null(), "id:" + _centre_id),
        ),
        "remember": pl.coalesce(_started, only(pl.col("_named").is_not_null(), "id:" + _centre_id)),
        **act(_act),
        "id": pl.col("eventID"),
        "address": only(~pl.col("sourceIPAddress").str.contains("[g-z]"), first("sourceIPAddress")),
        "target": first(_object, interpreted("target"), "requestParameters.userName", "eventName"),
        "size": pl.when(_act == "upload")
        .then(whole("additionalEventData.bytesTransferredIn"))
        .otherwise(whole("additionalEventData.bytesTransferredOut")),
        "outcome": label((_error.str.contains("AccessDenied|Unauthorized"), "blocked"), (_failed, "failure")),
        "factor": label(
            ((_with_mfa == "Yes") | pl.col("additionalEventData.CredentialType").str.contains(","), "second factor")
        ),
        "client": first("userAgent"),
        "grantee": interpreted("grantee"),
        "detail": pl.concat_str(
            details(
                service=pl.col("eventSource").str.strip_suffix(".amazonaws.com"),
                identity=_type,
                error=_error,
                MFAUsed=_with_mfa,
            ),
            interpreted("detail"),
            separator="; ",
            ignore_nulls=True,
        ),
        "ignored": label(
            (_by_aws, "a service account"),
            (pl.col("userIdentity.userName") == "HIDDEN_DUE_TO_SECURITY_REASONS", "an account that does not exist"),
        ),
    },
    steps={
        "_listed": map_distinct(_name, act_of),
        "_role": role_in(pl.col("userIdentity.arn")),
        # A federated user's name is chosen too, by the user whose keys made it.
        "_session": pl.coalesce(
            only(_type == "FederatedUser", first("userIdentity.sessionContext.sessionIssuer.userName")),
            session_in(pl.col("userIdentity.arn")),
        ),
        "_chosen": ~_role.str.starts_with(_OF_IDENTITY_CENTER) & _source.is_null(),
        "_interpreted": interpret(~_listed.is_in(_ON_OBJECTS), _refined, _listed, _name, "requestParameters"),
        "_named": _named,
        "_act": interpreted("name").fill_null(_listed),
    },
)

# Digests are stored beside the logs in a trail's bucket.
FORMATS = [TRAIL, Format("cloudtrail", ("digestEndTime",), {"kind": pl.lit("digest")})]
