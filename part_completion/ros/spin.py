"""Runs an executor until Ctrl-C or SIGTERM."""

from __future__ import annotations

import os
import signal
import sys
from typing import NoReturn

import rclpy
from rclpy.executors import Executor
from rclpy.signals import SignalHandlerOptions

from part_completion.results import InputError


def start(arguments: list[str]) -> None:
    """rclpy's own signal handlers would end the context under the feet of threads that still use it."""
    # Or each of a frame's many calls into C would then wait 5 ms for a search to let go of the GIL.
    sys.setswitchinterval(0.0002)
    try:
        rclpy.init(args=arguments, signal_handler_options=SignalHandlerOptions.NO)
    except RuntimeError as error:
        raise InputError(str(error)) from None


def spin_until_stopped(executor: Executor) -> None:
    signals: list[int] = []
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda number, _: signals.append(number))
    while not signals:
        executor.spin_once(timeout_sec=0.25)


def leave() -> NoReturn:
    """Exit without waiting for a search, which cannot be interrupted and has nothing to save."""
    rclpy.shutdown()
    sys.stdout.flush()
    os._exit(0)
