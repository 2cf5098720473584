//! A surge in simulated time: 100 orders a minute, then 1,000 with slower writers, then 100 again.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use serde::Serialize;
use tidemark_config::Config;
use tidemark_ports::{Clock, Result};
use tokio::task::spawn_local;

use crate::lambda::Instance;
use crate::model::read_rows;
use crate::world::{START, World};

const SHARDS: usize = 2;
const SURGE_MINUTES: std::ops::Range<i64> = 30..60;
const TOTAL_MINUTES: i64 = 90;
const BATCH_WINDOW_SECONDS: i64 = 10;

#[derive(Clone, Copy, Debug, Serialize)]
pub enum Policy {
    Freshness,
    EverySeconds(i64),
}

pub const POLICIES: [Policy; 3] =
    [Policy::Freshness, Policy::EverySeconds(300), Policy::EverySeconds(30)];

/// Times are seconds from the start.
#[derive(Debug, Serialize)]
pub struct Sale {
    pub policy: Policy,
    pub records: usize,
    pub on_time: usize,
    pub commits: Vec<f64>,
    /// When each batch was written, and how long its first record had waited.
    pub writer_lag: Vec<(f64, f64)>,
    /// When each snapshot with rows came, and how long its oldest row had waited.
    pub oldest_row: Vec<(f64, f64)>,
}

pub fn run(policy: Policy) -> Sale {
    World::run(1, SHARDS, async |world| sale(world, policy).await)
        .expect("a run without faults has no errors")
}

async fn sale(world: Arc<World>, policy: Policy) -> Result<Sale> {
    let config =
        Arc::new(Config::parse("freshness = '5m'\n[[table]]\nname = 'shop.orders'", "flash sale")?);
    let writer_lag = Rc::new(RefCell::new(Vec::new()));
    for shard in 0..SHARDS {
        spawn_local(write(
            world.clone(),
            Instance::new(&world, &config),
            shard,
            writer_lag.clone(),
        ));
    }
    spawn_local(commit(world.clone(), Instance::new(&world, &config), policy));

    let mut arrivals = Vec::new();
    while minute(world.now()) < TOTAL_MINUTES {
        let per_minute = if SURGE_MINUTES.contains(&minute(world.now())) { 1000 } else { 100 };
        world.sleep(world.millis(1..2 * 60_000 / per_minute)).await;
        let (shard, now) = (world.pick(0..SHARDS), world.now());
        world.state().kinesis.put(shard, now, format!(r#"{{"id":{}}}"#, arrivals.len()));
        arrivals.push(now);
    }
    world.sleep_secs(330).await;

    let table = "shop.orders".parse()?;
    let rows = read_rows(&world, &table).await?;
    let snapshots = world.state().snapshots[&table].clone();
    let wait =
        |id: &usize, sequence: &i64| snapshots[sequence].committed_at.duration_since(arrivals[*id]);
    let oldest = |sequence: &i64| {
        rows.iter()
            .find(|(_, added)| added[0] == *sequence)
            .map(|(id, _)| wait(id, sequence).as_secs_f64())
    };
    Ok(Sale {
        policy,
        records: arrivals.len(),
        on_time: rows
            .iter()
            .filter(|(id, added)| added.len() == 1 && wait(id, &added[0]) <= config.freshness)
            .count(),
        commits: snapshots.values().map(|snapshot| seconds(snapshot.committed_at)).collect(),
        writer_lag: writer_lag.take(),
        oldest_row: snapshots
            .iter()
            .filter_map(|(sequence, snapshot)| {
                Some((seconds(snapshot.committed_at), oldest(sequence)?))
            })
            .collect(),
    })
}

/// In the surge a batch takes from 20 to 70 seconds, and the next one waits for it.
async fn write(
    world: Arc<World>,
    instance: Instance,
    shard: usize,
    lags: Rc<RefCell<Vec<(f64, f64)>>>,
) -> Result<()> {
    let mut place = 0;
    loop {
        world.sleep_secs(BATCH_WINDOW_SECONDS).await;
        let (id, batch) = {
            let (shard, records) = &world.state().kinesis.shards[shard];
            (shard.id.clone(), records[place..].to_vec())
        };
        let Some(first) = batch.first() else { continue };
        if SURGE_MINUTES.contains(&minute(world.now())) {
            world.sleep(world.millis(20_000..70_000)).await;
        }
        instance.write(&id, &batch).await?;
        lags.borrow_mut().push((
            seconds(world.now()),
            world.now().duration_since(first.arrived_at).as_secs_f64(),
        ));
        place += batch.len();
    }
}

/// The doorbell queue gives out up to ten rings at a time, each a second late, and a tick a minute.
async fn commit(world: Arc<World>, instance: Instance, policy: Policy) -> Result<()> {
    let mut next_tick = START;
    loop {
        if let Policy::EverySeconds(period) = policy {
            next_tick += SignedDuration::from_secs(period);
            world.sleep(next_tick.duration_since(world.now())).await;
            instance.commit_all().await?;
            continue;
        }
        world.sleep_secs(1).await;
        let rings = {
            let (rings, now) = (&mut world.state().rings, world.now());
            let ready = rings
                .iter()
                .take(10)
                .take_while(|rung_at| **rung_at + SignedDuration::from_secs(1) <= now)
                .count();
            rings.drain(..ready).count()
        };
        let is_tick = world.now() >= next_tick;
        next_tick += SignedDuration::from_mins(is_tick.into());
        if rings > 0 || is_tick {
            instance.answer_doorbell().await?;
        }
    }
}

fn seconds(time: Timestamp) -> f64 {
    time.duration_since(START).as_secs_f64()
}

fn minute(time: Timestamp) -> i64 {
    time.duration_since(START).as_mins()
}
