"""Two people follow the links that boxvet prints, in Chromium, and share one queue."""

import re
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

from browser import Editor, chromium
from helpers import BOXVET, cli, project_id, server_tasks, states
from known_pools import OBJECT, known_pool

import boxvet
from boxvet.labeling.studio.annotator import sign_up
from boxvet.labeling.studio.connection import connect

DONE = "All tasks in the queue have been completed"


def always_right(index, random):
    return [[*OBJECT, random.uniform(0.75, 0.99)]], [OBJECT]


def printed_link(workspace, *command):
    return re.search(r"http://\S+", cli("-w", workspace.root, *command).stdout).group()


def two_people(browser, workspace, link, login, stock=False):
    """The owner follows the pool's link, and a colleague the invitation."""
    owner, colleague = Editor(browser, link, stock=stock), Editor(browser, link, stock=stock)
    owner.log_in(link, login)
    colleague.sign_up(printed_link(workspace, "studio", "invite"), "simulated-colleague")
    return owner, colleague


def queue_order(workspace):
    with connect(workspace) as studio:
        tasks = sorted(server_tasks(studio, workspace), key=lambda task: task["predictions"][0]["score"])
    return [task["data"]["source"] for task in tasks]


def reverse_queue(workspace):
    """So that the order of the table of tasks cannot pass for that of the queue."""
    with connect(workspace) as studio:
        for task in server_tasks(studio, workspace):
            studio.call("PATCH", f"/api/predictions/{task['predictions'][0]['id']}/", json={"score": 1 / task["id"]})


def test_on_an_existing_server_the_links_lead_to_the_proper_queue(workspace, team_server, studio, tmp_path):
    known_pool(workspace, tmp_path, 3)
    link = printed_link(workspace, "prelabel", "--pool", "gen")
    reverse_queue(workspace)
    with chromium() as browser:
        people = two_people(browser, workspace, link, team_server.login, stock=True)
        assert [person.source for person in people] == queue_order(workspace)[:2]
        # A stock server leaves the queue for any request that has filters, an order or a selection, even empty ones.
        for person in people:
            assert not person.request.post_data_json.keys() & {"filters", "ordering", "selectedItems"}


def test_no_two_people_get_one_task_however_they_ask(workspace, studio, tmp_path):
    known_pool(workspace, tmp_path, 6)
    boxvet.prelabel(workspace, pool="gen")
    reverse_queue(workspace)
    action = {"id": "next_task", "project": project_id(workspace)}
    as_displayed = {"filters": {"conjunction": "and", "items": []}}

    def ask(person):
        return person.call("POST", "/api/dm/actions/", params=action, json=as_displayed)["data"]["source"]

    with ExitStack() as stack, ThreadPoolExecutor(3) as threads:
        people = [studio, *(stack.enter_context(sign_up(studio)) for _ in range(2))]
        assert sorted(threads.map(ask, people)) == sorted(queue_order(workspace)[:3])


def test_two_people_from_the_link_to_the_end_of_a_certified_audit(workspace, embed, tmp_path):
    embed(workspace)
    (workspace.root / "boxvet.toml").write_text("[review]\npoll_seconds = 0.5\n")
    known_pool(workspace, tmp_path, 40, always_right)
    link = printed_link(workspace, "prelabel", "--pool", "gen", "--max-error", "30%")
    first_two = queue_order(workspace)[:2]
    answers = {}

    def answer(person, state):
        assert person.source not in answers
        answers[person.source] = state
        if state == "rejected":
            person.press("x")
        person.submit()

    def wait_for_watch():
        while not answers.items() <= states(workspace).items():
            assert watch.poll() is None or answers.items() <= states(workspace).items()
            time.sleep(0.1)

    watch = subprocess.Popen([*BOXVET, "-w", workspace.root, "pull-reviewed", "--watch"])
    try:
        with chromium() as browser:
            people = owner, colleague = two_people(browser, workspace, link, boxvet.studio_up(workspace).login)
            assert [person.source for person in people] == first_two
            while "certified" not in states(workspace).values():
                for person in people:
                    answer(person, "accepted")
                wait_for_watch()

            # The bound has ended the audit, and each still has a picture open.
            answer(colleague, "rejected")
            wait_for_watch()
            assert watch.poll() is None
            for person in (owner, colleague):
                while person.source:
                    answer(person, "accepted")
                person.page.get_by_text(DONE).wait_for()
                assert not person.outside_requests
            assert watch.wait(120) == 0
            # Whoever comes later, by the front page, is told so too.
            owner.page.goto(link.partition("projects")[0])
            owner.page.get_by_text(DONE).wait_for()
    finally:
        watch.kill()
        watch.wait()
    unseen = dict.fromkeys(states(workspace).keys() - answers, "certified")
    assert states(workspace) == answers | unseen and len(unseen) > 10
