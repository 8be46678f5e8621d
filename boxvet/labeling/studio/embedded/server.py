"""The workspace's own Label Studio, which outlives the command that starts it."""

import json
import os
import secrets
import socket
import subprocess
import time
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from urllib.parse import urlsplit

import httpx
import psutil

from boxvet.console import note
from boxvet.errors import BoxvetError, StudioUnavailable
from boxvet.files import file_digest, write_file
from boxvet.labeling.studio.embedded.install import server_python
from boxvet.labeling.studio.embedded.launcher import EXITING
from boxvet.workspace import Workspace

_LAUNCHER = Path(__file__).with_name("launcher.py")
_EDITOR_SCRIPT = Path(__file__).with_name("editor.js")
_STOPPED_ON_PURPOSE = "Stopped by boxvet."
_START_SECONDS = 300
_LOCK_SECONDS = 900
# The server reads many unprefixed names, such as HOST, DEBUG and DJANGO_DB, so it inherits only these.
_INHERITED = ("PATH", "HOME", "LANG", "LC_ALL", "TMPDIR", "LD_LIBRARY_PATH")


@dataclass(frozen=True)
class Credentials:
    email: str
    password: str = field(repr=False)
    token: str = field(repr=False)


@dataclass(frozen=True)
class Login:
    """For a person, in the browser."""

    email: str
    password: str = field(repr=False)
    file: Path


@dataclass(frozen=True)
class _Launch:
    pid: int
    folder: str
    url: str
    port: int
    code: str = ""
    """A digest of what boxvet added to the server."""


def _code_digest() -> str:
    return file_digest(_LAUNCHER) + file_digest(_EDITOR_SCRIPT)


def is_up(url: str) -> bool:
    try:
        # No secret is sent, and nothing is read but the status.
        return httpx.get(f"{url}/health", trust_env=False, verify=False, timeout=5).is_success
    except httpx.TransportError:
        return False


class EmbeddedServer:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self.folder = workspace.root / "studio"
        self.served = self.folder / "served"
        """The only folder whose files the server hands out."""
        self.credentials_file = self.folder / "credentials.json"
        self._launch_file = self.folder / "server.json"
        self._log = self.folder / "server.log"

    def credentials(self) -> Credentials:
        return Credentials(**json.loads(self.credentials_file.read_text()))

    def login(self) -> Login:
        credentials = self.credentials()
        return Login(credentials.email, credentials.password, self.credentials_file)

    def is_running(self) -> bool:
        return self._process() is not None

    def running_url(self) -> str | None:
        launch = self._last_launch()
        return launch.url if launch and self.is_running() else None

    def why_it_died(self) -> str | None:
        """None if it is running, was stopped by boxvet, or has never run."""
        if self.is_running() or not self._log.exists():
            return None
        lines = self._log.read_text(errors="replace").strip().splitlines()
        if lines[-1:] == [_STOPPED_ON_PURPOSE]:
            return None
        # The log also has errors that the server lived through, so its last line alone proves nothing.
        if crashes := [line for line in lines if line.startswith("Fatal Python error")]:
            cause = f"It crashed: {crashes[-1]}"
        elif len(lines) > 1 and lines[-1] == EXITING:
            cause = f"It exited after this: {lines[-2][:300]}"
        else:
            cause = "It was killed, as when memory runs out or the machine is restarted"
        return f"Label Studio has stopped by itself. {cause}. Its log is in {self.folder}."

    def start(self) -> str:
        """The server's URL, once it answers."""
        with self._workspace.lock("studio"):
            launch = self._last_launch()
            if launch and (launch.folder != str(self.folder) or launch.code != _code_digest()):
                self._stop()  # The workspace was moved under it, or boxvet was upgraded.
            if not launch or not self.is_running():
                launch = self._launch(launch.port if launch else None)
            self._wait_until_ready(launch.url)
            return launch.url

    def stop(self) -> bool:
        """Whether it was running."""
        with self._workspace.lock("studio"):
            return self._stop()

    def _stop(self) -> bool:
        process = self._process()
        if process is None:
            return False
        with suppress(psutil.NoSuchProcess):
            process.terminate()
            deadline = time.monotonic() + 20
            # Its port is free, for the next start and the links that people have, only once its last thread has ended.
            while process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1:
                if time.monotonic() > deadline:
                    process.kill()
                time.sleep(0.05)
        # Stopping must work on a full disk too.
        with suppress(OSError), self._log.open("a") as log:
            print(f"\n{_STOPPED_ON_PURPOSE}", file=log)
        return True

    def _last_launch(self) -> _Launch | None:
        return _Launch(**json.loads(self._launch_file.read_text())) if self._launch_file.exists() else None

    def _process(self) -> psutil.Process | None:
        """Ours only: the id may have been reused, or belong to the workspace that this one was copied from."""
        launch = self._last_launch()
        with suppress(psutil.Error):
            if launch is not None:
                process = psutil.Process(launch.pid)
                place = Path(process.cwd())
                # While it starts, the server steps into its own package for a moment, to ask git for its version.
                is_here = place == self.folder or (launch.folder == str(self.folder) and "label_studio" in place.parts)
                if is_here and _LAUNCHER.name in " ".join(process.cmdline()):
                    return process
        return None

    def _launch(self, last_port: int | None) -> _Launch:
        python = server_python()
        if cause := self.why_it_died():
            note(cause)
            self._log.replace(self.folder / "server-earlier.log")
        self.served.mkdir(parents=True, exist_ok=True)
        self.folder.chmod(0o700)  # The server's database holds the token too.
        write_file(self.folder / ".gitignore", "*\n")
        if not self.credentials_file.exists():
            # The account is named afresh, as the server ignores a new password for one that it has.
            email = f"owner-{secrets.token_hex(2)}@boxvet.invalid"
            fresh = Credentials(email, secrets.token_urlsafe(15), secrets.token_hex(20))
            write_file(self.credentials_file, json.dumps(asdict(fresh), indent=2) + "\n", mode=0o600)

        host = self._workspace.config.studio.host
        port = self._choose_port(host, last_port)
        first_time = not (self.folder / "data").exists()
        note("Starting Label Studio" + (", which takes about half a minute the first time." if first_time else "."))
        options = ["--no-browser", "--internal-host", host, "--port", str(port), "--enable-legacy-api-token"]
        with self._log.open("wb") as log:
            process = subprocess.Popen(
                [python, "-I", _LAUNCHER, "start", *options],
                cwd=self.folder,
                env=self._environment(),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        url = f"http://{'127.0.0.1' if host == '0.0.0.0' else host}:{port}"
        launch = _Launch(process.pid, str(self.folder), url, port, _code_digest())
        write_file(self._launch_file, json.dumps(asdict(launch)))
        # Its command line is empty for an instant.
        while process.poll() is None and not self.is_running():
            time.sleep(0.01)
        process.returncode = 0  # It is meant to outlive us; this keeps Python from warning of that.
        return launch

    def _choose_port(self, host: str, last_port: int | None) -> int:
        fixed = self._workspace.config.studio.port
        for port in [fixed] if fixed else [last_port or 0, 0]:
            try:
                with socket.create_server((host, port)) as probe:
                    return int(probe.getsockname()[1])
            except OSError as error:
                cause = error
        raise BoxvetError(
            f"Label Studio cannot listen on {host}:{fixed or 0} ({cause.strerror}). "
            "Change `host` or `port` under [studio] in boxvet.toml."
        )

    def _environment(self) -> dict[str, str]:
        credentials = self.credentials()
        settings = {
            "BASE_DATA_DIR": str(self.folder / "data"),
            "USERNAME": credentials.email,
            "PASSWORD": credentials.password,
            "USER_TOKEN": credentials.token,
            "DISABLE_SIGNUP_WITHOUT_LINK": "true",
            "LOCAL_FILES_SERVING_ENABLED": "true",
            "LOCAL_FILES_DOCUMENT_ROOT": str(self.served),
            "COLLECT_ANALYTICS": "false",
            "LATEST_VERSION_CHECK": "false",
            "FEATURE_FLAGS_OFFLINE": "true",
            "SENTRY_DSN": "",
            "FRONTEND_SENTRY_DSN": "",
            "DEBUG": "false",
            # By default, a closed tab keeps its task from everyone else for a day.
            "TASK_LOCK_TTL": str(_LOCK_SECONDS),
        }
        if public_url := self._workspace.config.studio.public_url:
            address = urlsplit(public_url)
            # A browser's Origin header has no path.
            settings["CSRF_TRUSTED_ORIGINS"] = f"{address.scheme}://{address.netloc}"
            if address.path.strip("/"):
                # Label Studio takes the sub-path of its pages, scripts and redirects from this.
                settings["HOST"] = public_url.rstrip("/")
        inherited = {name: os.environ[name] for name in _INHERITED if name in os.environ}
        return inherited | {f"LABEL_STUDIO_{name}": value for name, value in settings.items()}

    def _wait_until_ready(self, url: str) -> None:
        deadline = time.monotonic() + _START_SECONDS
        while time.monotonic() < deadline:
            if not self.is_running():
                raise StudioUnavailable(f"Label Studio did not start. {self.why_it_died()}")
            if is_up(url):
                return
            time.sleep(0.2)
        raise StudioUnavailable(
            f"Label Studio does not answer at {url}. Run `boxvet studio down` and try again. Its log is {self._log}"
        )
