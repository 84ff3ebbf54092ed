// SPDX-License-Identifier: GPL-2.0-only
/*
 * Works around a race in QEMU before 8.1, which kills or hangs a guest with several CPUs.
 *
 * To switch a tracepoint or another static key, the kernel puts an int3 on each site, and replaces
 * it last. If another CPU's thread is translating that code just then, QEMU keeps the translation
 * with the int3 in it. The kernel then meets a breakpoint that it does not know, often with a
 * scheduler lock held. So make QEMU drop the translation, and run the instruction again.
 */
#include <linux/kdebug.h>
#include <linux/module.h>

static unsigned int recovered;
module_param(recovered, uint, 0444);

static int on_die(struct notifier_block *block, unsigned long cause, void *args)
{
	struct pt_regs *regs = ((struct die_args *)args)->regs;
	unsigned long cr0;

	if (cause != DIE_INT3 || user_mode(regs))
		return NOTIFY_DONE;
	recovered++;
	regs->ip--;
	/* Any write drops it, even one that changes nothing. Interrupts are off. */
	cr0 = read_cr0();
	asm volatile("mov %1, %%cr0; lock orb $0, (%0); mov %2, %%cr0"
		     : : "r"(regs->ip), "r"(cr0 & ~X86_CR0_WP), "r"(cr0) : "memory", "cc");
	return NOTIFY_STOP;
}

static struct notifier_block notifier = { .notifier_call = on_die };

static int __init stale_int3_init(void)
{
	return register_die_notifier(&notifier);
}
module_init(stale_int3_init);

MODULE_DESCRIPTION("Survives QEMU's stale translations of patched code");
MODULE_LICENSE("GPL");
