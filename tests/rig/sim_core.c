// SPDX-License-Identifier: GPL-2.0-only
/*
 * A stand-in for the core PMU of a Zen: `cpu`, with six counters on each CPU and AMD's format.
 *
 * The kernel schedules its events as it does real ones, by task, cgroup and CPU, and multiplexes
 * them. Nothing is counted by itself. A task that writes "UNITS INSTRUCTIONS" to /proc/sim_core
 * retires that many instructions in user mode, and causes UNITS times each of `causes`.
 */
#include <linux/module.h>
#include <linux/perf_event.h>
#include <linux/proc_fs.h>

enum { COUNTERS = 6, CYCLES = 0x76, INSTRUCTIONS = 0xc0, ANY = 0xff };

/* No two sums that a metric reads are alike, so a wrong event or umask shows. */
static const struct cause { u16 event; u8 umask, count; } causes[] = {
	/* L1 DTLB misses that hit the L2 TLB, and that miss it: 4 KiB, coalesced, 2 MiB, 1 GiB. */
	{ 0x45, 0x01, 40 }, { 0x45, 0x02, 10 }, { 0x45, 0x04, 20 }, { 0x45, 0x08, 3 },
	{ 0x45, 0x10, 12 }, { 0x45, 0x20, 2 }, { 0x45, 0x40, 8 }, { 0x45, 0x80, 5 },
	/* Walks for data, and for instructions. */
	{ 0x46, 0x01, 22 }, { 0x46, 0x02, 6 }, { 0x46, 0x04, 20 }, { 0x46, 0x08, 5 },
	/* L1 ITLB misses that hit the L2 TLB, and that miss it: 4 KiB, 2 MiB, 1 GiB, coalesced. */
	{ 0x84, ANY, 30 },
	{ 0x85, 0x01, 7 }, { 0x85, 0x02, 4 }, { 0x85, 0x04, 3 }, { 0x85, 0x08, 6 },
	/* Flushes. */
	{ 0x78, ANY, 1 },
};

struct core { struct perf_event *events[COUNTERS]; };
static DEFINE_PER_CPU(struct core, cores);

static u64 count_of(u64 config, u64 units, u64 instructions)
{
	u16 event = (config & 0xff) | (config >> 24 & 0xf00);
	u8 umask = (u8)(config >> 8) ?: ANY;
	u64 count = 0;

	if (event == INSTRUCTIONS || event == CYCLES)
		return event == CYCLES ? 2 * instructions : instructions;
	for (int i = 0; i < ARRAY_SIZE(causes); i++)
		if (causes[i].event == event && causes[i].umask & umask)
			count += units * causes[i].count;
	return count;
}

static ssize_t work_write(struct file *file, const char __user *text, size_t len, loff_t *pos)
{
	u64 units, instructions;
	char line[48] = {};

	if (len >= sizeof(line) || copy_from_user(line, text, len) ||
	    sscanf(line, "%llu %llu", &units, &instructions) != 2)
		return -EINVAL;
	local_irq_disable();
	for (int i = 0; i < COUNTERS; i++) {
		struct perf_event *event = this_cpu_read(cores.events[i]);

		if (event && !event->hw.state && !event->attr.exclude_user && !event->attr.exclude_host)
			local64_add(count_of(event->hw.config, units, instructions), &event->count);
	}
	local_irq_enable();
	return len;
}

static const struct proc_ops work_ops = { .proc_write = work_write };

/* As on x86, a group that can never fit is refused when it is opened. */
static bool group_fits(struct perf_event *event)
{
	struct perf_event *leader = event->group_leader, *sibling;
	int members = 1;

	if (leader == event)
		return true;
	members += leader->pmu == event->pmu;
	for_each_sibling_event(sibling, leader)
		members += sibling->pmu == event->pmu;
	return members <= COUNTERS;
}

static int core_event_init(struct perf_event *event)
{
	bool generic = event->attr.type == PERF_TYPE_HARDWARE;

	if (event->attr.type == PERF_TYPE_RAW)
		event->hw.config = event->attr.config;
	else if (generic && event->attr.config == PERF_COUNT_HW_CPU_CYCLES)
		event->hw.config = CYCLES;
	else if (generic && event->attr.config == PERF_COUNT_HW_INSTRUCTIONS)
		event->hw.config = INSTRUCTIONS;
	else
		return -ENOENT;
	return group_fits(event) ? 0 : -EINVAL;
}

static void core_start(struct perf_event *event, int flags) { event->hw.state = 0; }
static void core_stop(struct perf_event *event, int flags) { event->hw.state = PERF_HES_STOPPED; }
static void core_read(struct perf_event *event) { }

static int core_add(struct perf_event *event, int flags)
{
	for (int i = 0; i < COUNTERS; i++) {
		if (this_cpu_read(cores.events[i]))
			continue;
		this_cpu_write(cores.events[i], event);
		event->hw.idx = i;
		event->hw.state = flags & PERF_EF_START ? 0 : PERF_HES_STOPPED;
		return 0;
	}
	return -EAGAIN;
}

static void core_del(struct perf_event *event, int flags)
{
	this_cpu_write(cores.events[event->hw.idx], NULL);
}

PMU_FORMAT_ATTR(event, "config:0-7,32-35");
PMU_FORMAT_ATTR(umask, "config:8-15");
PMU_FORMAT_ATTR(edge, "config:18");
PMU_FORMAT_ATTR(inv, "config:23");
PMU_FORMAT_ATTR(cmask, "config:24-31");
PMU_EVENT_ATTR_STRING(cpu-cycles, cycles_event, "event=0x76");
PMU_EVENT_ATTR_STRING(instructions, instructions_event, "event=0xc0");

static struct attribute *formats[] = {
	&format_attr_event.attr, &format_attr_umask.attr, &format_attr_edge.attr,
	&format_attr_inv.attr, &format_attr_cmask.attr, NULL,
};
static struct attribute *events[] = { &cycles_event.attr.attr, &instructions_event.attr.attr, NULL };
static const struct attribute_group format_group = { .name = "format", .attrs = formats };
static const struct attribute_group events_group = { .name = "events", .attrs = events };
static const struct attribute_group *groups[] = { &format_group, &events_group, NULL };

static struct pmu core_pmu = {
	.module = THIS_MODULE,
	.attr_groups = groups,
	.capabilities = PERF_PMU_CAP_NO_INTERRUPT,
	.event_init = core_event_init,
	.add = core_add,
	.del = core_del,
	.start = core_start,
	.stop = core_stop,
	.read = core_read,
};

static int __init sim_init(void)
{
	if (!proc_create("sim_core", 0222, NULL, &work_ops))
		return -ENOMEM;
	return perf_pmu_register(&core_pmu, "cpu", PERF_TYPE_RAW);
}
module_init(sim_init);

MODULE_DESCRIPTION("A stand-in for a Zen core PMU");
MODULE_LICENSE("GPL");
