//! The script's two hosts and the model, run side by side on a clock that the test sets.

use metergate::domain::counter::Counter;
use metergate::domain::time::Millis;
use metergate::limiter::call::{Call, Member, Mode, ROSTER, Reply, SCRIPT, decode};
use metergate::limiter::{Claim, LocalHash, embedded};

use super::model::Model;
use crate::support::Redis;

/// Responses TIME from two further keys, and leaves every other command to Redis.
const PRELUDE: &str = "local server = redis
local redis = setmetatable({ call = function(command, ...)
  if command == 'TIME' then return { KEYS[2], KEYS[3] } end
  return server.call(command, ...)
end }, { __index = server })
";
const KEY: &str = "partition";

pub struct Hosts {
    model: Model,
    local_hash: LocalHash,
    connection: redis::Connection,
    script: redis::Script,
    redis: Redis,
}

impl Hosts {
    pub fn start() -> Self {
        let redis = Redis::start();
        Self {
            model: Model::default(),
            local_hash: LocalHash::default(),
            connection: redis::Client::open(redis.url()).unwrap().get_connection().unwrap(),
            script: redis::Script::new(&format!("{PRELUDE}{SCRIPT}")),
            redis,
        }
    }

    pub fn forget_everything(&mut self) {
        redis::cmd("FLUSHALL").exec(&mut self.connection).unwrap();
        (self.model, self.local_hash) = Default::default();
    }

    /// The roster's two fields count as one.
    pub fn fields_in_redis(&self) -> usize {
        self.redis.cli(&["hlen", KEY]).parse::<usize>().unwrap() - 1
    }

    /// Each name in Redis, with its state.
    pub fn counters(&mut self) -> Vec<(Vec<u8>, Vec<u8>)> {
        let fields: Vec<(Vec<u8>, Vec<u8>)> = redis::cmd("HGETALL").arg(KEY).query(&mut self.connection).unwrap();
        fields.into_iter().filter(|(name, _)| name.len() == Counter::SIZE).collect()
    }

    /// Fills in the readings, on which all three must agree.
    #[track_caller]
    pub fn run(&mut self, mode: Mode, member: Member, steps: &mut [Vec<Claim>], now: Millis) -> Reply {
        let mut meant = steps.to_vec();
        let expected = self.model.run(mode, member, &mut meant, now);
        let reply = self.run_script(mode, member, steps, now);
        assert_eq!(reply, expected, "{mode:?} by {member:?}");
        if matches!(reply, Reply::Done { .. }) {
            for (step, meant) in steps.iter().zip(&meant) {
                for (claim, meant) in step.iter().zip(meant) {
                    assert_eq!(claim.reading, meant.reading, "script and model at {now}, on {claim:?} in {step:#?}");
                }
            }
        }
        reply
    }

    /// Fills in the readings, on which the two hosts must agree.
    #[track_caller]
    pub fn run_script(&mut self, mode: Mode, member: Member, steps: &mut [Vec<Claim>], now: Millis) -> Reply {
        let mut call = Call::default();
        call.encode(mode, member, steps);
        let mut invocation = self.script.key(KEY);
        invocation.key(now / 1000).key(now % 1000 * 1000 + 999).arg(&call.input[..]).arg(ROSTER);
        for field in &call.fields {
            invocation.arg(&field[..]);
        }
        let from_redis: Vec<u8> = invocation.invoke(&mut self.connection).unwrap();
        let mut read = |bytes: &[u8]| {
            let reply = decode(bytes, steps).expect("the reply fits the steps");
            (reply, steps.iter().flatten().map(|claim| claim.reading).collect::<Vec<_>>())
        };
        let (on_redis, in_process) = (read(&from_redis), read(&embedded::run(&call, &self.local_hash, now).unwrap()));
        assert_eq!(on_redis, in_process, "Redis and the process at {now}");
        on_redis.0
    }
}
