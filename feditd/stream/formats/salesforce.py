"""Salesforce Event Monitoring: event log files, and the objects of Real-Time Event Monitoring."""

import polars as pl

from feditd.stream.formats.base import Format, act, first, label, look_up, only, renamed, whole
from feditd.stream.formats.values import coordinates, country, details

# By the type of event, or by that and what it says was done.
_ACTS = {
    "logon remote": "Login",
    "logoff": "Logout",
    "privilege_use": "LoginAs",
    "download export": """ReportExport, WaveDownload, BulkApiResult, BulkApi query, BulkApi queryAll, BulkApi2 query,
        BulkApi2 queryAll, Report ReportExported, Report ReportExportedAsynchronously,
        Report ReportExportedUsingExcelConnector""",
    "download": """DocumentAttachmentDownloads, ContentTransfer VersionDownloadAction,
        ContentTransfer VersionDownloadApi, ContentTransfer UI_DOWNLOAD, ContentTransfer API_DOWNLOAD, File UI_DOWNLOAD,
        File API_DOWNLOAD""",
    "upload": "ContentTransfer saveVersion, File UPLOAD",
    "file_read": """Report, URI, LightningURI, LightningPageView, ListView, Dashboard, API, RestApi, File PREVIEW,
        ContentTransfer VersionRenditionDownload""",
    "share": "ContentDocumentLink INSERT",
    "share anonymous": "ContentDistribution INSERT",
    "search": "Search",
    "permission_change": "PermissionUpdate, PermissionSet, GroupMembership",
}
_SHORT_ID = 15  # characters; the three after them only make an id independent of letter case

_type, _act, _status = pl.col("EVENT_TYPE"), pl.col("_act"), first("LOGIN_STATUS")
_done = first("TRANSACTION_TYPE", "OPERATION_TYPE", "SHARING_OPERATION", "ACTION")
_as_other = _type == "LoginAs"
_name = pl.when(_as_other).then(first("DELEGATED_USER_NAME")).otherwise(first("USER_NAME"))
_id = (
    pl.when(_as_other)
    .then(first("DELEGATED_USER_ID"))
    .otherwise(first("USER_ID", "USER_ID_DERIVED"))
    .str.head(_SHORT_ID)
)
_address = first("SOURCE_IP", "CLIENT_IP")
_target = first("FILE_NAME", "REPORT_ID", "DOCUMENT_ID", "ENTITY_NAME", "ENTITY_TYPE", "URI")

_LOG_FILE = Format(
    "salesforce",
    ("EVENT_TYPE",),
    {
        "time": first("TIMESTAMP_DERIVED", "TIMESTAMP"),
        "utc": pl.lit(True),
        "kind": _type,
        "operation": _type,
        # Only a sign-in gives the name that goes with an id.
        "user": pl.coalesce(_name, _id),
        "remember": only(_name.is_not_null(), "id:" + _id),
        "recall": only(_name.is_null(), "id:" + _id),
        **act(_act),
        "id": pl.concat_str(first("REQUEST_ID"), _target.fill_null("").str.head(200), separator="/"),
        "address": only(~_address.str.contains("Salesforce"), _address),
        "target": _target,
        "size": whole("SIZE_BYTES"),
        "outcome": label(
            (pl.col("POLICY_OUTCOME") == "Block", "blocked"), (~_status.is_in(["LOGIN_NO_ERROR", "Success"]), "failure")
        ),
        "country": country("COUNTRY_CODE"),
        "coordinates": coordinates("LATITUDE", "LONGITUDE"),
        "client": first("BROWSER_TYPE", "USER_AGENT"),
        "detail": details(rows=first("ROW_COUNT", "ROWS_PROCESSED"), status=_status),
        "ignored": label(
            (
                _status.str.contains("(?i)CHALLENGE_(?:ISSUED|PENDING)|TWOFACTOR_REQ|factor required"),
                "a prompt during a sign-in",
            ),
            (pl.col("USER_TYPE").is_in(["AutomatedProcess", "Guest"]), "a service account"),
        ),
    },
    one_of=("ORGANIZATION_ID", "TIMESTAMP_DERIVED", "USER_ID_DERIVED"),
    steps={"_act": pl.coalesce(look_up(_type + " " + _done, _ACTS), look_up(_type, _ACTS))},
)

_operation = pl.col("Operation")
_REAL_TIME: dict[str, str | pl.Expr] = {
    # An export of one object does not name it.
    "EVENT_TYPE": pl.coalesce(
        pl.col("attributes.type").str.replace("Event(?:Stream|Store)?$", ""),
        label(
            (pl.col("DelegatedUsername").is_not_null(), "LoginAs"),
            (_operation.str.starts_with("Report"), "Report"),
            (pl.col("FileAction").is_not_null(), "File"),
            (pl.col("LoginType").is_not_null(), "Login"),
            (_operation.str.starts_with("Query"), "API"),
        ),
        pl.lit("event"),
    ),
    "TIMESTAMP": "EventDate",
    "REQUEST_ID": "EventIdentifier",
    "USER_NAME": "Username",
    "USER_ID": "UserId",
    "DELEGATED_USER_NAME": "DelegatedUsername",
    "SOURCE_IP": "SourceIp",
    "ACTION": first("FileAction", "Operation"),
    "LOGIN_STATUS": only(pl.col("ReportId").is_null(), pl.col("Status")),
    "POLICY_OUTCOME": "PolicyOutcome",
    "FILE_NAME": "FileName",
    "REPORT_ID": "ReportId",
    "ENTITY_NAME": "QueriedEntities",
    "SIZE_BYTES": "ContentSize",
    "ROWS_PROCESSED": "RowsProcessed",
    "COUNTRY_CODE": first("CountryIso", "Country"),
    "LATITUDE": "LoginLatitude",
    "LONGITUDE": "LoginLongitude",
    "USER_AGENT": first("UserAgent", "Browser"),
}

FORMATS = [_LOG_FILE, renamed(_LOG_FILE, ("EventIdentifier", "EventDate"), _REAL_TIME)]
