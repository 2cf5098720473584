mod exactly_once;
mod freshness;
mod scaling;
mod seeds;
mod story;
mod watermarks;
