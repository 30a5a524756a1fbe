//! Crashes, failing disks and power cuts, after which no output may be lost or repeated.

mod ledger;
mod simulation;
mod storage;
mod workload;
