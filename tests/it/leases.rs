//! What a request holds lasts as long as the request does, and no longer than its replica.

use std::time::{Duration, Instant};

use crate::support::*;

const CONFIG: &str = "
    buckets: { slots: { per: account, kind: concurrency, limit: 1 } }
    routes:
      work: { match: POST /work, buckets: [slots], cost: 5 }
      slot: { match: POST /slot, buckets: [slots] }
      money: { match: POST /money, cost: 5 }
";

const PROMISED: Duration = Duration::from_secs(15);

#[test]
fn a_dead_replicas_credits_slots_and_keys_are_free_within_15_seconds_while_a_live_ones_stay_held() {
    at_once(2, |database| {
        let blueprint = Fleet::with(CONFIG).replicas(3);
        let fleet = if database == 0 { blueprint } else { blueprint.postgres() }.start();
        let (orphaned, patient) = (fleet.funded("orphaned", 5), fleet.funded("patient", 5));
        let keyed = |token| fleet.call(token, "POST /work").header("Idempotency-Key", "k");
        // A failure is free, so asking changes nothing.
        let obstacles = |token| {
            let calls = [fleet.call(token, "POST /money"), fleet.call(token, "POST /slot"), keyed(token)];
            calls.map(|call| call.on(2).mock(Mock::status(500)).send().status)
        };
        let living = fleet.hold(keyed(&patient).on(1), Mock::ok());
        let _doomed = fleet.hold(keyed(&orphaned).on(0), Mock::ok());
        assert_eq!([&orphaned, &patient].map(obstacles), [[402, 429, 409]; 2]);

        fleet.replicas[0].process.kill();
        let death = Instant::now();
        within(PROMISED, "all that it held is free", || obstacles(&orphaned) == [500; 3]);
        std::thread::sleep(PROMISED.saturating_sub(death.elapsed()));
        assert_eq!(obstacles(&patient), [402, 429, 409]);
        assert_eq!([living.finish().charged(), keyed(&orphaned).on(2).send().charged()], [5, 5]);
    });
}
