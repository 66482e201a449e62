//! The tests' own tools: a fault that silently did nothing would let other tests pass for no reason.

use std::time::Duration;

use crate::support::*;

#[test]
fn the_backend_follows_its_scripts() {
    let backend = Backend::start();
    let call = Call::to(backend.server.port, "POST /a?b=c").body("hello");
    let reply = call.clone().chunked().mock(Mock::status(404).json(json!([1])).gzip()).send();
    assert_eq!((reply.status, reply.json(), backend.last().text()), (404, json!([1]), "hello".to_owned()));
    backend.page("/a?b=c", Mock::ok().events(2, 0));
    assert_eq!(call.send().text(), "data: 0\n\ndata: 1\n\n");
    for broken in [Mock::hang_up(), Mock::ok().cut(), Mock::ok().events(2, 0).cut()] {
        assert!(call.clone().mock(broken).try_send().is_err());
    }
}

#[test]
fn the_relay_freezes_loses_replies_and_cuts() {
    let backend = Backend::start();
    let relay = Relay::to(backend.server.port);
    let call = Call::to(relay.port, "GET /");
    let unanswered = || {
        let mut connection = call.begin();
        connection.socket().set_read_timeout(Some(Duration::from_millis(200))).unwrap();
        assert!(connection.reply().is_err());
        connection
    };
    relay.freeze();
    let _waiting = unanswered();
    assert_eq!(backend.count(), 0);
    relay.drop_replies();
    let _lost = unanswered();
    backend.wait_for(2);
    relay.cut();
    assert!(call.try_send().is_err());
    relay.heal();
    assert_eq!((call.send().status, backend.count()), (200, 3));
}

#[test]
fn a_restart_empties_redis_but_not_postgresql() {
    let (mut redis, mut postgres) = (Redis::start(), Postgres::start());
    redis.cli(&["set", "key", "1"]);
    postgres.sql("CREATE TABLE kept AS SELECT 7");
    redis.restart();
    postgres.restart();
    assert_eq!([redis.cli(&["dbsize"]), postgres.sql("SELECT * FROM kept")], ["0", "7"]);
}
