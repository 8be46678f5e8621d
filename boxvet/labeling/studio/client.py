"""Calls to a Label Studio server.

label-studio-sdk exchanges and renews personal access tokens. The calls themselves are plain JSON, because the SDK
resends imports that time out, which doubles tasks, and because the ledger keeps answers exactly as they came.
"""

import json
import time
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Any
from urllib.parse import urlsplit

import httpx

from boxvet.console import progress
from boxvet.errors import BoxvetError, StudioUnavailable
from boxvet.labeling.studio.embedded.server import EmbeddedServer

type Json = dict[str, Any]

EMBEDDED = "embedded"
PATIENCE_SECONDS = 300.0
_READ_ATTEMPTS = 3
_THROTTLED_ATTEMPTS, _LONGEST_PAUSE = 6, 60
_LISTING_PAGE = 5000
_LISTED_FIELDS = "id,created_at,updated_at,total_annotations,cancelled_annotations"
# The names apply to tasks and to their annotations alike. Leaving the rest out makes the server three times faster.
_FETCHED_FIELDS = (
    "id,data,created_at,updated_at,annotations,result,completed_by,updated_by,was_cancelled,ground_truth,"
    "lead_time,draft_created_at,parent_prediction,parent_annotation,import_id,last_action,bulk_created"
)
_FETCH_PAGE = 200
_FIRST_IMPORT_PAUSE, _LONGEST_IMPORT_PAUSE = 0.1, 3.0


class NotFound(BoxvetError):
    """The server has no such thing."""


class Rejected(BoxvetError):
    """The server objects to what the call says."""


class ImportFailed(Rejected):
    """An import that the server ran in the background has ended in an error. Some of its tasks may have landed."""


class Studio:
    def __init__(
        self, url: str, token: str, embedded: EmbeddedServer | None = None, public_url: str | None = None
    ) -> None:
        self.url = url
        self.public_url = (public_url or url).rstrip("/")
        """The address that people type."""
        self.embedded = embedded
        self.name = EMBEDDED if embedded else url
        self.clock = datetime.now(UTC)
        """The server's time at its last response."""
        self._token = token
        self._sdk: Any = None
        local = embedded is not None or urlsplit(url).hostname in ("localhost", "127.0.0.1", "::1")
        # A proxy from the environment must not see the token of a server on this machine.
        self._http = httpx.Client(
            base_url=url, timeout=httpx.Timeout(PATIENCE_SECONDS, connect=10), trust_env=not local
        )

    def __enter__(self) -> Studio:
        return self

    def __exit__(self, *_: object) -> None:
        self._http.close()

    def request(self, method: str, path: str, **options: Any) -> httpx.Response:
        """Only reads are tried again: a write that seemed to fail may still land."""
        for attempt in range(1, _READ_ATTEMPTS if method == "GET" else 1):
            try:
                return self._send(method, path, **options)
            except StudioUnavailable:
                time.sleep(attempt / 2)
        return self._send(method, path, **options)

    def call(self, method: str, path: str, **options: Any) -> Any:
        response = self.request(method, path, **options)
        try:
            return response.json() if response.content else None
        except ValueError as error:
            raise BoxvetError(f"{self.url} does not answer like Label Studio. Check LABEL_STUDIO_URL.") from error

    def as_stranger(self, path: str) -> httpx.Response:
        """What someone who is not logged in gets."""
        self._http.cookies.clear()
        return self._http.get(path, timeout=20)

    def _send(self, method: str, path: str, **options: Any) -> httpx.Response:
        try:
            response = self._authorized(method, path, **options)
            # A throttled call was not carried out, so a write can be sent again too.
            for attempt in range(1, _THROTTLED_ATTEMPTS):
                if response.status_code != 429:
                    break
                asked = response.headers.get("retry-after", "")
                time.sleep(min(int(asked) if asked.isdecimal() else attempt, _LONGEST_PAUSE))
                response = self._authorized(method, path, **options)
        except httpx.TransportError as error:
            if self.embedded and (cause := self.embedded.why_it_died()):
                raise StudioUnavailable(f"{cause} Nothing is lost: run this again, which starts it.") from None
            raise StudioUnavailable(
                f"Label Studio at {self.url} does not answer ({self._without_token(str(error))}). "
                "Nothing is lost: run this again once it is up."
            ) from None
        if "date" in response.headers:
            self.clock = parsedate_to_datetime(response.headers["date"])
        if not response.is_success:
            raise self._error(response.status_code, f"{method} {path}", response.text)
        return response

    def _authorized(self, method: str, path: str, **options: Any) -> httpx.Response:
        response = self._http.request(method, path, headers=self._authorization(), **options)
        if response.status_code == 401:
            response = self._http.request(method, path, headers=self._authorization(refresh=True), **options)
        # The spent stream refers back to its response, which would keep uploaded pictures until a garbage collection.
        response.stream = httpx.ByteStream(b"")
        return response

    def _authorization(self, refresh: bool = False) -> dict[str, str]:
        if "." not in self._token:
            # A legacy token needs no exchange, and importing the SDK is a third of a pull's time.
            return {"Authorization": f"Token {self._token}"}
        from label_studio_sdk import LabelStudio
        from label_studio_sdk.core.api_error import ApiError

        try:
            self._sdk = self._sdk or LabelStudio(base_url=self.url, api_key=self._token, httpx_client=self._http)
            return dict(self._sdk.get_auth_headers(refresh=refresh))
        except ApiError as error:
            raise self._error(error.status_code or 401, "the token's exchange", str(error.body)) from None
        except ValueError:
            raise self._error(502, "the token's exchange", "") from None

    def _error(self, status: int, call: str, body: str) -> BoxvetError:
        if status in (401, 403):
            return BoxvetError(
                f"Label Studio at {self.url} refused the token ({status}). Set LABEL_STUDIO_API_KEY to a current "
                "personal access token from its Account & Settings page; legacy tokens may be switched off there."
            )
        message = f"Label Studio at {self.url} answered {call} with {status}"
        if status >= 500 or status in (408, 429):
            return StudioUnavailable(f"{message}. Nothing is lost: run this again.")
        if status < 400:
            return BoxvetError(f"{message}, a redirect. Set LABEL_STUDIO_URL to the address that it leads to.")
        if status == 404:
            return NotFound(f"{message}. Check LABEL_STUDIO_URL, or run this again if a project was just deleted.")
        return Rejected(f"{message}: {self._without_token(body)[:500]}")

    def _without_token(self, text: str) -> str:
        return text.replace(self._token, "[token]")

    def send_import(self, project: int, on_queued: Callable[[int], None] | None = None, **options: Any) -> Json:
        """Import tasks or files, and return the server's account of it: counts, `task_ids` and `file_upload_ids`.

        Editions other than Community only queue an import. `on_queued` then gets its id, before the wait for it.
        """
        answer: Json = self.call("POST", f"/api/projects/{project}/import", **options)
        if "import" not in answer:
            return answer
        if on_queued:
            on_queued(answer["import"])
        return self.await_import(project, answer["import"])

    def await_import(self, project: int, import_id: int) -> Json:
        """The account of a queued import, once it is complete. If we give up waiting, it may still land."""
        deadline = time.monotonic() + PATIENCE_SECONDS
        pause = _FIRST_IMPORT_PAUSE
        while time.monotonic() < deadline:
            account: Json = self.call("GET", f"/api/projects/{project}/imports/{import_id}/")
            if account["status"] == "completed":
                return account
            if account["status"] == "failed":
                cause = self._without_token(account["error"] or "it gives no reason")[:500]
                raise ImportFailed(
                    f"Label Studio at {self.url} failed to import into project {project} ({cause}). "
                    "Nothing is lost: run this again once that is mended."
                )
            time.sleep(pause)
            pause = min(2 * pause, _LONGEST_IMPORT_PAUSE)
        raise StudioUnavailable(
            f"Label Studio at {self.url} has not finished import {import_id} of project {project}. "
            "Check that its background workers are running, then run this again."
        )

    def _task_page(self, project: int, filters: list[Json], **parameters: Any) -> Json:
        query = {"filters": {"conjunction": "and", "items": filters}, "ordering": ["tasks:id"]}
        if "ids" in parameters:
            query["selectedItems"] = {"all": False, "included": parameters.pop("ids")}
        compact = json.dumps(query, separators=(",", ":"))
        page: Json = self.call("GET", "/api/tasks/", params={"project": project, "query": compact, **parameters})
        return page

    def task_totals(self, project: int) -> tuple[int, int]:
        """How many tasks and how many submitted answers the project has."""
        page = self._task_page(project, [], include="id", page_size=1)
        return page["total"], page["total_annotations"]

    def list_tasks(self, project: int, changed_after: datetime | None = None) -> list[Json]:
        """Each task's id, times of creation and change, and counts of answers and skips."""
        if changed_after is None:
            return self._list(project, [])
        moment = changed_after.astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        return self._list(project, [_filter("updated_at", "greater", "Datetime", moment)])

    def list_tasks_with_drafts(self, project: int) -> list[Json]:
        """A draft changes no task's time, and a fetched task shows only our own."""
        return self._list(project, [_filter("draft_exists", "equal", "Boolean", True)])

    def list_locked_tasks(self, project: int) -> list[Json]:
        """The tasks that the queue has handed to someone who has neither submitted nor skipped them."""
        return self._list(project, [_filter("locks", "empty", "List", False)])

    def list_tasks_without_prediction(self, project: int) -> list[Json]:
        return self._list(project, [_filter("total_predictions", "equal", "Number", 0)])

    def _list(self, project: int, filters: list[Json]) -> list[Json]:
        def page_after(task_id: int) -> Json:
            # Paged by id, since numbered pages shift while people work.
            later = [*filters, _filter("id", "greater", "Number", task_id)]
            return self._task_page(project, later, include=_LISTED_FIELDS, page_size=_LISTING_PAGE)

        page = page_after(0)
        tasks: list[Json] = page["tasks"]
        with progress("Listing tasks", page["total"] - len(tasks)) as advance:
            while 0 < len(page["tasks"]) < page["total"]:
                page = page_after(tasks[-1]["id"])
                tasks += page["tasks"]
                advance(len(page["tasks"]))
        return tasks

    def fetch_tasks(self, project: int, ids: Sequence[int], predictions: bool = False) -> Iterator[list[Json]]:
        """Tasks with their annotations, a page at a time. Unlike an export, this leaves no copy on the server."""
        include = f"{_FETCHED_FIELDS},predictions,score,project" if predictions else _FETCHED_FIELDS
        options = {"fields": "all", "include": include, "resolve_uri": False, "page_size": _FETCH_PAGE}
        ids, start = sorted(ids), 0
        while wanted := ids[start : start + _FETCH_PAGE]:
            page = self._task_page(project, [], ids=wanted, **options)
            yield page["tasks"]
            # A server may cap the page's size.
            capped = 0 < len(page["tasks"]) < page["total"]
            start += wanted.index(page["tasks"][-1]["id"]) + 1 if capped else len(wanted)

    def delete_unanswered(
        self, project: int, ids: Sequence[int], skipped: bool = False, abandoned: bool = False
    ) -> set[int]:
        """Delete those of the tasks that have no answer, no draft and no lock at that very moment. Returns their ids.

        Only if they are known to be `skipped` does it go by the server's count of answers, which can be too low.
        The locks of tasks that are known to be `abandoned` do not count.
        """
        # The server takes an empty selection for all tasks.
        assert ids
        unanswered = [_filter("draft_exists", "equal", "Boolean", False)]
        if skipped:
            unanswered.append(_filter("total_annotations", "equal", "Number", 0))
        else:
            unanswered.append(_filter("annotators", "empty", "List", True))
        if not abandoned:
            unanswered.append(_filter("locks", "empty", "List", True))
        selection = {
            "filters": {"conjunction": "and", "items": unanswered},
            "selectedItems": {"all": False, "included": list(ids)},
        }
        done = self.call("POST", "/api/dm/actions/", params={"id": "delete_tasks", "project": project}, json=selection)
        if done["processed_items"] == len(ids):
            return set(ids)
        return set(ids) - {task["id"] for page in self.fetch_tasks(project, ids) for task in page}

    def version(self) -> str:
        """The release of Label Studio, which needs no token."""
        return str(self.as_stranger("/api/version").raise_for_status().json()["release"])

    def own_email(self) -> str:
        return str(self.call("GET", "/api/current-user/whoami")["email"])

    def invitation_token(self, reset: bool = False) -> str:
        """With which anyone can sign up. `reset` makes the earlier one useless."""
        invitation = self.call("POST", "/api/invite/reset-token") if reset else self.call("GET", "/api/invite")
        return str(invitation["token"])

    def user_names(self) -> dict[int, str]:
        return {user["id"]: user["email"] for user in self.call("GET", "/api/users/")}


def _filter(column: str, operator: str, kind: str, value: object) -> Json:
    return {"filter": f"filter:tasks:{column}", "operator": operator, "type": kind, "value": value}
