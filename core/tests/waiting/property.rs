//! Random arrivals, cancellations, stalls and changes.
//!
//! A twin limiter, which nobody waits on, gets the same changes and spends whatever is admitted. It
//! must allow each admission, and must never have room for the head of the queue.

use std::collections::VecDeque;
use std::rc::Rc;
use std::time::Duration;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use ratecore::{Decision, Denial, Override, Receipt};

use crate::common::{SECOND, every_algorithm};
use crate::executor::Task;
use crate::ms;
use crate::subject::Subject;

const LIMITS: [u64; 3] = [6, 4, 9];

#[derive(Clone, Debug)]
enum Event {
    Wait { cost: u64, timeout: Option<u64> },
    Check(u64),
    Cancel(usize),
    Run(u64),
    Stall(u64),
    Refund,
    Charge(u64),
    Reset,
    Pause(u64),
    Block(u64),
    Override(usize, u64),
    RemoveOverride,
    SetQuota(usize),
}

fn event() -> impl Strategy<Value = Event> {
    let (cost, time, limit) = (1..=5_u64, 1..1_500_u64, 0..LIMITS.len());
    let wait = (cost.clone(), proptest::option::of(0..5_000_u64));
    prop_oneof![
        30 => wait.prop_map(|(cost, timeout)| Event::Wait { cost, timeout }),
        8 => cost.clone().prop_map(Event::Check),
        8 => (0..4_usize).prop_map(Event::Cancel),
        25 => time.clone().prop_map(Event::Run),
        4 => (1..4_000_u64).prop_map(Event::Stall),
        2 => Just(Event::Refund),
        1 => cost.prop_map(Event::Charge),
        1 => Just(Event::Reset),
        1 => time.clone().prop_map(Event::Pause),
        1 => time.clone().prop_map(Event::Block),
        1 => (limit.clone(), time).prop_map(|(limit, time)| Event::Override(limit, time)),
        1 => Just(Event::RemoveOverride),
        1 => limit.prop_map(Event::SetQuota),
    ]
}

struct Waiter {
    task: Task<Decision>,
    cost: u64,
    deadline: Option<Duration>,
}

struct Run {
    /// A position in `every_algorithm`.
    algorithm: usize,
    limit: Subject,
    twin: Subject,
    queue: VecDeque<Waiter>,
    receipts: Vec<(Receipt, Receipt)>,
    /// The admissions since permits were last given back.
    admitted: Vec<(Duration, u64)>,
    /// The highest limit that the key has had.
    highest: u64,
}

impl Run {
    fn apply(&mut self, event: &Event) {
        let executor = Rc::clone(&self.limit.executor);
        let (now, both, algorithm) = (executor.now(), [&self.limit, &self.twin], self.algorithm);
        let quota = |index: usize| every_algorithm(&format!("{}/s", LIMITS[index]))[algorithm];
        let on_both = |verb: &dyn Fn(&Subject)| both.into_iter().for_each(verb);
        match *event {
            Event::Wait { cost, timeout } => {
                let task = self.limit.wait(cost, timeout.map(ms));
                self.queue.push_back(Waiter {
                    task,
                    cost,
                    deadline: timeout.map(|it| now + ms(it)),
                });
            }
            Event::Check(cost) => match self.limit.spend(cost) {
                Some(receipt) => {
                    assert!(self.queue.is_empty(), "a check overtook the queue");
                    let twins = self.admit(cost);
                    self.receipts.push((receipt, twins));
                }
                None => assert!(!self.queue.is_empty() || !self.twin.peek(cost).is_allowed()),
            },
            Event::Cancel(index) => {
                self.queue.remove(index).inspect(|waiter| executor.cancel(&waiter.task));
            }
            Event::Run(time) => self.run_until(now + ms(time)),
            Event::Stall(time) => executor.clock.advance(ms(time)),
            Event::Refund => {
                if let Some((receipt, twins)) = self.receipts.pop() {
                    self.limit.refund(receipt);
                    self.twin.refund(twins);
                    self.admitted.clear();
                }
            }
            Event::Charge(cost) => on_both(&|it| it.charge(cost)),
            Event::Reset => {
                on_both(&Subject::reset);
                self.admitted.clear();
            }
            Event::Pause(time) => on_both(&|it| it.pause(ms(time))),
            Event::Block(time) => on_both(&|it| it.set_override(Override::Blocked, Some(ms(time)))),
            Event::Override(index, time) => {
                on_both(&|it| it.set_override(Override::Quota(quota(index)), Some(ms(time))));
                self.highest = self.highest.max(LIMITS[index]);
            }
            Event::RemoveOverride => on_both(&Subject::remove_override),
            Event::SetQuota(index) => {
                on_both(&|it| it.set_quota(quota(index)));
                self.highest = self.highest.max(LIMITS[index]);
            }
        }
        executor.settle();
        self.judge();
    }

    fn run_until(&mut self, end: Duration) {
        let executor = Rc::clone(&self.limit.executor);
        while executor.now() < end {
            // It stops where the head is due, whether or not a timer is set for then.
            let head = self.queue.front().and_then(|head| self.twin.peek(head.cost).wait());
            let stops = [executor.next_timer(), head.map(|wait| executor.now() + wait), Some(end)];
            executor.run_until(stops.into_iter().flatten().min().unwrap());
            self.judge();
        }
    }

    fn judge(&mut self) {
        let now = self.limit.executor.now();
        for waiter in std::mem::take(&mut self.queue) {
            let (is_head, alone) = (self.queue.is_empty(), self.twin.peek(waiter.cost));
            match waiter.task.decision() {
                None => {
                    assert!(!is_head || alone.denial() == Some(Denial::Later), "the head sleeps");
                    assert!(waiter.deadline.is_none_or(|it| it > now), "it is past its timeout");
                    self.queue.push_back(waiter);
                }
                Some(decision) if decision.is_allowed() => {
                    assert!(is_head, "a waiter overtook another");
                    self.admit(waiter.cost);
                }
                Some(decision) => match decision.retry_after() {
                    Some(wait) => assert!(waiter.deadline.is_some_and(|it| it < now + wait)),
                    None => assert_eq!(alone.denial(), Some(Denial::Never)),
                },
            }
        }
    }

    fn admit(&mut self, cost: u64) -> Receipt {
        let now = self.limit.executor.now();
        self.admitted.push((now, cost));
        let mut sum = 0;
        for &(since, cost) in self.admitted.iter().rev() {
            sum += cost;
            assert!(sum <= self.bound(self.highest, since, now), "{sum} from {since:?} to {now:?}");
        }
        self.twin.spend(cost).expect("the twin had no room")
    }

    /// The most that the algorithm admits from one time to another, as its documentation says.
    fn bound(&self, limit: u64, from: Duration, to: Duration) -> u64 {
        let span = (to - from).as_nanos() as u64;
        let in_each = |window: Duration| limit * (1 + span / window.as_nanos() as u64);
        match self.algorithm {
            0 | 2 => limit + limit * (span + 1) / 1_000_000_000,
            1 | 3 => limit * (1 + to.as_secs() - from.as_secs()),
            4 => in_each(SECOND - SECOND / 2),
            5 => in_each(SECOND - SECOND / 60),
            _ => in_each(SECOND),
        }
    }
}

proptest! {
    #![proptest_config(Config {
        cases: Config::default().cases.max(2_000),
        rng_seed: RngSeed::Fixed(15),
        failure_persistence: None,
        ..Config::default()
    })]

    #[test]
    fn admissions_keep_the_bound_and_no_permit_lies_unused(
        algorithm in 0..8_usize,
        is_keyed: bool,
        events in vec(event(), 0..120),
    ) {
        let quota = every_algorithm(&format!("{}/s", LIMITS[0]))[algorithm];
        let limit = Subject::new(&Rc::default(), quota, is_keyed);
        let mut run = Run {
            algorithm,
            twin: limit.beside(quota),
            limit,
            queue: VecDeque::new(),
            receipts: Vec::new(),
            admitted: Vec::new(),
            highest: LIMITS[0],
        };
        events.iter().for_each(|event| run.apply(event));
        run.apply(&Event::Run(1_000_000));
        prop_assert!(run.queue.is_empty());
    }
}
