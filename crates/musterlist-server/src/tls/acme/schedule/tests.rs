//! The schedule in virtual time.

use proptest::prelude::*;

use super::*;

const START: u64 = 1_800_000_000;
const NINETY_DAYS: Range<u64> = START..START + 90 * DAY;

fn without_certificate() -> Schedule {
    Schedule::new(START, None, Cooldown::default())
}

fn with_certificate() -> Schedule {
    Schedule::new(START, Some(NINETY_DAYS), Cooldown::default())
}

/// A new process, which knows only what the old one stored.
fn restarted(schedule: &Schedule, now: u64) -> Schedule {
    let stored = serde_json::to_string(&schedule.cooldown()).unwrap();
    Schedule::new(now, None, serde_json::from_str(&stored).unwrap())
}

/// Runs until an order is due, and returns that date. `answer` stands for the authority's ARI.
fn next_order(schedule: &mut Schedule, mut now: u64, answer: impl Fn(&mut Schedule, u64)) -> u64 {
    for _ in 0..10_000 {
        match schedule.poll(now) {
            Action::Order => return now,
            Action::FetchWindow => answer(schedule, now),
            Action::Sleep(seconds) => now += seconds,
        }
    }
    panic!("no order ever falls due: {schedule:?}");
}

fn no_window(schedule: &mut Schedule, now: u64) {
    schedule.window_unavailable(now, None);
}

/// A window from one day of the certificate's life to another.
fn days(start: u64, end: u64) -> Range<u64> {
    START + start * DAY..START + end * DAY
}

#[derive(Clone, Debug)]
enum Outcome {
    Unreachable,
    Refused,
    RefusedThenRestarted,
    Killed,
    /// A certificate comes, but is due again at once.
    Issued,
}

fn outcome() -> impl Strategy<Value = Outcome> {
    use Outcome::*;
    prop::sample::select(vec![Unreachable, Refused, RefusedThenRestarted, Killed, Issued])
}

proptest! {
    #[test]
    fn no_hour_has_five_failed_orders(
        attempts in prop::collection::vec(
            (outcome(), prop::option::of(0..600u64), 0.0..1.0f64),
            0..100,
        ),
    ) {
        let mut schedule = without_certificate();
        let mut now = START;
        let mut failures = Vec::new();
        for (outcome, retry_after, random) in attempts {
            now = next_order(&mut schedule, now, no_window);
            if let Outcome::Unreachable = outcome {
                schedule.connect_failed(now, retry_after, random);
                continue;
            }
            schedule.order_begun(now);
            match outcome {
                Outcome::Issued => schedule.order_succeeded(now, START - 90 * DAY..START),
                Outcome::Killed => failures.push(now),
                _ => {
                    schedule.order_failed(now, retry_after, random);
                    failures.push(now);
                }
            }
            if let Outcome::Killed | Outcome::RefusedThenRestarted = outcome {
                schedule = restarted(&schedule, now);
            }
        }
        for five in failures.windows(5) {
            prop_assert!(five[4] - five[0] > HOUR, "{five:?}");
        }
    }

    #[test]
    fn no_stored_or_received_number_stops_renewal(
        cooldown: (u32, u64, u64),
        window: (u64, u64),
        retry_after: u64,
        random in 0.0..1.0f64,
    ) {
        let cooldown = Cooldown { orders: cooldown.0, since: cooldown.1, until: cooldown.2 };
        let mut schedule = Schedule::new(START, Some(NINETY_DAYS), cooldown);
        let now = next_order(&mut schedule, START, |schedule, now| {
            schedule.window_received(now, window.0..window.1, retry_after.max(HOUR), random);
        });
        prop_assert!(now <= START + 81 * DAY);
        schedule.order_begun(now);
        schedule.order_failed(now, Some(retry_after), random);
        prop_assert!(next_order(&mut schedule, now, no_window) < NINETY_DAYS.end);
    }
}

#[test]
fn waits_after_failed_orders_double_from_five_minutes_to_four_hours() {
    for (random, expected) in [
        (0.0, [300, 600, 1200, 2400, 4800, 9600, 14400, 14400]),
        (1.0, [375, 750, 1500, 3000, 6000, 12000, 18000, 18000]),
    ] {
        let mut schedule = without_certificate();
        let mut now = START;
        assert_eq!(schedule.poll(now), Action::Order);
        for wait in expected {
            schedule.order_begun(now);
            schedule.order_failed(now, None, random);
            assert_eq!(schedule.poll(now), Action::Sleep(wait));
            now += wait;
        }
        schedule.order_begun(now);
        schedule.order_succeeded(now, now..now + 90 * DAY);
        now = next_order(&mut schedule, now, no_window);
        schedule.order_begun(now);
        schedule.order_failed(now, None, random);
        assert_eq!(schedule.until_order(now), expected[0], "a certificate resets the waits");
    }
}

#[test]
fn an_unreachable_authority_is_tried_again_soon_and_at_once_after_a_restart() {
    let mut schedule = without_certificate();
    let mut now = START;
    for wait in [2, 4, 8, 16, 32, 64, 128, 256, 512, 600, 600] {
        schedule.connect_failed(now, None, 0.0);
        assert_eq!(schedule.poll(now), Action::Sleep(wait));
        assert_eq!(restarted(&schedule, now).poll(now), Action::Order);
        now += wait;
    }
}

#[test]
fn retry_after_lengthens_a_wait_and_outlasts_a_restart() {
    for (asked, wait) in [(1, 5 * MINUTE), (2 * DAY, 2 * DAY), (u64::MAX, 7 * DAY)] {
        let mut schedule = without_certificate();
        schedule.order_begun(START);
        schedule.order_failed(START, Some(asked), 0.0);
        assert_eq!(restarted(&schedule, START + 1).poll(START + 1), Action::Sleep(wait - 1));
    }
    let mut schedule = without_certificate();
    schedule.connect_failed(START, Some(HOUR), 0.0);
    assert_eq!(restarted(&schedule, START).poll(START), Action::Sleep(HOUR));
}

#[test]
fn without_a_window_renewal_is_when_a_third_of_the_life_is_left() {
    assert_eq!(next_order(&mut with_certificate(), START, no_window), START + 60 * DAY);
}

#[test]
fn only_an_order_that_is_due_counts_as_held_back() {
    let mut schedule = without_certificate();
    assert!(!schedule.is_held_back(START));
    schedule.order_begun(START);
    assert!(schedule.is_held_back(START));
    schedule.order_succeeded(START, NINETY_DAYS);
    assert!(!schedule.is_held_back(START));
    schedule.order_begun(START + 60 * DAY);
    assert!(schedule.is_held_back(START + 60 * DAY));
}

#[test]
fn renewal_is_at_a_random_date_in_the_window_but_before_the_last_tenth() {
    for (window, random, day) in [
        (days(10, 14), 0.0, 10),
        (days(10, 14), 0.75, 13),
        (days(70, 74), 0.5, 72),
        (days(100, 104), 0.5, 81),
        (days(14, 10), 0.5, 60),
    ] {
        let ordered = next_order(&mut with_certificate(), START, |schedule, now| {
            schedule.window_received(now, window.clone(), 6 * HOUR, random);
        });
        assert_eq!(ordered, START + day * DAY, "{window:?}");
    }
}

#[test]
fn the_date_is_kept_until_the_window_moves() {
    let mut schedule = with_certificate();
    assert!(schedule.window_received(START, days(70, 74), HOUR, 0.5));
    assert!(!schedule.window_received(START, days(70, 74), HOUR, 0.0));
    schedule.window_unavailable(START, None);
    assert_eq!(schedule.until_order(START), 72 * DAY);

    // An authority that is about to revoke a certificate moves its window into the past.
    let now = START + 5 * DAY;
    assert!(schedule.window_received(now, days(1, 2), HOUR, 0.5));
    assert_eq!(schedule.poll(now), Action::Order);
}

#[test]
fn the_window_is_fetched_as_often_as_the_authority_says_within_bounds() {
    for (asked, wait) in [(0, MINUTE), (3 * HOUR, 3 * HOUR), (u64::MAX, DAY)] {
        let mut schedule = with_certificate();
        assert_eq!(schedule.poll(START), Action::FetchWindow);
        schedule.window_received(START, days(60, 62), asked, 0.0);
        assert_eq!(schedule.poll(START), Action::Sleep(wait));
        schedule.window_unavailable(START, Some(asked));
        assert_eq!(schedule.poll(START), Action::Sleep(wait));
    }
    assert_eq!(with_certificate().poll(NINETY_DAYS.end), Action::Order, "it has expired");
}

#[test]
fn a_window_that_is_always_past_causes_one_order_an_hour() {
    let mut schedule = without_certificate();
    schedule.order_begun(START);
    schedule.order_succeeded(START, NINETY_DAYS);
    let ordered = next_order(&mut schedule, START, |schedule, now| {
        schedule.window_received(now, 0..1, 0, 0.0);
    });
    assert_eq!(ordered, START + HOUR);
}

#[test]
fn a_date_that_is_set_back_makes_no_wait_longer() {
    let wrong = START + 1000 * DAY;
    let mut schedule = Schedule::new(wrong, None, Cooldown::default());
    schedule.order_begun(wrong);
    schedule.order_failed(wrong, None, 0.0);
    assert_eq!(restarted(&schedule, START).poll(START), Action::Sleep(5 * MINUTE));
    assert_eq!(next_order(&mut schedule, START, no_window), START + 5 * MINUTE);
}
