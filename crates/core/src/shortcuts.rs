//! The optimisations that choose for themselves when to apply, and how tests overrule them.

/// No result may depend on any of these.
#[derive(Clone, Copy, Debug, Default)]
pub struct Shortcuts {
    /// Aggregating before the exchange.
    pub combine: Switch,
    /// Loading the state of many keys before using any.
    pub look_ahead: Switch,
    /// Passing over the records that cannot matter to a watermark policy.
    pub skim: Switch,
    /// Joining small reads and messages, and leaving out the watermarks that a later one makes needless.
    pub bundle: Switch,
    /// Keeping the state of keys without timers in the hash table itself.
    pub flat_state: Switch,
    /// Reading a lone file on a thread beside the workers.
    pub own_reader: Switch,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Switch {
    #[default]
    Auto,
    On,
    Off,
}

impl Switch {
    #[inline]
    pub fn is_on(self, pays: bool) -> bool {
        self == Self::On || (self == Self::Auto && pays)
    }
}

impl Shortcuts {
    fn by_name(&mut self) -> [(&'static str, &mut Switch); 6] {
        let Self { combine, look_ahead, skim, bundle, flat_state, own_reader } = self;
        [
            ("combine", combine),
            ("look_ahead", look_ahead),
            ("skim", skim),
            ("bundle", bundle),
            ("flat_state", flat_state),
            ("own_reader", own_reader),
        ]
    }

    /// A seeded choice, unless `HIGHWATER_SHORTCUTS` makes it, as in `all=on,skim=off`.
    pub(crate) fn for_simulation(random: Option<&mut fastrand::Rng>) -> Result<Self, String> {
        let mut this = Self::default();
        if let Some(random) = random {
            for (_, switch) in this.by_name() {
                *switch = [Switch::On, Switch::Off, Switch::Auto, Switch::Auto][random.usize(..4)];
            }
        }
        let forced = std::env::var("HIGHWATER_SHORTCUTS").unwrap_or_default();
        forced.split_terminator(',').try_for_each(|entry| this.force(entry))?;
        Ok(this)
    }

    fn force(&mut self, entry: &str) -> Result<(), String> {
        let names = self.by_name().map(|(name, _)| name);
        let is_known = |name| name == "all" || names.contains(&name);
        let (wanted, setting) = match entry.split_once('=') {
            Some((name, "on")) if is_known(name) => (name, Switch::On),
            Some((name, "off")) if is_known(name) => (name, Switch::Off),
            _ => {
                return Err(format!(
                    "HIGHWATER_SHORTCUTS holds {entry:?}; write {} or all, then =on or =off",
                    names.join(", ")
                ));
            }
        };
        let named = self.by_name().into_iter().filter(|&(name, _)| [name, "all"].contains(&wanted));
        named.for_each(|(_, switch)| *switch = setting);
        Ok(())
    }
}
