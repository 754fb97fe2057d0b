"""Measures that several tests share."""

import torch


def distance(first, second):
    return float(torch.cat([(first[name] - second[name]).flatten() for name in first]).norm())
