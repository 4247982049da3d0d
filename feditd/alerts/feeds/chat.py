"""A notice as a message for Slack or Teams. Its text goes only into elements that neither reads as markup."""

from feditd.alerts.feeds.notices import Dispatch, Notice
from feditd.alerts.feeds.ocsf import Json

# Slack refuses a longer header or section. All of them together stay under the 28 KB that Teams takes.
_MOST_HEADER_CHARS, _MOST_LINE_CHARS, _MOST_REASONS = 150, 400, 8
_OPEN = "Open the incident"


def slack_message(dispatch: Dispatch) -> Json:
    notice = dispatch.notice

    def plain(text: str, most: int = 3000) -> Json:
        escaped = text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
        return {"type": "plain_text", "text": escaped[:most], "emoji": False}

    blocks: list[Json] = [{"type": "header", "text": plain(_headline(dispatch), _MOST_HEADER_CHARS)}]
    blocks += [{"type": "section", "text": plain(line)} for line in _lines(notice)]
    if dispatch.url:
        blocks.append({"type": "section", "text": {"type": "mrkdwn", "text": f"<{dispatch.url}|{_OPEN}>"}})
    # `text` is what a notification shows, and Slack does read markup there.
    return {"text": f"feditd: {notice.severity} finding {notice.status}", "blocks": blocks, "unfurl_links": False}


def teams_message(dispatch: Dispatch) -> Json:
    def plain(text: str, **style: str) -> Json:
        # Unlike a TextBlock, a TextRun has no Markdown.
        return {"type": "RichTextBlock", "inlines": [{"type": "TextRun", "text": text, **style}]}

    card = {
        "type": "AdaptiveCard",
        "version": "1.2",
        "body": [
            plain(_headline(dispatch), weight="Bolder", size="Medium"),
            *map(plain, _lines(dispatch.notice)),
        ],
        "actions": [{"type": "Action.OpenUrl", "title": _OPEN, "url": dispatch.url}] if dispatch.url else [],
    }
    return {
        "type": "message",
        "attachments": [{"contentType": "application/vnd.microsoft.card.adaptive", "content": card}],
    }


def _headline(dispatch: Dispatch) -> str:
    notice = dispatch.notice
    state = notice.severity if notice.status == "raised" else notice.status
    updated = ", updated" if notice.status == "raised" and not dispatch.is_first else ""
    return f"{state.capitalize()}{updated}: {notice.title}"[:_MOST_HEADER_CHARS]


def _lines(notice: Notice) -> list[str]:
    facts = notice.subject, notice.day, notice.rule and f"rule {notice.rule}", notice.model and f"model {notice.model}"
    lines = [" · ".join(str(fact) for fact in facts if fact), *notice.reasons[:_MOST_REASONS]]
    return [line[:_MOST_LINE_CHARS] for line in lines if line]
