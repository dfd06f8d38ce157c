"""What blocks a write, and the header that gets past it."""


def accepting(codes):
    return {"headers": {"Poolwright-Accept": codes}}


def blockers(error):
    assert error["code"] == "RolloutBlocked", error
    return [detail["code"] for detail in error["details"]]
