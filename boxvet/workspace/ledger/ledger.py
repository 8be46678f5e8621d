"""An open ledger, which can only be read, and a transaction on it, which can also write."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from boxvet.workspace.ledger.connection import connect_to_ledger, copy_in_memory
from boxvet.workspace.ledger.tables.events import Events, EventsWriter
from boxvet.workspace.ledger.tables.findings import Findings, FindingsWriter
from boxvet.workspace.ledger.tables.images import Images, ImagesWriter
from boxvet.workspace.ledger.tables.members import Members, MembersWriter
from boxvet.workspace.ledger.tables.pools import Pools, PoolsWriter
from boxvet.workspace.ledger.tables.projects import Projects, ProjectsWriter
from boxvet.workspace.ledger.tables.prompts import Prompts, PromptsWriter
from boxvet.workspace.ledger.tables.proposals import Proposals, ProposalsWriter
from boxvet.workspace.ledger.tables.proposers import Proposers, ProposersWriter
from boxvet.workspace.ledger.tables.real import RealData, RealDataWriter
from boxvet.workspace.ledger.tables.requests import Requests, RequestsWriter
from boxvet.workspace.ledger.tables.runs import Runs, RunsWriter
from boxvet.workspace.ledger.tables.samples import Samples, SamplesWriter
from boxvet.workspace.ledger.tables.tasks import Tasks, TasksWriter
from boxvet.workspace.ledger.tables.teachers import Teachers, TeachersWriter
from boxvet.workspace.ledger.tables.trials import Trials, TrialsWriter


class Ledger:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self.connection = connection
        """For this package only."""
        self.images = Images(connection)
        self.real = RealData(connection)
        self.findings = Findings(connection)
        self.pools = Pools(connection)
        self.members = Members(connection)
        self.prompts = Prompts(connection)
        self.teachers = Teachers(connection)
        self.proposers = Proposers(connection)
        self.trials = Trials(connection)
        self.proposals = Proposals(connection)
        self.requests = Requests(connection)
        self.events = Events(connection)
        self.samples = Samples(connection)
        self.projects = Projects(connection)
        self.tasks = Tasks(connection)
        self.runs = Runs(connection)

    @classmethod
    def in_memory(cls) -> Ledger:
        """An empty one, for work that needs an image store but no workspace."""
        return cls(connect_to_ledger(Path(":memory:")))

    @contextmanager
    def transaction(self) -> Iterator[Transaction]:
        """Takes the write lock at once, so that what is read inside still holds when it is written."""
        self.connection.execute("BEGIN IMMEDIATE")
        with self.connection:
            yield Transaction(self.connection)

    @contextmanager
    def at_one_moment(self) -> Iterator[None]:
        """Within the block, reads do not see what other commands write."""
        self.connection.execute("BEGIN")
        try:
            # SQLite fixes the moment at the first read.
            self.real.description()
            yield
        finally:
            self.connection.rollback()

    def copy_in_memory(self) -> Ledger:
        return Ledger(copy_in_memory(self.connection))

    def close(self) -> None:
        self.connection.close()


class Transaction:
    """Every method that writes is reached through one of these, so none can be called outside a transaction."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self.images = ImagesWriter(connection)
        self.real = RealDataWriter(connection)
        self.findings = FindingsWriter(connection)
        self.pools = PoolsWriter(connection)
        self.members = MembersWriter(connection)
        self.prompts = PromptsWriter(connection)
        self.teachers = TeachersWriter(connection)
        self.proposers = ProposersWriter(connection)
        self.trials = TrialsWriter(connection)
        self.proposals = ProposalsWriter(connection)
        self.requests = RequestsWriter(connection)
        self.events = EventsWriter(connection)
        self.samples = SamplesWriter(connection)
        self.projects = ProjectsWriter(connection)
        self.tasks = TasksWriter(connection)
        self.runs = RunsWriter(connection)
