"""Columns that have an order and a distance but are not plain numbers: dates, times, decimals.

A scale turns such a column into numbers on which arithmetic means something, and back.
"""

import datetime
import warnings
from decimal import Decimal
from functools import cache
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api import types
from pandas.tseries.api import guess_datetime_format

Array = NDArray[Any]

DAY, SECOND = pd.Timedelta(days=1), pd.Timedelta(seconds=1)
STEPS = (DAY, pd.Timedelta(hours=1), pd.Timedelta(minutes=1), SECOND)
MAX_CODES = 3  # values such as 0 and 99999999 that a column of compact dates may also hold
PLACEHOLDERS = ("1900-01-01", "2099-01-01")  # dates from these outwards mean "none" or "never"
YEARS = (1900, 2100)  # in which a number may be taken for a date


class Scale:
    """`numbers` and `values` are never given a missing value."""

    unit: pd.Timedelta | None = None  # how long a step of 1 is
    as_written = False  # whether the numbers are the values themselves
    is_calendar = False  # whether the numbers count from the start of 1970
    only_seen = False  # whether values that the training data lacks must be avoided

    def numbers(self, values: pd.Series) -> Array:
        """NaN for a value that has no place on the scale."""
        raise NotImplementedError

    def values(self, numbers: Array) -> Any:
        raise NotImplementedError

    def codes(self, numbers: Array) -> Array:
        """Those of the numbers that stand for something else, such as "unknown"."""
        if not self.is_calendar or self.unit is None:
            return numbers[:0]
        first, last = ((pd.Timestamp(day) - pd.Timestamp(0)) / self.unit for day in PLACEHOLDERS)
        codes = numbers[(numbers <= first) | (numbers >= last)]
        return codes if len(codes) <= MAX_CODES else codes[:0]

    def length(self, delta: Any) -> float:
        """A change in this scale's numbers. For dates and durations, a plain number is days."""
        if isinstance(delta, datetime.timedelta | np.timedelta64 | str):
            if self.unit is None:
                raise TypeError(delta)
            return pd.Timedelta(delta) / self.unit
        return float(delta) * (1 if self.unit is None else DAY / self.unit)


def _seconds(values: Any) -> Array:
    """Of numpy's dates, since 1970, or of its durations."""
    unit: Any = np.datetime_data(values.dtype)[0]
    return values.astype(np.int64) / (np.timedelta64(1, "s") / np.timedelta64(1, unit))


def _coarsest_step(seconds: Array) -> pd.Timedelta:
    return next((step for step in STEPS if not (seconds % step.total_seconds()).any()), SECOND)


def _microseconds(numbers: Array, step: pd.Timedelta) -> Array:
    return np.rint(numbers * (step.total_seconds() * 1e6)).astype(np.int64)


class Moments(Scale):
    """Dates and timestamps, counted in the coarsest step that the data keeps to."""

    unit: pd.Timedelta
    is_calendar = True

    def __init__(self, seen: pd.Series) -> None:
        self.zone = pd.Timestamp(seen.iloc[0]).tz
        self.dates = types.infer_dtype(seen.astype(object)) == "date"
        # Whole days go by the local calendar, in which summer time makes some longer than others.
        self.unit = DAY
        if _coarsest_step(self._seconds(seen)) != DAY:
            self.unit = SECOND
            self.unit = min(_coarsest_step(self._seconds(seen)), STEPS[1])

    def _seconds(self, values: pd.Series) -> Array:
        if values.dtype == object and not all(isinstance(v, datetime.date | str) for v in values):
            values = values.map(lambda v: v if isinstance(v, np.datetime64) else None)
        aware = self.zone is not None and pd.Timestamp(values.iloc[0]).tz is not None
        stamps = pd.DatetimeIndex(pd.to_datetime(values, utc=aware))
        if self.zone is not None:
            stamps = stamps.tz_convert(self.zone) if aware else self._localised(stamps)
            stamps = stamps if self.unit == DAY else stamps.tz_convert("UTC")
        return np.where(stamps.isna(), np.nan, _seconds(stamps.tz_localize(None).to_numpy()))

    def _localised(self, stamps: pd.DatetimeIndex) -> pd.DatetimeIndex:
        first = np.ones(len(stamps), dtype=bool)
        return stamps.tz_localize(self.zone, ambiguous=first, nonexistent="shift_forward")

    def numbers(self, values: pd.Series) -> Array:
        return self._seconds(values) / self.unit.total_seconds()

    def values(self, numbers: Array) -> Any:
        stamps = pd.DatetimeIndex(_microseconds(numbers, self.unit).astype("datetime64[us]"))
        if self.zone is None:
            return stamps.date if self.dates else stamps
        if self.unit == DAY:
            return self._localised(stamps)
        return stamps.tz_localize("UTC").tz_convert(self.zone)


class Durations(Scale):
    unit: pd.Timedelta

    def __init__(self, seen: pd.Series) -> None:
        self.unit = SECOND
        self.unit = _coarsest_step(self.numbers(seen))

    def numbers(self, values: pd.Series) -> Array:
        if values.dtype == object and any(type(value) in (int, float) for value in values):
            raise TypeError("pandas would read a plain number as nanoseconds")
        return _seconds(pd.TimedeltaIndex(values).to_numpy()) / self.unit.total_seconds()

    def values(self, numbers: Array) -> Any:
        return pd.TimedeltaIndex(_microseconds(numbers, self.unit).astype("timedelta64[us]"))


class TimesOfDay(Durations):
    def numbers(self, values: pd.Series) -> Array:
        times = (datetime.time.fromisoformat(str(value)).replace(tzinfo=None) for value in values)
        return super().numbers(pd.Series(pd.to_timedelta(list(map(str, times)))))

    def values(self, numbers: Array) -> Any:
        return (pd.Timestamp(0) + super().values(numbers)).time


class Periods(Scale):
    def __init__(self, seen: pd.Series) -> None:
        self.frequency = seen.iloc[0].freq

    def numbers(self, values: pd.Series) -> Array:
        return np.array([pd.Period(value, self.frequency).ordinal for value in values], float)

    def values(self, numbers: Array) -> Any:
        return pd.PeriodIndex.from_ordinals(np.rint(numbers).astype(np.int64), freq=self.frequency)


class Decimals(Scale):
    as_written = True

    def __init__(self, seen: pd.Series) -> None:
        self.places = max(0, *(-value.as_tuple().exponent for value in seen if value.is_finite()))

    def numbers(self, values: pd.Series) -> Array:
        return np.array([float(value) for value in values])

    def values(self, numbers: Array) -> Any:
        return [round(Decimal(repr(number)), self.places) for number in numbers.tolist()]


@cache
def _calendar(kind: str) -> Array:
    """Every value, in order, of the compact "days", "months" or "minutes" of a day."""
    if kind == "minutes":
        return np.array([100 * (minute // 60) + minute % 60 for minute in range(1441)], float)
    days = pd.date_range(f"{YEARS[0]}-01-01", f"{YEARS[1]}-12-31")
    months = np.asarray(100 * days.year + days.month, dtype=float)
    return np.unique(months) if kind == "months" else 100 * months + np.asarray(days.day)


class Compact(Scale):
    """Numbers such as 20220728, 202207 or 1435, counted in days, months or minutes."""

    def __init__(self, kind: str) -> None:
        self.written = _calendar(kind)
        self.is_calendar = kind == "days"
        self.unit = DAY if self.is_calendar else None
        first = (pd.Timestamp(YEARS[0], 1, 1) - pd.Timestamp(0)).days if self.is_calendar else 0
        self.counted = first + np.arange(len(self.written), dtype=float)

    @staticmethod
    def _through(values: Array, these: Array, those: Array) -> Array:
        """Codes lie beyond the calendar's ends, and keep their distance from them."""
        return np.interp(values, these, those) + (values - np.clip(values, these[0], these[-1]))

    def numbers(self, values: pd.Series) -> Array:
        if self.unit == DAY and values.dtype == object:
            values = values.map(
                lambda v: v if isinstance(v, Real) else int(f"{pd.Timestamp(v):%Y%m%d}")
            )
        return self._through(values.to_numpy(dtype=float), self.written, self.counted)

    def values(self, numbers: Array) -> Any:
        return self._through(np.rint(numbers), self.counted, self.written)

    def codes(self, numbers: Array) -> Array:
        beyond = (numbers < self.counted[0]) | (numbers > self.counted[-1])
        return np.union1d(numbers[beyond], super().codes(numbers))


class Written(Moments):
    """Dates as text or as digits. A model may know each as a category, so none is made up."""

    only_seen = True

    def __init__(self, seen: pd.Series, form: str) -> None:
        self.form, self.digits = form, types.is_numeric_dtype(seen)
        super().__init__(_parsed(seen, form).dropna())

    def numbers(self, values: pd.Series) -> Array:
        stamps = _parsed(values, self.form)
        if len(values) == 1 and stamps.isna().all() and not isinstance(values.iloc[0], Real):
            return super().numbers(values)  # a constraint may spell its date in another way
        return super().numbers(stamps)

    def values(self, numbers: Array) -> Any:
        texts = super().values(numbers).strftime(self.form)
        return texts.astype(np.int64) if self.digits else texts


def _parsed(values: pd.Series, form: str) -> pd.Series:
    texts = values.map(lambda value: f"{value:.0f}" if isinstance(value, Real) else str(value))
    return pd.to_datetime(texts, format=form, errors="coerce", utc="%z" in form)


def _written(seen: pd.Series, forms: set[str]) -> Scale | None:
    """A scale if exactly one order of the values can be read, with no two of them the same."""
    readings = {}
    for form in sorted(forms):
        stamps = _parsed(seen, form)
        if stamps.notna().all() and stamps.is_unique and stamps.dt.year.min() >= YEARS[0]:
            readings[stamps.argsort().to_numpy().tobytes()] = form
    return Written(seen, *readings.values()) if len(readings) == 1 else None


def _for_text(seen: pd.Series) -> Scale | None:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of the reading that does not fit
        guesses = {guess_datetime_format(str(seen.iloc[0]), first) for first in (False, True)}
    dated = {f for f in guesses if f and "%Y" in f and any(m in f for m in ("%m", "%b", "%B"))}
    return _written(seen, {f for f in dated if not f.startswith(("%Y-%d", "%Y/%d", "%Y%d"))})


def _for_numbers(seen: pd.Series) -> Scale | None:
    values = seen.to_numpy(dtype=float)
    if len(values) < 3 or (values != np.rint(values)).any() or values.max() < 500:
        return None
    for kind in ("days", "months", "minutes"):
        valid = _calendar(kind)
        inside = values[(values >= valid[0]) & (values <= valid[-1])]
        codes = len(values) - len(inside)
        if codes > MAX_CODES or len(inside) < 3 + codes or not np.isin(inside, valid).all():
            continue
        # Small amounts often end in 00 to 59 by chance, or because they are round.
        if kind != "minutes" or min(len(set(inside % 100)) / 4, len(set(inside // 100))) >= 5:
            return Compact(kind)
    forms = {10: "%Y%m%d%H", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}
    digits = len(f"{values.max():.0f}")
    if digits in forms and values.min() >= 10 ** (digits - 1):
        return _written(seen, {forms[digits]})
    return None


def scale_of(column: pd.Series) -> Scale | None:
    """None for plain numbers and for categories."""
    seen = column.dropna().drop_duplicates()
    if seen.empty or isinstance(column.dtype, pd.CategoricalDtype) or column.dtype.kind == "b":
        return None
    if types.is_integer_dtype(column) or types.is_float_dtype(column):
        return _for_numbers(seen)
    kind = types.infer_dtype(seen.astype(object))
    scales = {
        "datetime": Moments,
        "datetime64": Moments,
        "date": Moments,
        "timedelta": Durations,
        "timedelta64": Durations,
        "time": TimesOfDay,
        "period": Periods,
        "decimal": Decimals,
        "string": _for_text,
    }
    try:
        return scales[kind](seen) if kind in scales else None
    except (TypeError, ValueError):  # such as dates with and without a time zone, in one column
        return None


def calendar_days(days: Array) -> Array | None:
    """The days that are like `days` (since 1970), if those are all, say, Mondays or month ends."""
    if len(days) < 3 or np.ptp(days) > 200 * 365:
        return None
    every = np.arange(days.min() - 3653, days.max() + 3654)
    dates = pd.DatetimeIndex(every.astype(np.int64).astype("datetime64[D]"))
    ends = ("start", "end")
    patterns = [
        *(getattr(dates, f"is_{span}_{end}") for span in ("year", "quarter") for end in ends),
        dates.is_month_end,
        dates.day == dates.day[3653],
        dates.day_of_week == dates.day_of_week[3653],
        dates.day_of_week < 5,
    ]
    for pattern in map(np.asarray, patterns):
        # So many days must fit that chance is no explanation.
        if np.isin(days, every[pattern]).all() and pattern.mean() ** (len(days) - 1) < 1e-3:
            return every[pattern]
    return None
