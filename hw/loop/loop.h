/*
 * One epoll loop, with timers and deferred tasks.
 *
 * Watches, timers and tasks live inside their owners: set the callback, leave the rest zero, and
 * find the owner with IBWAY_OWNER. Any of them may be removed and freed from any callback. A turn
 * costs one epoll_wait and one reading of the clock. One thread may use a loop at a time.
 */
#ifndef IBWAY_HW_LOOP_H
#define IBWAY_HW_LOOP_H

#include "engine/base/timers.h"

#include <sys/epoll.h>

IBWAY_BEGIN_DECLS

struct loop;

struct loop_watch {
    void (*ready)(struct loop_watch *watch, uint32_t events);
    int fd;          /* these are read-only, and set by loop_watch_add */
    uint32_t events; /* EPOLLIN and so on */
    bool added;
};

struct loop_timer {
    void (*fire)(struct loop_timer *timer);
    struct ibway_timer queued; /* private */
};

struct loop_task {
    void (*run)(struct loop_task *task);
    struct loop_task *next, *previous; /* private */
};

/* NULL, with errno set, if there are no descriptors left. */
struct loop *loop_new(void);
/* Closes no watched descriptor. */
void loop_free(struct loop *loop);

/* The monotonic time at which this turn began, or at which the loop was made. */
uint64_t loop_now(const struct loop *loop);
/* Reads the clock again: for use outside a turn, or after something slow. */
uint64_t loop_refresh_now(struct loop *loop);

/* False, with errno set, if epoll refuses the descriptor. */
bool loop_watch_add(struct loop *loop, struct loop_watch *watch, int fd, uint32_t events);
/* Makes the descriptor non-blocking, and watches it for input. */
bool loop_watch_input(struct loop *loop, struct loop_watch *watch, int fd);
/* Makes no system call if the events are the same. */
void loop_watch_change(struct loop *loop, struct loop_watch *watch, uint32_t events);
/* Call it before closing the descriptor. Does nothing to a watch that is not added. */
void loop_watch_remove(struct loop *loop, struct loop_watch *watch);

/*
 * Starts or moves a timer, which fires once. IBWAY_NEVER stops it. A turn ends with a system call
 * only if the first of all the timers has become earlier than it was.
 */
void loop_timer_set(struct loop *loop, struct loop_timer *timer, uint64_t at_ns);

/* Runs the task once, after this turn's watches and timers, however often it is deferred. */
void loop_defer(struct loop *loop, struct loop_task *task);
void loop_cancel(struct loop_task *task);

/* Waits, if asked to, until there is work; then runs ready watches, due timers and tasks. */
void loop_turn(struct loop *loop, bool wait);
/* Takes turns until loop_quit. It may be run again afterwards. */
void loop_run(struct loop *loop);
void loop_quit(struct loop *loop);

/*
 * For use inside another program's loop: the descriptor is readable whenever loop_turn(false) has
 * work. After setting a timer or deferring a task outside a turn, call loop_arm to keep that true.
 */
int loop_fd(const struct loop *loop);
void loop_arm(struct loop *loop);

IBWAY_END_DECLS

#endif
