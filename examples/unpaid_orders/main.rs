//! Finds the orders that were not paid in time with a join, and gathers each customer's into one
//! reminder with timers.

use std::io::Write;
use std::process::ExitCode;
use std::time::Duration;

use clap::Parser;
use highwater::{BoxError, Either, Offset, Pipeline, Process, ProcessContext, Timer, Timestamp};
use highwater_examples::{Common, Sample, duration, positive_duration, stdout};
use serde::{Deserialize, Serialize};

const SAMPLE: Sample = Sample { name: "sample.csv", text: include_str!("sample.csv") };

/// Prints reminders for orders that were not paid in time, as JSON Lines, ordered by time and
/// customer.
///
/// Records have the fields time, type ("order" or "payment"), order and customer. A payment's
/// customer may be empty. When the input ends, every order without a payment counts as unpaid.
#[derive(Parser)]
#[command(name = "unpaid_orders", version)]
struct Args {
    /// An order is overdue if no payment follows within this, as in 10s, 30m, 1h or 7d
    #[arg(long, default_value = "30m", value_name = "DURATION", value_parser = positive_duration)]
    pay_within: Duration,

    /// A reminder waits this long for more of the customer's orders to become overdue
    #[arg(long, default_value = "1h", value_name = "DURATION", value_parser = duration)]
    gather: Duration,

    #[command(flatten)]
    common: Common,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct Order {
    due: Timestamp,
    id: String,
    customer: String,
}

#[derive(Clone, Serialize, Deserialize)]
struct Payment {
    order: String,
}

#[derive(Clone, Serialize, Deserialize)]
struct Reminder {
    at: Timestamp,
    customer: String,
    orders: Vec<String>,
}

struct Remind {
    gather: Duration,
}

type Context<'a> = ProcessContext<'a, String, Reminder>;

impl Remind {
    fn reminder_for(&self, order: &Order) -> Timer {
        Timer::EventTime(order.due.saturating_add(self.gather))
    }
}

impl Process<String, Order> for Remind {
    /// The customer's overdue orders that no reminder has named.
    type State = Vec<Order>;
    type Out = Reminder;

    fn on_record(
        &self,
        state: &mut Option<Vec<Order>>,
        order: Order,
        cx: &mut Context<'_>,
    ) -> Result<(), BoxError> {
        let overdue = state.get_or_insert_default();
        if overdue.is_empty() {
            cx.set_timer(self.reminder_for(&order));
        }
        overdue.push(order);
        Ok(())
    }

    fn on_timer(
        &self,
        state: &mut Option<Vec<Order>>,
        timer: Timer,
        cx: &mut Context<'_>,
    ) -> Result<(), BoxError> {
        let (at, mut overdue) = (timer.time(), state.take().unwrap_or_default());
        overdue.sort();
        // A checkpoint that was taken in arrival order can hold later orders, and other timers.
        if overdue.first().is_some_and(|first| self.reminder_for(first).time() <= at) {
            let count = overdue.partition_point(|order| order.due <= at);
            let orders = overdue.drain(..count).map(|order| order.id).collect();
            cx.emit(Reminder { at, customer: cx.key().clone(), orders });
        }
        overdue.first().into_iter().for_each(|next| cx.set_timer(self.reminder_for(next)));
        *state = (!overdue.is_empty()).then_some(overdue);
        Ok(())
    }
}

fn remind(args: &Args, output: impl Write + Send + 'static) -> Pipeline {
    let pay_within = args.pay_within;
    let pipeline =
        args.common.pipeline(&[("--pay-within", &pay_within), ("--gather", &args.gather)]);
    let names = ["time", "type", "order", "customer"];
    let events =
        args.common.fields(&pipeline, SAMPLE, names, move |[time, kind, order, customer]| {
            let (at, id) = (time.time()?, order.key()?.to_owned());
            let event = match kind.text()?.trim() {
                kind if kind.eq_ignore_ascii_case("order") => {
                    let due = at.saturating_add(pay_within);
                    Either::Left(Order { due, id, customer: customer.key()?.into() })
                }
                kind if kind.eq_ignore_ascii_case("payment") => {
                    Either::Right(Payment { order: id })
                }
                other => {
                    return Err(format!("the type is {other:?}; expected order or payment").into());
                }
            };
            Ok((at, event))
        });
    let on_time = args.common.on_time(events, |(at, _)| *at, pay_within);

    let (orders, payments) = on_time.split(|(_, event)| event);
    let rows = orders
        .key_by_ref(|order| &order.id)
        .interval_join(
            payments.key_by_ref(|payment| &payment.order),
            Offset::ZERO..=Offset::after(pay_within),
        )
        .left_outer()
        .id("payments")
        .filter_map(|(order, payment)| payment.is_none().then_some(order))
        .key_by_ref(|order| &order.customer)
        .process_with(Remind { gather: args.gather })
        .id("reminders")
        .sort_by_time(|reminder| reminder.customer.clone())
        .id("order");
    args.common.write(rows, output);
    pipeline
}

fn main() -> ExitCode {
    let args = Args::parse();
    args.common.run(remind(&args, stdout()))
}

#[cfg(test)]
mod tests;
