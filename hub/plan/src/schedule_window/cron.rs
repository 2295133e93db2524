//! Five cron fields, read as a Kubernetes CronJob reads them. Times here have no zone.

use std::iter::successors;

use jiff::civil::{Date, DateTime, Time};

/// The longest wait is for a 29 February: eight years, around the year 2100.
const MAX_DAYS_APART: usize = 8 * 366;

pub(super) struct Schedule {
    minutes: Values,
    hours: Values,
    days: Values,
    months: Values,
    weekdays: Values,
}

impl Schedule {
    /// The error completes a sentence that begins with the schedule.
    pub(super) fn parse(text: &str) -> Result<Self, String> {
        let text = text.to_ascii_lowercase();
        let fields = match text.trim() {
            "@yearly" | "@annually" => "0 0 1 1 *",
            "@monthly" => "0 0 1 * *",
            "@weekly" => "0 0 * * 0",
            "@daily" | "@midnight" => "0 0 * * *",
            "@hourly" => "0 * * * *",
            fields => fields,
        };
        let [minutes, hours, days, months, weekdays] =
            Vec::from_iter(fields.split_whitespace())[..]
        else {
            return Err("must have five fields: minute, hour, day, month and weekday".into());
        };
        let schedule = Self {
            minutes: MINUTE.parse(minutes)?,
            hours: HOUR.parse(hours)?,
            days: DAY.parse(days)?,
            months: MONTH.parse(months)?,
            weekdays: WEEKDAY.parse(weekdays)?,
        };
        // A leap year has every date, and every weekday in each month.
        let dates = successors(Some(Date::constant(2000, 1, 1)), |date| date.tomorrow().ok());
        if !dates.take(366).any(|date| schedule.has_date(date)) {
            return Err("never matches, because none of its months has such a day".into());
        }
        Ok(schedule)
    }

    pub(super) fn after(&self, time: DateTime) -> Option<DateTime> {
        let dates = successors(Some(time.date()), |date| date.tomorrow().ok());
        let mut dates = dates.take(MAX_DAYS_APART).filter(|date| self.has_date(*date));
        dates.find_map(|date| self.times_on(date).find(|other| *other > time))
    }

    pub(super) fn at_or_before(&self, time: DateTime) -> Option<DateTime> {
        let dates = successors(Some(time.date()), |date| date.yesterday().ok());
        let mut dates = dates.take(MAX_DAYS_APART).filter(|date| self.has_date(*date));
        dates.find_map(|date| self.times_on(date).rfind(|other| *other <= time))
    }

    fn has_date(&self, date: Date) -> bool {
        if !self.months.has(date.month()) {
            return false;
        }
        let has_day = self.days.has(date.day());
        let has_weekday = self.weekdays.has(date.weekday().to_sunday_zero_offset());
        if self.days.is_star || self.weekdays.is_star {
            has_day && has_weekday
        } else {
            has_day || has_weekday
        }
    }

    fn times_on(&self, date: Date) -> impl DoubleEndedIterator<Item = DateTime> {
        let hours = (0..24).filter(|hour| self.hours.has(*hour));
        hours.flat_map(move |hour| {
            let minutes = (0..60).filter(|minute| self.minutes.has(*minute));
            let times = minutes.filter_map(move |minute| Time::new(hour, minute, 0, 0).ok());
            times.map(move |time| date.to_datetime(time))
        })
    }
}

/// What one field matches.
#[derive(Default)]
struct Values {
    bits: u64,
    /// It holds `*` or `?`, with no step that leaves anything out.
    is_star: bool,
}

impl Values {
    fn has(&self, value: i8) -> bool {
        self.bits & (1 << value) != 0
    }
}

struct Field {
    name: &'static str,
    min: usize,
    max: usize,
    /// Names for the values from `min` on.
    names: &'static [&'static str],
}

const MINUTE: Field = Field { name: "minute", min: 0, max: 59, names: &[] };
const HOUR: Field = Field { name: "hour", min: 0, max: 23, names: &[] };
const DAY: Field = Field { name: "day", min: 1, max: 31, names: &[] };
const MONTH: Field = Field {
    name: "month",
    min: 1,
    max: 12,
    names: &["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"],
};
const WEEKDAY: Field = Field {
    name: "weekday",
    min: 0,
    max: 6,
    names: &["sun", "mon", "tue", "wed", "thu", "fri", "sat"],
};

impl Field {
    fn parse(&self, text: &str) -> Result<Values, String> {
        let mut values = Values::default();
        for item in text.split(',') {
            let (range, step) = match item.split_once('/') {
                Some((range, step)) => (range, Some(self.step(step)?)),
                None => (item, None),
            };
            let is_star = matches!(range, "*" | "?");
            let (first, last) = match range.split_once('-') {
                Some((first, last)) => (self.value(first)?, self.value(last)?),
                None if is_star => (self.min, self.max),
                None if step.is_some() => (self.value(range)?, self.max),
                None => (self.value(range)?, self.value(range)?),
            };
            if first > last {
                return Err(format!("has the {} range {range}, which runs backwards", self.name));
            }
            let step = step.unwrap_or(1);
            values.is_star |= is_star && step == 1;
            for value in (first..=last).step_by(step) {
                values.bits |= 1 << value;
            }
        }
        Ok(values)
    }

    fn step(&self, text: &str) -> Result<usize, String> {
        let step = text.parse().ok().filter(|step| *step > 0);
        step.ok_or_else(|| format!("has the {} step {text:?}, which must be 1 or more", self.name))
    }

    fn value(&self, text: &str) -> Result<usize, String> {
        let Self { name, min, max, names } = *self;
        let named = names.iter().position(|name| *name == text).map(|index| min + index);
        let value = named.or(text.parse().ok()).filter(|value| (min..=max).contains(value));
        value.ok_or_else(|| format!("has the {name} {text:?}, which must be from {min} to {max}"))
    }
}
