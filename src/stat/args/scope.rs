//! The flags that choose the scopes of the rows.

use model::Result;
use model::host::{CpuScopes, Host};
use model::scope::AggrMode;

#[derive(clap::Args)]
#[group(multiple = false)]
pub struct ScopeArgs {
    /// A row for each socket [default, except in perf's layouts]
    #[arg(long)]
    per_socket: bool,
    /// A row for each NUMA node
    #[arg(long)]
    per_node: bool,
    /// A row for each IOMMU
    #[arg(long)]
    per_iommu: bool,
    /// A row for each busy device, the one that misses most first
    #[arg(long)]
    per_device: bool,
    /// A row for each VM or user-space driver that holds devices through VFIO
    #[arg(long)]
    per_vm: bool,
    /// Count only these PCI addresses, interfaces or disks
    #[arg(long, value_name = "DEV,...", value_delimiter = ',')]
    device: Vec<String>,
    /// A row for each CPU, or each PMU instance
    #[arg(short = 'A', long, alias = "no-merge")]
    no_aggr: bool,
    /// A row for each core
    #[arg(long)]
    per_core: bool,
    /// A row for each cache of the last level, or of the one given, as in --per-cache=L2
    #[arg(long, value_name = "LEVEL", require_equals = true, value_parser = cache_level)]
    #[allow(clippy::option_option)]
    per_cache: Option<Option<u32>>,
    /// A row for each thread of -p or -t, or with -a for each of the host's that is not idle
    #[arg(long)]
    pub per_thread: bool,
}

fn cache_level(text: &str) -> std::result::Result<u32, &'static str> {
    let level = text.strip_prefix(['L', 'l']).and_then(|level| level.parse().ok());
    level.ok_or("give a level, such as L2 or L3")
}

impl ScopeArgs {
    /// Whether the scopes are cores or caches.
    pub fn needs_topology(&self) -> bool {
        self.per_core || self.per_cache.is_some()
    }

    /// Whether the scopes are IOMMUs or their devices.
    pub fn is_of_iommus(&self) -> bool {
        self.per_iommu || self.per_device || self.per_vm || !self.device.is_empty()
    }

    pub fn is_given(&self) -> bool {
        self.is_of_iommus()
            || self.per_socket
            || self.per_node
            || self.no_aggr
            || self.per_thread
            || self.needs_topology()
    }

    pub fn is_of_instances(&self) -> bool {
        self.no_aggr
    }

    /// The aggregation mode that a flag asks for.
    pub fn aggr_mode(&self, host: &Host) -> Result<Option<AggrMode>> {
        if !self.device.is_empty() {
            return Ok(Some(AggrMode::Devices(collect::host::find_devices(host, &self.device)?)));
        }
        if self.per_vm {
            return AggrMode::vms(host).map(Some);
        }
        let flags = [
            (self.per_socket, AggrMode::Socket),
            (self.per_node, AggrMode::Node),
            (self.per_iommu, AggrMode::Iommu),
            (self.per_device, AggrMode::EachDevice),
            (self.no_aggr, AggrMode::Instance),
            (self.per_thread, AggrMode::Thread),
            (self.per_core, AggrMode::Core(CpuScopes::cores(host))),
            (
                self.per_cache.is_some(),
                AggrMode::Cache(CpuScopes::caches(host, self.per_cache.flatten())),
            ),
        ];
        Ok(flags.into_iter().find_map(|(given, aggr_mode)| given.then_some(aggr_mode)))
    }
}
