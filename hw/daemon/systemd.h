/* The daemon's side of systemd's protocol: passed descriptors, their store, and notifications. */
#ifndef IBWAY_DAEMON_SYSTEMD_H
#define IBWAY_DAEMON_SYSTEMD_H

#include <glib.h>
#include <ibway/types.h>

/* Descriptors from the socket unit and from the store. Whoever uses one owns it. */
struct inheritance {
    GArray *listeners; /* of int */
    GArray *clients;   /* of struct inherited_client */
    int kernel_fd;     /* these two are -1 if there is none */
    int ledger_fd;
};

struct inherited_client {
    int fd;
    uint32_t number; /* as it was stored */
};

void systemd_inherit(struct inheritance *inheritance);
void inheritance_clear(struct inheritance *inheritance);

void systemd_notify(const char *format, ...) IBWAY_PRINTF(1, 2);
/* How often the watchdog wants feeding, or 0. */
uint64_t systemd_watchdog_interval_ns(void);

void systemd_store_ledger(int fd);
void systemd_store_listener(int fd);
void systemd_store_client(int fd, uint32_t number);
void systemd_drop_client(uint32_t number);

#endif
