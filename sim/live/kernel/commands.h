/* The uverbs commands, as uverbs.c hands them to the files that carry them out. */
#ifndef SIM_LIVE_KERNEL_COMMANDS_H
#define SIM_LIVE_KERNEL_COMMANDS_H

#include "sim/live/kernel/context.h"

#define MAX_WORK_REQUESTS 32768
#define MAX_CQE ((1 << 20) - 1)
#define COMPLETION_VECTORS 2

struct command {
    struct context *context;
    struct process *process;
    const void *request; /* after the headers; zero where the program gave less */
    void *response;      /* zeroed. The provider's part follows the common one */
    void *provider_response;
    uint64_t response_address;
};

/* Returns 0 or an errno. */
typedef int command_handler(const struct command *command);

/* device.c */
command_handler get_context, query_device, query_device_ex, query_port;

/* memory.c */
command_handler alloc_pd, dealloc_pd, reg_mr, dereg_mr, alloc_mw, dealloc_mw, create_ah, destroy_ah;

/* queues.c */
command_handler create_comp_channel, create_cq, create_cq_ex, resize_cq, destroy_cq;
command_handler create_srq, create_xsrq, modify_srq, query_srq, destroy_srq;

/* qp_commands.c */
command_handler create_qp, create_qp_ex, query_qp, destroy_qp, attach_mcast, detach_mcast;

/* qp_modify.c */
command_handler modify_qp;

#endif
