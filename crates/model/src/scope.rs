//! Scopes: the parts of a host that values are given for.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use crate::cgroup::Cgroup;
use crate::driver::Driver;
use crate::host::{CpuScopes, Device, Host, Iommu, PciAddress};
use crate::sample::{Group, Plan, Source, Target};
use crate::{Error, Result};

/// How a host is divided into scopes. Each aggregation mode also gives `all`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum AggrMode {
    /// By socket.
    #[default]
    Socket,
    /// By NUMA node.
    Node,
    /// By IOMMU.
    Iommu,
    /// By CPU, or for uncore events by PMU instance.
    Instance,
    /// By device, the one that misses most first.
    EachDevice,
    /// Into these devices, whose sum is then `all`.
    Devices(Vec<PciAddress>),
    /// By the VM or user-space driver that holds a device, whose name this gives for each.
    Vms(BTreeMap<PciAddress, String>),
    /// By cgroup. If any are named, only into those, whose sum is then `all`.
    Cgroups(Vec<String>),
    /// By thread.
    Thread,
    /// By core.
    Core(CpuScopes),
    /// By the cache that CPUs share.
    Cache(CpuScopes),
}

/// A part of a host.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Scope {
    /// `S0`
    Socket(u32),
    /// `S?`
    UnknownSocket,
    /// `N0`
    Node(u32),
    /// `N?`
    UnknownNode,
    /// `CPU0`
    Cpu(u32),
    /// `amd_iommu_0`. A PMU that is opened on several CPUs is one scope on each: `amd_df:CPU64`.
    Pmu(String),
    /// `0000:21:01.0`
    Device(PciAddress),
    /// `all`
    All,
    /// `amd_iommu_5:unattributed`: the traffic of this IOMMU that no listed device accounts for.
    Unattributed(String),
    /// The devices of one VM or user-space driver, under its name.
    Vm(String),
    /// A cgroup's path, as it was given.
    Cgroup(String),
    /// `bash-1234`: a thread's id and name.
    Thread(u32, String),
    /// `S0-D0-C3`
    #[allow(missing_docs)]
    Core { socket: u32, die: u32, core: u32 },
    /// `S0-D0-L3-ID8`, where the id is the first CPU that shares it.
    #[allow(missing_docs)]
    Cache { socket: u32, die: u32, level: u32, id: u32 },
}

impl fmt::Display for Scope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Socket(socket) => write!(f, "S{socket}"),
            Self::UnknownSocket => f.write_str("S?"),
            Self::Node(node) => write!(f, "N{node}"),
            Self::UnknownNode => f.write_str("N?"),
            Self::Cpu(cpu) => write!(f, "CPU{cpu}"),
            Self::Pmu(name) | Self::Vm(name) => f.write_str(name),
            Self::Unattributed(iommu) => write!(f, "{iommu}:unattributed"),
            Self::Device(address) => address.fmt(f),
            Self::All => f.write_str("all"),
            // A cgroup of this name must not pass for the sum.
            Self::Cgroup(path) if path == "all" => f.write_str("/all"),
            Self::Cgroup(path) => f.write_str(path),
            Self::Thread(id, comm) => write!(f, "{comm}-{id}"),
            Self::Core { socket, die, core } => write!(f, "S{socket}-D{die}-C{core}"),
            Self::Cache { socket, die, level, id } => write!(f, "S{socket}-D{die}-L{level}-ID{id}"),
        }
    }
}

impl Scope {
    /// The device that it is, or the devices behind the IOMMU that it is.
    pub fn devices<'h>(&self, host: &'h Host) -> impl Iterator<Item = &'h Device> {
        let is_here = move |(iommu, device): &(&Iommu, &Device)| match self {
            Self::Pmu(name) => iommu.name == *name,
            _ => *self == Self::Device(device.address),
        };
        let others = host.other_devices.iter().filter(|it| *self == Self::Device(it.address));
        host.devices().filter(is_here).map(|(_, device)| device).chain(others)
    }

    /// Its devices in few words: interfaces and disks first, then holders, drivers or addresses.
    pub fn device_names(&self, host: &Host) -> String {
        let others = self.devices(host).filter(|device| device.names.is_empty()).map(|device| {
            let known = device.holder.as_ref().or(device.driver.as_ref()).cloned();
            known.unwrap_or_else(|| device.address.to_string())
        });
        let named = self.devices(host).flat_map(|device| device.names.iter().cloned());
        let own = self.to_string();
        Vec::from_iter(named.chain(others).filter(|name| *name != own)).join(" ")
    }

    /// Whether it is an IOMMU, or a part of one's traffic.
    pub fn is_behind_iommu(&self) -> bool {
        match self {
            Self::Pmu(name) => Driver::of(name).iommu.is_some(),
            _ => self.is_within_iommu(),
        }
    }

    /// Whether it is a part of the IOMMUs' traffic.
    pub fn is_within_iommu(&self) -> bool {
        matches!(self, Self::Device(_) | Self::Unattributed(_) | Self::Vm(_))
    }

    pub fn is_unknown(&self) -> bool {
        matches!(self, Self::UnknownSocket | Self::UnknownNode)
    }
}

impl AggrMode {
    /// By socket, unless the plan counts nothing but some cgroups or devices.
    pub fn widest(plan: &Plan) -> Self {
        if plan.has_only_cgroups() {
            return Self::Cgroups(Vec::new());
        }
        if plan.has_only_devices() { Self::Devices(plan.devices()) } else { Self::Socket }
    }

    /// The aggregation mode that says what a run with this plan was made for.
    pub fn natural(plan: &Plan) -> Self {
        // perf's output names CPUs and instances, and does not say where they are.
        let is_instance = |it: &Group| {
            it.scaled && !matches!(it.source.target, Target::Merged(_) | Target::Cpus(_))
        };
        match plan.devices() {
            _ if plan.has_only_cgroups() => Self::widest(plan),
            _ if plan.sources().any(|source| source.comm.is_some()) => Self::Thread,
            _ if plan.follows_devices() => Self::EachDevice,
            _ if plan.groups.iter().any(is_instance) => Self::Instance,
            devices if devices.is_empty() || plan.has_only_devices() => Self::widest(plan),
            _ => Self::EachDevice,
        }
    }

    /// Whether its scopes are parts of an IOMMU's traffic.
    pub fn is_by_device(&self) -> bool {
        self.is_ranked() || matches!(self, Self::Devices(_))
    }

    /// Whether it divides all of the IOMMUs' traffic, and puts the costliest part first.
    pub fn is_ranked(&self) -> bool {
        matches!(self, Self::EachDevice | Self::Vms(_))
    }

    /// Whether the device is in one of its scopes, even if it is never counted.
    pub fn names(&self, device: PciAddress) -> bool {
        match self {
            Self::Vms(holders) => holders.contains_key(&device),
            Self::Devices(named) => named.contains(&device),
            _ => false,
        }
    }

    /// By the VMs and user-space drivers that hold devices of `host`.
    pub fn vms(host: &Host) -> Result<Self> {
        let held = || host.devices().filter_map(|(_, it)| Some((it, it.holder.as_ref()?)));
        let name = |(device, holder): (&Device, &String)| {
            let is_taken = |guest: &String| {
                guest == "all"
                    || held().any(|(it, other)| it.guest == device.guest && other != holder)
            };
            (
                device.address,
                match &device.guest {
                    Some(guest) if is_taken(guest) => format!("{guest} ({holder})"),
                    guest => guest.as_ref().unwrap_or(holder).clone(),
                },
            )
        };
        let holders: BTreeMap<_, _> = held().map(name).collect();
        if holders.is_empty() {
            return Err(Error::new("no VM or user-space driver is known to hold a device")
                .with_help(
                    "only root sees another user's VFIO files; --per-device needs no holder",
                ));
        }
        Ok(Self::Vms(holders))
    }

    /// Whether it tells apart the CPUs of one socket and node.
    pub fn needs_single_cpus(&self) -> bool {
        let scope = |target| self.scope_of(&Source::new("cpu", target, Default::default()));
        scope(Target::Cpu(0)) != scope(Target::Cpus(0))
    }

    /// Refuses an aggregation mode that is finer than what the plan counts, or that cuts across it.
    pub fn check(&self, plan: &Plan) -> Result<()> {
        let refuse = |what: String, flag: &str| {
            Err(Error::new(format!("the recording holds no counts for {what}"))
                .with_help(format!("record it again with {flag}")))
        };
        if self.needs_single_cpus() && plan.sources().any(|it| matches!(it.target, Target::Cpus(_)))
        {
            return refuse("single CPUs, only their sums".into(), "this scope, or with -A");
        }
        let divides = plan.sources().any(|source| self.scope_of(source).is_some());
        match self {
            Self::Devices(_) if plan.follows_devices() => Ok(()),
            Self::Devices(named) => match named.iter().find(|d| !plan.devices().contains(d)) {
                Some(device) => refuse(format!("{device} alone"), "--device or --per-device"),
                None => Ok(()),
            },
            _ if self.is_ranked() && (divides || plan.follows_devices()) => Ok(()),
            _ if self.is_ranked() => refuse("single devices".into(), "--per-device"),
            Self::Cgroups(_) if !divides => refuse("cgroups".into(), "--for-each-cgroup"),
            Self::Thread if !divides => refuse("single threads".into(), "--per-thread"),
            Self::Core(_) if !divides => refuse("single cores".into(), "-a and --per-core"),
            Self::Cache(_) if !divides => refuse("these caches".into(), "-a and --per-cache"),
            _ if plan.has_only_devices() => {
                refuse("whole IOMMUs, only for some devices".into(), "-a and no --device")
            }
            _ if divides || plan.sources().next().is_none() => Ok(()),
            Self::Iommu => {
                refuse("single IOMMUs".into(), "`metric-eval --record` and IOMMU metrics")
            }
            _ => refuse("parts of the host".into(), "`metric-eval -a --record`"),
        }
    }

    /// The scope, other than `all`, that a source belongs to.
    pub fn scope_of(&self, source: &Source) -> Option<Scope> {
        let is_sum = matches!(source.target, Target::Merged(_) | Target::Host);
        let placed = |place: Option<Scope>, unknown| place.or((!is_sum).then_some(unknown));
        match (self, source.target, source.device) {
            _ if source.is_remainder => {
                self.is_ranked().then(|| Scope::Unattributed(source.pmu.clone()))
            }
            (Self::Vms(holders), _, device) => holders.get(&device?).cloned().map(Scope::Vm),
            (Self::EachDevice, _, device) => device.map(Scope::Device),
            (Self::Devices(named), _, device) => {
                device.filter(|device| named.contains(device)).map(Scope::Device)
            }
            (Self::Cgroups(named), ..) => {
                let path = &source.cgroup.as_ref()?.path;
                (named.is_empty() || named.contains(path)).then(|| Scope::Cgroup(path.clone()))
            }
            (Self::Thread, Target::Task(id), _) => {
                Some(Scope::Thread(id, source.comm.as_deref()?.into()))
            }
            (Self::Thread, ..) => None,
            _ if source.is_nested() => None,
            (Self::Core(cpus) | Self::Cache(cpus), target, _) => {
                let is_core = |scope: &Scope| matches!(scope, Scope::Core { .. });
                let summed = source
                    .summed
                    .as_deref()
                    .cloned()
                    .filter(|it| is_core(it) == matches!(self, Self::Core(_)));
                summed.or_else(|| cpus.get(target.cpu()?))
            }
            (_, Target::Task(_), _) | (_, _, Some(_)) => None,
            (Self::Socket, ..) => {
                placed(source.location.socket.map(Scope::Socket), Scope::UnknownSocket)
            }
            (Self::Node, ..) => placed(source.location.node.map(Scope::Node), Scope::UnknownNode),
            _ if source.summed_iommu().is_some() => source.summed_iommu().map(Scope::Pmu),
            (_, Target::Probe, _) => source.iommu.as_deref().map(|it| Scope::Pmu(it.into())),
            (_, Target::Uncore(cpu), _) if source.is_iommu() || *self == Self::Instance => {
                Some(Scope::Pmu(source.instance_name(cpu)))
            }
            (Self::Instance, Target::Cpu(cpu) | Target::Cgroup(cpu), _) => Some(Scope::Cpu(cpu)),
            _ => None,
        }
    }

    /// Whether a source is a term of `all`. A device's traffic is in its IOMMU's already.
    pub fn sums(&self, source: &Source, only_devices: bool) -> bool {
        match (self, source.device) {
            (Self::Cgroups(named), _) if !named.is_empty() && !source.is_iommu() => {
                let is_named = |outer| named.iter().any(|it| Cgroup::relative(it) == outer);
                let cgroup = source.cgroup.as_ref().filter(|it| named.contains(&it.path));
                cgroup.is_some_and(|it| !Cgroup::ancestors(&it.path).any(is_named))
            }
            _ if source.is_remainder || source.is_nested() => false,
            (Self::Devices(named), Some(device)) => named.contains(&device),
            (Self::Devices(_), None) => !source.is_iommu(),
            (_, Some(_)) => only_devices && source.is_iommu(),
            (_, None) => true,
        }
    }

    /// The scopes in the order of the output, `all` last.
    pub fn scopes<'s>(&self, host: &Host, sources: impl Iterator<Item = &'s Source>) -> Vec<Scope> {
        let mut scopes: BTreeSet<Scope> = sources.filter_map(|s| self.scope_of(s)).collect();
        // A socket without a PMU gets its rows too, which say so.
        let locations = host.cpus.iter().map(|cpu| cpu.location);
        match self {
            Self::Socket => scopes.extend(locations.filter_map(|l| l.socket).map(Scope::Socket)),
            Self::Node => scopes.extend(locations.filter_map(|l| l.node).map(Scope::Node)),
            _ => {}
        }
        let mut scopes = Vec::from_iter(scopes);
        // So that `amd_iommu_10` follows `amd_iommu_9`.
        scopes.sort_by_key(|scope| {
            if let Scope::Pmu(name) | Scope::Unattributed(name) = scope { name.len() } else { 0 }
        });
        scopes.push(Scope::All);
        scopes
    }
}
