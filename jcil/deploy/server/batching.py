"""Predicting for many requests at once. None waits for company: a batch is whatever came during the last one."""

import queue
import threading
from concurrent.futures import Future
from itertools import groupby
from typing import NamedTuple

import numpy as np

from jcil.data.examples import Examples, concatenate
from jcil.model import Model

_ENOUGH_IMAGES = 64


class _Request(NamedTuple):
    model: Model
    examples: Examples
    answer: Future


class Batcher:
    def __init__(self) -> None:
        self._waiting = queue.SimpleQueue[_Request]()
        self.images = self.batches = 0
        threading.Thread(target=self._work, daemon=True).start()

    def submit(self, model: Model, examples: Examples) -> Future[tuple[np.ndarray, np.ndarray]]:
        """What `Model.judge` will say of decoded examples."""
        self._waiting.put(request := _Request(model, examples, Future()))
        return request.answer

    def _work(self) -> None:
        while True:
            taken = [self._waiting.get()]
            while not self._waiting.empty() and sum(len(each.examples) for each in taken) < _ENOUGH_IMAGES:
                taken.append(self._waiting.get())
            wanted = (each for each in taken if each.answer.set_running_or_notify_cancel())
            for _, requests in groupby(wanted, lambda each: each.model):
                self._answer(list(requests))

    def _answer(self, requests: list[_Request]) -> None:
        model, examples = requests[0].model, concatenate(each.examples for each in requests)
        self.images, self.batches = self.images + len(examples), self.batches + 1
        try:
            probabilities, novelty = model.judge(np.vstack([*model.features(examples)]))
        except Exception as error:  # These requests fail, and the thread lives on for the next.
            for request in requests:
                request.answer.set_exception(error)
            return
        start = 0
        for request in requests:
            rows = slice(start, start := start + len(request.examples))
            request.answer.set_result((probabilities[rows], novelty[rows]))
