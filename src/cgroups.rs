//! The flags that name cgroups, for a run and for the exporter.

use std::collections::BTreeSet;

use collect::host::cgroups::CgroupQuery;
use model::cgroup::Cgroup;
use model::sample::Plan;
use model::scope::AggrMode;
use model::{Error, Result};
use sys::regex::Regex;

#[derive(clap::Args)]
#[group(id = "cgroups", multiple = false)]
pub struct CgroupArgs {
    /// Count each of these cgroups, with those below it: paths as in /proc/PID/cgroup
    #[arg(short = 'G', long, value_name = "CGROUP,...", value_delimiter = ',')]
    cgroup: Vec<String>,
    /// The same, for each cgroup whose path one of these regular expressions matches
    #[arg(long, value_name = "PATTERN,...", value_delimiter = ',')]
    for_each_cgroup: Vec<String>,
}

impl CgroupArgs {
    pub fn is_given(&self) -> bool {
        !self.cgroup.is_empty() || !self.for_each_cgroup.is_empty()
    }

    fn names(&self) -> Vec<String> {
        [&self.cgroup[..], &self.for_each_cgroup].concat()
    }

    /// As in perf, all are patterns if any looks like one.
    fn are_patterns(&self) -> bool {
        self.for_each_cgroup.iter().any(|name| name.contains(|c| "{}[]()|*+?^$".contains(c)))
    }

    /// See [`CgroupQuery::always_on`].
    pub fn query(&self, always_on: bool) -> Result<Option<CgroupQuery>> {
        let query = || CgroupQuery::new(&self.names(), self.are_patterns(), always_on);
        self.is_given().then(query).transpose()
    }

    /// The aggregation mode for those of a recording's cgroups that are named.
    pub fn among(&self, plan: &Plan) -> Result<Option<AggrMode>> {
        let recorded = plan.sources().filter_map(|source| Some(&*source.cgroup.as_ref()?.path));
        let (recorded, mut chosen) = (BTreeSet::from_iter(recorded), Vec::new());
        for name in self.names() {
            let pattern = Regex::new(&name).filter(|_| self.are_patterns());
            let is_named = |path: &&&str| match &pattern {
                Some(pattern) => pattern.is_match(path),
                None => Cgroup::relative(path) == Cgroup::relative(&name),
            };
            let before = chosen.len();
            chosen.extend(recorded.iter().filter(is_named).map(|path| (*path).to_owned()));
            if chosen.len() == before {
                return Err(Error::new(format!(
                    "the recording holds no counts for the cgroup `{name}`"
                ))
                .with_help("--for-each-cgroup '.*' shows those that it has"));
            }
        }
        Ok(self.is_given().then_some(AggrMode::Cgroups(chosen)))
    }
}
