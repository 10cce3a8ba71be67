/* The descriptors that the server's one thread waits on. */
#ifndef SIM_LIVE_LOOP_H
#define SIM_LIVE_LOOP_H

#include <stdint.h>

struct live;

struct watch {
    int fd;
    void (*ready)(struct watch *watch, uint32_t events);
};

/* Starts to watch for those epoll events, or changes which. */
void loop_watch(struct live *live, struct watch *watch, uint32_t events);
/* Closes its descriptor. It is not called again, even for an event of this turn. */
void loop_close(struct live *live, struct watch *watch);
/* Finds the watches that are ready, without waiting; loop_dispatch() then calls them. */
void loop_poll(struct live *live);
void loop_dispatch(void);

#endif
