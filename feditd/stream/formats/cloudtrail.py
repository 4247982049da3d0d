"""AWS CloudTrail."""

import polars as pl

from feditd.stream.formats.base import Format, first, label, look_up, whole

ACTIONS = {
    "logon": "ConsoleLogin, UserAuthentication, Federate",
    "privilege_use": """AssumeRole, AssumeRoleWithSAML, AssumeRoot, SwitchRole, GetFederationToken, GetSecretValue,
        GetPasswordData, StartSession, SendCommand""",
    "account_change": """CreateUser, DeleteUser, UpdateUser, ChangePassword, CreateLoginProfile, UpdateLoginProfile,
        DeleteLoginProfile, CreateAccessKey, UpdateAccessKey, DeleteAccessKey, EnableMFADevice, DeactivateMFADevice,
        CreateVirtualMFADevice, DeleteVirtualMFADevice, UploadSSHPublicKey, UpdateSSHPublicKey, DeleteSSHPublicKey,
        CreateKeyPair, ImportKeyPair, UpdateAccountPasswordPolicy""",
    "permission_change": """AddUserToGroup, RemoveUserFromGroup, CreateGroup, UpdateGroup, DeleteGroup, CreateRole,
        DeleteRole, AttachUserPolicy, DetachUserPolicy, AttachRolePolicy, DetachRolePolicy, AttachGroupPolicy,
        DetachGroupPolicy, PutUserPolicy, PutRolePolicy, PutGroupPolicy, DeleteUserPolicy, DeleteRolePolicy,
        CreatePolicy, CreatePolicyVersion, SetDefaultPolicyVersion, UpdateAssumeRolePolicy, PutBucketPolicy,
        DeleteBucketPolicy, PutBucketAcl, PutObjectAcl, PutBucketPublicAccessBlock, DeleteBucketPublicAccessBlock,
        AuthorizeSecurityGroupIngress, PutKeyPolicy""",
    "tamper": """StopLogging, DeleteTrail, UpdateTrail, PutEventSelectors, DeleteEventDataStore, DeleteFlowLogs,
        DeleteLogGroup, DeleteLogStream, DeleteDetector, StopConfigurationRecorder, DeleteConfigurationRecorder,
        DeleteDeliveryChannel, DisableSecurityHub, DeleteAlarms""",
    "share": "ModifySnapshotAttribute, ModifyImageAttribute, ModifyDBSnapshotAttribute",
    "download": "GetObject",
    "upload": "PutObject, CompleteMultipartUpload",
    "file_copy": "CopyObject",
    "file_delete": "DeleteObject, DeleteObjects, DeleteBucket",
}

_type, _action = pl.col("userIdentity.type"), pl.col("_action")
# A person who assumes a role is named by its session; single sign-on puts their account there.
_session = pl.col("userIdentity.arn").str.extract(r":(?:assumed-role/[^/]+|federated-user)/(.+)$")
_by_service = (
    (_type == "AWSService")
    | pl.col("userIdentity.invokedBy").str.contains(r"\.amazonaws\.com$")
    & (pl.col("userIdentity.invokedBy") != "signin.amazonaws.com")
    & (_type == "AssumedRole")
    | (_type == "AssumedRole") & pl.col("userIdentity.sessionContext.sessionIssuer.arn").str.contains("service-role/")
    | _session.str.contains(r"^(?:i-[0-9a-f]+|[0-9a-f]{32}|[0-9]+|(?:botocore-session|aws-sdk-[a-z]+|aws-go-sdk)-.*)$")
)
_object = pl.concat_str(pl.lit("s3://"), "requestParameters.bucketName", pl.lit("/"), "requestParameters.key")
_failed = pl.any_horizontal(
    pl.col("errorCode").is_not_null(),
    pl.col("responseElements.ConsoleLogin") == "Failure",
    pl.col("serviceEventDetails.UserAuthentication") == "Failure",
)

FORMATS = [
    Format(
        "cloudtrail",
        ("eventTime", "eventVersion"),
        {
            "time": pl.col("eventTime"),
            "kind": first("eventName", "eventType"),
            "user": pl.when(_type == "Root")
            .then(pl.lit("root"))
            .otherwise(first("userIdentity.userName", _session, "userIdentity.onBehalfOf.userId")),
            "action": _action,
            "id": pl.col("eventID"),
            "address": first("sourceIPAddress"),
            "target": first(_object, "requestParameters.userName", "requestParameters.roleArn", "eventName"),
            "size": pl.when(_action == "upload")
            .then(whole("additionalEventData.bytesTransferredIn"))
            .otherwise(whole("additionalEventData.bytesTransferredOut")),
            "outcome": label((_failed, "failure")),
            "category": label((_action == "share", "external")),
            "ignored": label(
                (_by_service, "a service account"),
                (pl.col("userIdentity.userName") == "HIDDEN_DUE_TO_SECURITY_REASONS", "an account that does not exist"),
            ),
        },
        steps={"_action": look_up("eventName", ACTIONS)},
    ),
    # These files are stored beside the logs in a trail's bucket.
    Format("cloudtrail", ("digestEndTime",), {"kind": pl.lit("digest")}),
]
