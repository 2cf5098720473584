"""What a stack lets a function's role do."""

import json
from fnmatch import fnmatchcase
from typing import NamedTuple

from standins.cloudformation import Stack, as_list, owner_of


class Permission(NamedTuple):
    action: str
    resource: str


class Role:
    """It also keeps what was asked of it. Conditions are taken to hold."""

    def __init__(self, stack: Stack, function: str) -> None:
        role = f"{owner_of(function)}Role"
        if stack.properties(function)["Role"] != stack.arn(role):
            raise ValueError(f"{function} has no role of its own")
        self.granted = _by_iam(stack, role) | _by_data_access_policy(stack, role)
        self.used: set[Permission] = set()
        self.denied: set[Permission] = set()

    def allows(self, action: str, resource: str) -> bool:
        return any(
            action == grant.action and fnmatchcase(resource, grant.resource)
            for grant in self.granted
        )

    def authorize(self, needs: list[Permission]) -> bool:
        missing = {need for need in needs if not self.allows(*need)}
        self.denied |= missing
        self.used.update([] if missing else needs)
        return not missing

    def unused_actions(self) -> set[str]:
        return {grant.action for grant in self.granted} - {use.action for use in self.used.copy()}


def _by_iam(stack: Stack, role: str) -> set[Permission]:
    own = stack.properties(role)
    managed = stack.of_type("AWS::IAM::ManagedPolicy").items()
    attached = stack.of_type("AWS::IAM::Policy").values()
    policies = own.get("Policies", []) + [it for it in attached if stack.ref(role) in it["Roles"]]
    policies += [it for name, it in managed if stack.ref(name) in own["ManagedPolicyArns"]]
    statements = [it for policy in policies for it in policy["PolicyDocument"]["Statement"]]
    if any(statement["Effect"] != "Allow" for statement in statements):
        raise NotImplementedError("a statement that denies")
    return {
        Permission(action, resource)
        for statement in statements
        for action in as_list(statement["Action"])
        for resource in as_list(statement["Resource"])
    }


def _by_data_access_policy(stack: Stack, role: str) -> set[Permission]:
    return {
        Permission(action, resource)
        for policy in stack.of_type("AWS::OpenSearchServerless::AccessPolicy").values()
        for statement in json.loads(policy["Policy"])
        if stack.arn(role) in statement["Principal"]
        for rule in statement["Rules"]
        for action in rule["Permission"]
        for resource in rule["Resource"]
    }
