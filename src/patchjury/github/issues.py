"""An issue's text and attached pictures."""

import html
import re
from dataclasses import dataclass
from typing import Any

from patchjury.core.errors import InputError
from patchjury.github.client import GitHub, Link

_ATTACHMENT = re.compile(
    r"https://(github\.com/(user-attachments|[\w.-]+/[\w.-]+)/assets|(private-)?user-images\.githubusercontent\.com)/"
)


@dataclass(frozen=True, slots=True)
class IssuePage:
    text: str
    attachments: tuple[str, ...] = ()
    """Addresses of its pictures. For a private repository they are signed, and last five minutes."""


def is_attachment(url: str, server: str = "https://github.com") -> bool:
    """Whether GitHub itself stores the picture. Any other address could be anyone's."""
    own = tuple(f"{server}/{folder}/" for folder in ("user-attachments/assets", "storage/user"))
    return bool(_ATTACHMENT.match(url)) or url.startswith((*own, server.replace("://", "://media.") + "/user/"))


async def fetch_issue(github: GitHub, link: Link) -> IssuePage:
    page = await github.call("GET", link.issue_path, headers={"Accept": "application/vnd.github.full+json"})
    return read_page(page, link)


def read_page(page: Any, link: Link) -> IssuePage:
    if not isinstance(page, dict) or "title" not in page:
        raise InputError(f"{link.server} did not answer as GitHub does. Save the issue's text to a file.")
    body = page.get("body") or ""
    pictures = picture_addresses(page.get("body_html") or body)
    text = f"{page['title']}\n\n{body}".replace("\r\n", "\n").strip()
    return IssuePage(text, tuple(url for url in pictures if is_attachment(url, link.server)))


def picture_addresses(text: str) -> list[str]:
    """What Markdown or HTML shows as pictures."""
    pattern = r"""!\[[^\]\n]{0,500}\]\(\s*(?:<([^>\n]+)>|([^)\s]+))|<img\s[^>]{0,500}?(?<![-\w])src=["']([^"']+)"""
    return list(dict.fromkeys(html.unescape("".join(groups)) for groups in re.findall(pattern, text)))
