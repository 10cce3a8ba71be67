/*
 * The kernel of every host, as far as RDMA goes: the other side of /dev/infiniband, of sysfs and of
 * RDMA netlink. The preload library brings it the system calls of stock libibverbs, librdmacm and
 * libibumad.
 */
#ifndef SIM_LIVE_KERNEL_KERNEL_H
#define SIM_LIVE_KERNEL_KERNEL_H

#include "sim/live/live.h"

/* Sets live->kernel. Under `strict`, programs that break the rules of strict.h are aborted. */
bool kernel_begin(struct live *live, bool strict, GError **error);
/* Call once every process has ended. Frees every host's kernel too. */
void kernel_end(struct live *live);
/* Call after anything that may have changed the fabric. */
void kernel_follow_change(struct live *live);
/* Hands the model the counts of the traffic that has bypassed it. */
void kernel_collect(void *live);

/* The host, with its adapters, which is made when it is first asked for. */
struct live_host *live_host(struct live *live, struct fabric_host *model);
/* Plugs in or unplugs the device of that name, or all for NULL. False if there is none. */
bool kernel_plug(struct live_host *host, const char *name, bool present);
void kernel_hold_completions(struct live_host *host, bool held);
/* Sends the bytes to every UD queue pair on the target's first port. */
void kernel_inject(struct live *live, struct fabric_host *from, struct fabric_host *to,
                   const uint8_t *bytes, size_t size);

struct kernel_counts {
    uint64_t sends_in_flight;
    uint32_t queue_pairs;
    uint32_t mad_files;
    uint32_t listeners;
};

struct kernel_counts kernel_count(const struct live_host *host);
/* How many datagrams have gone from one program to another without the model. */
uint64_t kernel_direct_datagrams(struct live *live);

#endif
