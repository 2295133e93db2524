use std::collections::BTreeSet;

use proptest::prelude::*;

use super::*;
use crate::testing::seeded;

fn window(schedule: &str, duration: &str, zone: &str) -> StageWindow {
    StageWindow {
        schedule: schedule.into(),
        duration: duration.into(),
        time_zone: Some(zone.into()),
        time_zone_label: None,
    }
}

fn at(time: &str) -> Timestamp {
    format!("{time}Z").parse().unwrap()
}

fn open(until: &str) -> Result<WindowState, String> {
    Ok(WindowState::Open { until: at(until) })
}

fn closed(opens: &str) -> Result<WindowState, String> {
    Ok(WindowState::Closed { opens: at(opens) })
}

fn state(window: &StageWindow, now: &str) -> Result<WindowState, String> {
    window_state(window, &Labels::new(), at(now))
}

#[test]
fn a_window_includes_its_start_and_not_its_end() {
    let night = window("0 23 * * *", "4h", "Europe/Berlin");
    assert_eq!(state(&night, "2026-01-10T21:59:59.9"), closed("2026-01-10T22:00"));
    assert_eq!(state(&night, "2026-01-10T22:00"), open("2026-01-11T02:00"));
    assert_eq!(state(&night, "2026-01-11T01:59:59.9"), open("2026-01-11T02:00"));
    assert_eq!(state(&night, "2026-01-11T02:00"), closed("2026-01-11T22:00"));
}

#[test]
fn a_skipped_time_opens_as_the_gap_ends() {
    let night = window("30 2 * * *", "1h", "Europe/Berlin");
    assert_eq!(state(&night, "2026-03-29T00:59"), closed("2026-03-29T01:00"));
    assert_eq!(state(&night, "2026-03-29T01:00"), open("2026-03-29T02:00"));
    // Samoa skipped the whole of this day.
    let day = window("0 12 30 12 *", "1h", "Pacific/Apia");
    assert_eq!(state(&day, "2011-12-01T00:00"), closed("2011-12-30T10:00"));
}

#[test]
fn a_repeated_time_opens_once_and_the_duration_is_elapsed_time() {
    let short = window("30 2 * * *", "10m", "Europe/Berlin");
    assert_eq!(state(&short, "2026-10-25T00:35"), open("2026-10-25T00:40"));
    for now in ["2026-10-25T00:40", "2026-10-25T01:00", "2026-10-25T01:35"] {
        assert_eq!(state(&short, now), closed("2026-10-26T01:30"));
    }
    let long = window("30 2 * * *", "4h", "Europe/Berlin");
    assert_eq!(state(&long, "2026-10-25T01:10"), open("2026-10-25T04:30"));
}

#[test]
fn overlapping_windows_stay_open() {
    let always = window("* * * * *", "9999h", "UTC");
    assert_eq!(state(&always, "2026-01-01T00:00:30"), open("2027-02-21T15:00"));
    let abutting = window("@hourly", "1h", "UTC");
    assert_eq!(state(&abutting, "2026-01-01T01:00"), open("2026-01-01T02:00"));
}

#[test]
fn fields_are_read_as_a_cron_job_reads_them() {
    // 1 January 2026 is a Thursday.
    for (schedule, opens) in [
        ("0 0 * * MON-wed", "2026-01-05T00:00"),
        ("0 0 ? Mar,jun sun", "2026-03-01T00:00"),
        ("0 0 13 * fri", "2026-01-02T00:00"),
        ("0 0 2 * mon", "2026-01-02T00:00"),
        ("0 0 */10 * mon", "2026-01-05T00:00"),
        ("0 0 */1 * mon", "2026-01-05T00:00"),
        ("0 0 30 2 mon", "2026-02-02T00:00"),
        ("10/25 12 * * *", "2026-01-01T12:35"),
        (" 5  1-20/7 * * * ", "2026-01-01T15:05"),
        ("0 0 29 2 *", "2028-02-29T00:00"),
        ("@daily", "2026-01-02T00:00"),
        ("@weekly", "2026-01-04T00:00"),
        ("@monthly", "2026-02-01T00:00"),
        ("@yearly", "2027-01-01T00:00"),
    ] {
        let window = window(schedule, "1m", "UTC");
        assert_eq!(state(&window, "2026-01-01T12:20"), closed(opens), "{schedule}");
    }
    let leap_day = window("0 0 29 2 *", "1m", "UTC");
    for now in ["2096-02-29T00:01", "2104-02-28T23:59"] {
        assert_eq!(state(&leap_day, now), closed("2104-02-29T00:00"));
    }
}

#[test]
fn a_label_gives_the_zone_and_time_zone_stands_in_for_it() {
    let mut night = window("0 1 * * *", "1h", "Asia/Tokyo");
    night.time_zone_label = Some("example.com/zone".into());
    let with = |window: &StageWindow, zone: &str| {
        let labels = Labels::from([("example.com/zone".into(), zone.into())]);
        window_state(window, &labels, at("2026-01-01T03:00"))
    };
    assert_eq!(with(&night, "America.Argentina.Buenos_Aires"), closed("2026-01-01T04:00"));
    assert_eq!(with(&night, ""), closed("2026-01-01T16:00"));
    assert!(with(&night, "Mars").unwrap_err().contains("label example.com/zone is \"Mars\""));
    night.time_zone = None;
    let missing = state(&night, "2026-01-01T03:00").unwrap_err();
    assert!(missing.contains("lacks the label example.com/zone"), "{missing}");
    night.time_zone_label = None;
    assert_eq!(with(&night, "Asia.Tokyo"), closed("2026-01-02T01:00"));
}

#[test]
fn an_error_names_its_cause() {
    for (schedule, duration, zone, cause) in [
        ("0 0 30 2 *", "1h", "UTC", "never matches"),
        ("0 0 * *", "1h", "UTC", "five fields"),
        ("TZ=UTC 0 0 * * *", "1h", "UTC", "five fields"),
        ("@every 1h", "1h", "UTC", "five fields"),
        ("0 24 * * *", "1h", "UTC", "hour \"24\", which must be from 0 to 23"),
        ("0 0 * * 7", "1h", "UTC", "weekday \"7\""),
        ("0, 0 * * *", "1h", "UTC", "minute \"\""),
        ("0 22-2 * * *", "1h", "UTC", "runs backwards"),
        ("*/0 * * * *", "1h", "UTC", "minute step \"0\""),
        ("@daily", "0h0m", "UTC", "more than zero"),
        ("@daily", "", "UTC", "duration \"\""),
        ("@daily", "1h", "Europe/Bonn", "timeZone \"Europe/Bonn\""),
    ] {
        let error = state(&window(schedule, duration, zone), "2026-01-01T00:00").unwrap_err();
        assert!(error.contains(cause), "{error}");
    }
    for now in [Timestamp::MIN, Timestamp::MAX] {
        assert!(window_state(&window("@yearly", "1h", "UTC"), &Labels::new(), now).is_err());
    }
}

/// Watches the zone's clock for five days, minute by minute, and notes when it first passes each match.
fn openings(
    zone: &TimeZone,
    start: Timestamp,
    is_match: impl Fn(DateTime) -> bool,
) -> Vec<Timestamp> {
    let minute = SignedDuration::from_mins(1);
    let mut passed = zone.to_datetime(start);
    let mut openings = Vec::new();
    for now in (1..5 * 24 * 60).map(|minutes| start + minute * minutes) {
        while passed < zone.to_datetime(now) {
            passed += minute;
            if is_match(passed) {
                openings.push(now);
            }
        }
    }
    openings
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 128, ..seeded() })]

    #[test]
    fn it_agrees_with_watching_the_clock_around_a_change(
        name in prop::sample::select(vec![
            "Europe/Berlin", "America/New_York", "America/Santiago", "America/Havana",
            "Australia/Lord_Howe", "Antarctica/Troll", "Pacific/Chatham",
        ]),
        change in 0..60usize,
        minutes in prop::collection::btree_set(0..60i8, 1..4),
        hours in prop::collection::btree_set(prop_oneof![0..4i8, 22..24i8], 1..4),
        duration in prop_oneof![1..90i64, 1..1500i64],
        offsets in prop::collection::vec(prop_oneof![-1..2i64, -9000..9000i64, -50_000..50_000i64], 12),
    ) {
        let zone = find_zone(name).unwrap();
        let change = zone.following(at("2020-01-01T00:00")).nth(change).unwrap().timestamp();
        let openings = openings(&zone, change - SignedDuration::from_hours(60), |time| {
            minutes.contains(&time.minute()) && hours.contains(&time.hour())
        });
        let list = |set: &BTreeSet<i8>| Vec::from_iter(set.iter().map(i8::to_string)).join(",");
        let schedule = format!("{} {} * * *", list(&minutes), list(&hours));
        let window = window(&schedule, &format!("{duration}m"), name);
        for now in offsets.iter().map(|offset| change + SignedDuration::from_secs(*offset)) {
            let (past, coming) = openings.split_at(openings.partition_point(|one| *one <= now));
            let ends = past.iter().map(|opened| *opened + SignedDuration::from_mins(duration));
            let expected = match ends.filter(|end| now < *end).max() {
                Some(until) => WindowState::Open { until },
                None => WindowState::Closed { opens: coming[0] },
            };
            prop_assert_eq!(window_state(&window, &Labels::new(), now), Ok(expected), "{}", now);
        }
    }
}
