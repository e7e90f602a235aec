"""CoolProp, whose import takes seconds. Only the worker that runs such a test pays for it."""


def props_si(*arguments):
    from CoolProp.CoolProp import PropsSI

    return PropsSI(*arguments)
