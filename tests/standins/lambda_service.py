"""A function of a stack: its execution environments, each behind the function's role."""

import json
import threading
from collections import Counter, deque
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from standins import Json
from standins.cloudformation import Stack, owner_of
from standins.credentials import isolated_environment
from standins.iam import Role
from standins.lambda_runtime import FunctionError, LambdaFunction
from standins.role_front import RoleFront, Services


class Function:
    """Runs the real binary with the template's variables. Idle environments take turns."""

    def __init__(self, stack: Stack, name: str, services: Services, config: Path) -> None:
        self.name, self.properties, self.role = name, stack.properties(name), Role(stack, name)
        self._stack, self._services, self._config = stack, services, config
        self._lock = threading.Lock()
        self._running = ExitStack()
        self._idle: deque[LambdaFunction] = deque()
        self._is_closed = False
        self._doom: int | None = None
        #: Oldest first. `kill_after` spares the first, so that its memory can be followed.
        self.environments: list[LambdaFunction] = []
        #: By what caused them.
        self.invocations: Counter[str] = Counter()
        self.kills = 0
        #: Each run that ended its process, other than by `kill_after`.
        self.crashes: list[str] = []
        self.errors: list[str] = []
        self._servers: dict[LambdaFunction, ExitStack] = {}
        self._last_logs: dict[LambdaFunction, str] = {}
        self._killed: set[LambdaFunction] = set()
        self._outdated: set[LambdaFunction] = set()

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
        self._running.close()

    def front(self) -> RoleFront:
        return self._running.enter_context(RoleFront(self._stack, self.role, self._services))

    def kill_after(self, calls: int) -> None:
        """Kills a process in the middle of a run: after this many more calls, before the reply."""
        with self._lock:
            self._doom = calls
            if len(self._living()) < 2:
                self._idle.append(self._start())

    def update(self) -> None:
        """As a deployment does: each run ends, and the next has a new process, with the config."""
        with self._lock:
            self._outdated.update(self.environments)

    def invoke(self, event: object, cause: str = "request") -> Any:
        with self._lock:
            if self._is_closed:
                raise FunctionError(f"{self.name} is deleted")
            self.invocations[cause] += 1
            while self._idle and self._idle[0] in self._outdated:
                self._retire(self._idle.popleft())
            environment = self._idle.popleft() if self._idle else self._start()
        try:
            return environment.invoke(event)
        except FunctionError as error:
            if environment not in self._killed:
                (self.errors if environment.is_alive() else self.crashes).append(str(error))
            raise
        finally:
            if environment.is_alive():
                self._idle.append(environment)
            else:
                self._retire(environment)

    def log(self) -> str:
        return "".join(self._last_logs.get(it) or it.log() for it in self.environments)

    def metric_lines(self) -> list[Json]:
        return [json.loads(line) for line in self.log().split("\n") if '"_aws"' in line]

    def _living(self) -> list[LambdaFunction]:
        return [environment for environment in self.environments if environment.is_alive()]

    def _start(self) -> LambdaFunction:
        servers = self._running.enter_context(ExitStack())
        front = servers.enter_context(RoleFront(self._stack, self.role, self._services))
        variables = isolated_environment() | self.properties["Environment"]["Variables"]
        variables |= {
            "AWS_ENDPOINT_URL": front.url,
            "AWS_LAMBDA_FUNCTION_MEMORY_SIZE": str(self.properties["MemorySize"]),
            # In place of the layer's copy.
            "TIDEMARK_CONFIG": str(self._config),
        }
        if "TIDEMARK_SEARCH_ENDPOINT" in variables:
            variables["TIDEMARK_SEARCH_ENDPOINT"] = front.url
        program = owner_of(self.name).lower()
        environment = LambdaFunction(program, variables, self.properties["Timeout"])
        servers.enter_context(environment)
        self._servers[environment] = servers
        if self.environments:
            front.before_reply = lambda: self._count_down(environment)
        self.environments.append(environment)
        return environment

    def _retire(self, environment: LambdaFunction) -> None:
        """Idle servers poll, and those of a hundred dead processes would starve the rest."""
        self._last_logs[environment] = environment.log() + "\n"
        self._servers.pop(environment).close()

    def _count_down(self, environment: LambdaFunction) -> None:
        with self._lock:
            if self._doom is None or environment in self._killed:
                return
            self._doom -= 1
            if self._doom <= 0:
                self._doom, self.kills = None, self.kills + 1
                self._killed.add(environment)
                environment.kill()
