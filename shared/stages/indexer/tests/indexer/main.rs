//! The indexer on a real folder lake and tantivy, with a made-up model, clock and faults.

mod chunking;
mod embeddings;
mod fakes;
mod faults;
mod first_layout;
mod following;
mod formats;
mod generations;
mod lead_ins;
mod nearest;
mod outages;
mod places;
mod ranges;
mod ranking;
mod search_function;
mod searching;
mod simulation;
mod table;
mod world;
